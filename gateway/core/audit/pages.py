"""The audit trail from old to new, a few runs at a time."""

import asyncio
import time
from collections.abc import AsyncIterator

from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import first_run_id

_RUNS_A_PAGE = 50


async def pages(journals: Journals, since: float) -> AsyncIterator[list[Record]]:
    """The runs that began from then until now. Other requests get a turn between two pages."""
    cursor, end = first_run_id(since), first_run_id(time.time())
    while ids := [run for run in await journals.store.runs_after(cursor, _RUNS_A_PAGE) if run < end]:
        loaded, cursor = await journals.load(ids), ids[-1]
        yield [loaded[run].record for run in ids if run in loaded]
        await asyncio.sleep(0)
