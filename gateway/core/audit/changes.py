"""A change of settings, as a run of its own in the audit trail."""

from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.entries import RunEnded, RunOpened
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.run_ids import new_run_id
from gateway.core.journal.store import ClaimHeld, StoreDown
from gateway.core.jsontext import Json


def open_change(journals: Journals, change: Json, by: str, agent_id: str = "") -> Journal:
    """Nothing is stored until the journal is committed or saved, so the change's own marks can go with it."""
    opening = RunOpened(journals.lease.process, "config", key_name=by, agent_id=agent_id, change=change)
    journal = journals.open(new_run_id(), opening)
    journal.stage(RunEnded(200, delivered=True))
    return journal


async def record_reload(journals: Journals, change: Json, replica: str, number: int) -> None:
    """Once for all of a replica's workers, which count their reloads alike. An outage only delays it."""
    journal = open_change(journals, change, by="")
    try:
        await journal.commit([], claims=[marks.reload(replica, digest([number, change]), journal.record.id)])
    except ClaimHeld:
        pass
    except StoreDown:
        journal.require_durable()
        await journal.save()
