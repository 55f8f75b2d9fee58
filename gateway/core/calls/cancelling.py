"""A client that gives up on a request by saying so, in another request and perhaps to another process.

It counts as a hang-up: nothing new starts, a call under way ends, and a retry finds the run.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from gateway.core.errors import ClientGone, GatewayError
from gateway.core.journal import marks
from gateway.core.journal.entries import RunCancelled
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.tasks import watched

_LONGEST_WAIT = 60.0


class Cancelled(ClientGone):
    pass


async def cancel(cancel_id: str, journals: Journals) -> None:
    attempts = (await journals.store.lookup([key := marks.cancellable_key(cancel_id)])).get(key, {})
    for run_id, journal in (await journals.load(attempts)).items():
        if journal.record.ending is None:
            await journal.commit([RunCancelled(int(attempts[run_id]))])


@contextlib.asynccontextmanager
async def unless_cancelled(cancel_id: str, journal: Journal) -> AsyncIterator[None]:
    """Ends the block with Cancelled once `cancel` has been called with this id."""
    assert journal.attempt is not None
    journal.stage_marks([marks.cancellable(cancel_id, journal.record.id, journal.attempt)])
    if not journal.is_first_attempt:
        await journal.save()  # a retry may only wait, and so commit nothing
    try:
        async with asyncio.timeout(None) as block:
            listening = watched(_listen(journal, block))
            try:
                yield
            finally:
                listening.cancel()
    except TimeoutError:
        raise Cancelled from None


async def _listen(journal: Journal, block: asyncio.Timeout) -> None:
    with contextlib.suppress(GatewayError):  # the run was taken over, as its calls will find too
        while journal.record.cancelled != journal.attempt:
            await journal.wait_for_change(_LONGEST_WAIT)
        block.reschedule(0)
