import time
from pathlib import Path

import click

from gateway.app.serving import run
from gateway.cli.common import config_option, show
from gateway.cli.trail import since_option, stored_journals, write
from gateway.config.loader import read_draft
from gateway.core.audit.replay import Replay, report
from gateway.core.policy.settings import Permissions

_PROGRESS_EVERY = 1.0


@click.command()
@click.argument("draft_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@since_option
@config_option
def replay(draft_file: Path, since: float, config: Path | None) -> None:
    """Show which recorded calls the `permissions` in DRAFT_FILE would change. Nothing runs."""
    draft = read_draft(str(draft_file), draft_file.read_bytes(), expands_variables=True)
    run(_replay(draft, config, since))


async def _replay(draft: Permissions, config: Path | None, since: float) -> None:
    async with stored_journals(config) as journals:
        replaying, last_told = Replay(draft, journals), time.monotonic()
        async for piece in report(replaying, since):
            write(piece)
            if time.monotonic() > last_told + _PROGRESS_EVERY:
                last_told = time.monotonic()
                click.echo(f"{replaying.checked:,} calls so far ...", err=True)
    for pattern in sorted(replaying.unmet):
        show(f"Warning: `{pattern}` matches no tool that was called.", fg="yellow", err=True)
    click.echo(f"Checked {replaying.checked:,} calls: {replaying.changed:,} would change.", err=True)
