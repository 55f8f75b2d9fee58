"""Whether a key's quotas let a run go ahead."""

from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.usage.quotas import Meter

_FREE_RETRIES = 3


async def admit(request: RunRequest, journal: Journal, snapshot: Snapshot, journals: Journals) -> None:
    """Count the request against its key's quotas, or raise a 429.

    A stored answer is always given, and a run that has made calls may be resumed a few times. Otherwise its
    client would never learn what ran.
    """
    if not journal.is_owner or (journal.record.calls and (journal.attempt or 0) <= _FREE_RETRIES):
        return
    await Meter(request.quotas, request.caller).admit(journals, snapshot.model, request.model or None)
