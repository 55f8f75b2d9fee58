import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

import click
from tqdm import tqdm

from gateway.app.copying import copy, make_room
from gateway.app.serving import run
from gateway.app.wiring import make_store
from gateway.cli.common import config_option, existing_store, name_of_store, show
from gateway.config.loader import load
from gateway.core.errors import SetupError
from gateway.core.journal.store import StoreDown
from gateway.store.sqlite_format import make_self_contained


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def backup(file: Path, config: Path | None) -> None:
    """Write a consistent copy of the store to FILE, while the gateway serves. On Redis, stop it first."""
    location = existing_store(load(config))
    try:
        _check_replaceable(file, location)
        with tempfile.TemporaryDirectory(prefix=f".{file.name}-", dir=file.parent) as folder:
            count = run(copy_between(location, str(draft := Path(folder, "copy"))))
            make_self_contained(draft)
            draft.replace(file)
    except OSError as error:
        raise SetupError(f"{file} can't be written: {error.strerror}") from None
    show(f"{file} has {count:,} runs from {name_of_store(location)}.")
    show("It holds tools' results, so keep it as safe as the store.")


async def copy_between(source: str, target: str) -> int:
    """Copy one store into another, which must be empty, with a progress bar on a terminal."""
    async with contextlib.AsyncExitStack() as stack:
        reader, writer = make_store(source), make_store(target)
        for store in (reader, writer):
            stack.push_async_callback(store.close)
        size = None if "://" in source else await asyncio.to_thread(os.path.getsize, source)
        bar = stack.enter_context(tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=None))
        try:
            await reader.freeze()
            await writer.open()
            await make_room(writer)
            return await copy(reader, writer, bar.update)
        except StoreDown as down:
            raise SetupError(f"The copy was not finished: {down.cause}") from None


def _check_replaceable(file: Path, location: str) -> None:
    """Only an earlier backup is. It has no write-ahead log, as its header's bytes 18 and 19 say."""
    if file.exists():
        with file.open("rb") as existing:
            header = existing.read(72)
        is_a_backup = header.endswith(b"TGwy") and header[18:20] == b"\1\1"
        if header and (not is_a_backup or file.resolve() == Path(location).resolve()):
            raise SetupError(f"{file} exists, and is not an earlier backup. Choose another name.")
