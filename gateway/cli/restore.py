from pathlib import Path

import click

from gateway.app.serving import run
from gateway.cli.backup import copy_between
from gateway.cli.common import config_option, name_of_store, show
from gateway.config.loader import load
from gateway.core.errors import SetupError

_WHAT_IS_LOST = """\
All that happened after the backup is lost:
- Later `once` claims are gone, so those calls can run again.
- Keys that were revoked or rotated since work again. Revoke or rotate them again.
- People who were erased since are back. Erase them again.
Approvals that were waiting are withdrawn, and no unfinished call will start."""


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def restore(file: Path, config: Path | None) -> None:
    """Load a backup into the configured store, which must be empty."""
    if not file.stat().st_size:
        raise SetupError(f"{file} is empty, so it is no backup.")
    store = load(config).store
    count = run(copy_between(str(file), store))
    show(f"{count:,} runs were restored into {name_of_store(store)}.\n{_WHAT_IS_LOST}")
