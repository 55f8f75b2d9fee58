import sys
from pathlib import Path
from urllib.parse import quote

import click

from gateway.app.serving import run
from gateway.cli.common import config_option, own_gateway, show
from gateway.config import Settings, load


@click.command()
@click.argument("name")
@click.argument("arguments", metavar="JSON", default="{}")
@config_option
def call(name: str, arguments: str, config: Path | None) -> None:
    """Run one tool through the same checks, with no model."""
    succeeded, result = run(_call(load(config), name, arguments))
    if isinstance(result, str):
        show(result)
    elif sys.stdout.isatty():
        show(f"The result is a file of {len(result):,} bytes. To save it, add `> FILE` to the command.")
    else:
        sys.stdout.buffer.write(result)
    raise SystemExit(0 if succeeded else 1)


async def _call(settings: Settings, name: str, arguments: str) -> tuple[bool, str | bytes]:
    path, data = "v1/tools/" + quote(name, safe=""), arguments.encode(errors="surrogateescape")
    async with own_gateway(settings) as client, client.post(path, data=data) as response:
        is_a_file = "Content-Disposition" in response.headers
        return response.status == 200, await (response.read() if is_a_file else response.text())
