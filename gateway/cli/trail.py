"""What the commands that read the audit trail share. They need no gateway and no tool server."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path

import click

from gateway.app.wiring import make_store
from gateway.cli.common import existing_store
from gateway.config import load
from gateway.config.fields import parse_moment
from gateway.core.errors import SetupError
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import StoreDown

since_option = click.option(
    "--since",
    type=parse_moment,
    default="0",
    metavar="DATE",
    help="Only runs from then on: 2026-01-31, 2026-01-31T09:00 (both in UTC), or Unix seconds.",
)


@contextlib.asynccontextmanager
async def stored_journals(config: Path | None) -> AsyncIterator[Journals]:
    settings = load(config)
    store = make_store(existing_store(settings))
    try:
        await store.open()
        yield Journals(store, settings.limits.retention)
    except StoreDown as error:
        raise SetupError(f"The store can't be read: {error.cause}") from None
    finally:
        await store.close()


def write(data: bytes) -> None:
    """JSON, in which text from outside can't drive a terminal."""
    text = data.decode()
    if not text.isascii() or "\x7f" in text:
        text = "".join(
            char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text
        )
    click.echo(text.encode(), nl=False)
