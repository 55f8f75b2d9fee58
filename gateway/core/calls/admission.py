"""Whether a key's quotas let a run go ahead."""

from gateway.core.conversation.attempt import ending_in
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.usage.quotas import Meter

_FREE_RETRIES = 3


async def admit(request: RunRequest, journal: Journal, snapshot: Snapshot, journals: Journals) -> None:
    """A stored answer is given and a run with calls may finish, or the client would never learn what ran."""
    if not journal.is_owner or (journal.record.calls and (journal.attempt or 0) <= _FREE_RETRIES):
        return
    model = request.agent.model_id if request.agent else request.body.get("model")
    try:
        await Meter(request.quotas, request.caller).admit(journals, snapshot.model, model)
    except BaseException as error:
        journals.end(journal, ending_in(error))
        raise
