"""Options and plumbing that the commands share."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import click

from gateway.app.gateway import Gateway, bind
from gateway.app.replica import Replica
from gateway.config import Settings
from gateway.config.fields import Address
from gateway.config.loader import find
from gateway.core.errors import SetupError
from gateway.core.jsontext import to_text
from gateway.telemetry.log import Log, printable

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    callback=lambda _context, _option, path: find(path),
    metavar="FILE",
    help="The configuration. Default: ./gateway.yaml if it exists.",
)
upstream_option = click.option(
    "--upstream", metavar="URL", help="The model's base URL, in place of the file's upstreams."
)


def show(text: str, **style: Any) -> None:
    """Print text that may have come from a model or a tool."""
    ending = {"nl": style.pop("nl", True), "err": style.pop("err", False)}
    click.echo(click.style(printable(text, keep="\n\t"), **style), **ending)


def failure(body: object) -> click.ClickException:
    """From a gateway's error."""
    error = body.get("error") if isinstance(body, dict) else None
    return click.ClickException(
        printable(str(error.get("message", error)) if isinstance(error, dict) else to_text(body))
    )


def existing_store(settings: Settings) -> str:
    """For a command that is of no use on a new store, and would otherwise make one."""
    if "://" not in settings.store and not Path(settings.store).exists():
        raise SetupError(f"There is no store at {settings.store}. Name the gateway's file with --config.")
    return settings.store


def name_of_store(location: str) -> str:
    """Without a URL's user, password and options."""
    if "://" not in location:
        return location
    url = urlsplit(location)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


@contextlib.asynccontextmanager
async def own_gateway(settings: Settings) -> AsyncIterator[aiohttp.ClientSession]:
    """A real gateway on a spare loopback port, for one command; and a client of its admin routes."""
    log = Log(runs=False)
    log.install()
    with bind(Address("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/admin/"
        async with Gateway(settings, listener, log, Replica(is_for_one_command=True)) as gateway:
            headers = {"Authorization": f"Bearer {gateway.service.snapshot().admin_key}"}
            async with aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout(), headers=headers) as client:
                yield client
