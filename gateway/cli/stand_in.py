import asyncio
import contextlib

import click

from gateway.app.serving import run
from gateway.cli.common import show
from gateway.cli.stand_in_model import stand_in_model


@click.command("stand-in")
@click.option("--port", type=click.IntRange(0, 65535), default=8081, show_default=True, help="On loopback.")
def stand_in(port: int) -> None:
    """Serve the demo's scripted model, for following the docs without a key."""
    try:
        with contextlib.suppress(KeyboardInterrupt):
            run(_serve(port))
    except OSError as error:
        raise click.ClickException(f"Port {port} can't be used: {error.strerror}") from None


async def _serve(port: int) -> None:
    async with stand_in_model(port) as url:
        show(f"A scripted stand-in model is at {url}. It answers to any model's name.")
        await asyncio.Event().wait()
