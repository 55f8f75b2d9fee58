from pathlib import Path

import click

from gateway.app.reloading import ConfigSource
from gateway.app.serving import serve_until_stopped
from gateway.cli.common import config_option, upstream_option


@click.command()
@config_option
@click.option("--listen", metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:8080.")
@upstream_option
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes to serve with."
)
def serve(config: Path | None, listen: str | None, upstream: str | None, workers: int) -> None:
    """Serve the gateway."""
    serve_until_stopped(ConfigSource(config, listen, upstream), workers)
