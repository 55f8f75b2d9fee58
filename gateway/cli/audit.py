from pathlib import Path

import click

from gateway.app.serving import run
from gateway.cli.common import config_option
from gateway.cli.trail import since_option, stored_journals, write
from gateway.core.audit.pages import pages
from gateway.core.audit.views import in_full
from gateway.core.calls.trail import Trail
from gateway.core.jsontext import dumps


@click.command()
@since_option
@config_option
def audit(since: float, config: Path | None) -> None:
    """Write out the audit trail as JSON Lines, oldest run first."""
    run(_export(config, since))


async def _export(config: Path | None, since: float) -> None:
    async with stored_journals(config) as journals:
        async for records in pages(journals, since):
            trail = await Trail.of(records, journals)
            write(b"".join(dumps(in_full(record, trail)) + b"\n" for record in records))
