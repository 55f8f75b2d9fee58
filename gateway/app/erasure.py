"""Erasing one person from the store.

Each run is listed under the names that its caller went by, and all else that is kept of a person hangs on
their runs. So the work depends on how much that one person did, and not on the size of the store. A run's
listing goes in the same commit as the run, so an erasure that is cut off is finished by asking again.

What stays holds no name and no text: `once` claims, quota counters, and hashes that now lead nowhere.
"""

import asyncio
from collections.abc import Callable, Iterator

from gateway.app.upgrades import Upgrades
from gateway.core.audit.changes import open_change
from gateway.core.calls.earlier import abandon
from gateway.core.calls.trail import Shown, Trail
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.kept import keys_of_pieces
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import time_of
from gateway.core.journal.store import Change, Mark, Piece, StoreDown
from gateway.core.usage.ledger import Ledger
from gateway.server.runs.stored_histories import Histories
from gateway.server.runs.stored_responses import removal_of_responses
from gateway.server.shared.service import ServedSnapshot

_RUNS_A_STEP = 50


class Eraser:
    def __init__(
        self, journals: Journals, ledger: Ledger, upgrades: Upgrades, newest: Callable[[], ServedSnapshot]
    ) -> None:
        self._journals = journals
        self._store = journals.store
        self._ledger = ledger
        self._upgrades = upgrades
        self._newest = newest

    async def erase(self, user: str, key_name: str | None, by: str) -> int:
        """Erase a user under one key or, with None, under all. Gives the number of their runs."""
        if not await self._upgrades.list_old_runs():
            raise StoreDown("earlier runs could not be listed")
        listed = [
            mark async for page in self._store.scan(marks.person_key(user), exactly=True) for mark in page
        ]
        theirs = [mark for mark in listed if key_name in (None, mark.value)]
        steps = [theirs[at : at + _RUNS_A_STEP] for at in range(0, len(theirs), _RUNS_A_STEP)]
        key_ids = {key.id for key in self._newest().keys.values() if key_name in (None, key.name)}
        for step in steps:
            key_ids |= {journal.record.caller.key_id for journal in await self._load_unless_running(step)}
        if sign_ins := self._newest().sign_ins:
            for key_id in key_ids:
                await sign_ins.forget((key_id, user))
        count = sum([await self._remove(step) for step in steps])
        await Histories(self._journals).sweep()
        if len(theirs) == len(listed):  # otherwise the sums under this name are a namesake's too
            await self._ledger.forget(
                user, last_seen=max((time_of(mark.field) for mark in theirs), default=0)
            )
        await open_change(self._journals, {"erased": {"runs": count, "key": key_name}}, by).save_if([])
        return count

    async def _load_unless_running(self, listed: list[Mark]) -> list[Journal]:
        await asyncio.sleep(0)  # others get their turn
        journals = list((await self._journals.load(mark.field for mark in listed)).values())
        if unfinished := [journal.record for journal in journals if journal.record.open_calls]:
            trail = await Trail.of(unfinished, self._journals)
            if any(
                trail.standing(call, run).state is Shown.RUNNING
                for run in unfinished
                for call in run.open_calls
            ):
                raise GatewayError(
                    409,
                    "A call of this user's is running. Ask again once it has ended.",
                    code="user_is_active",
                )
        return journals

    async def _remove(self, listed: list[Mark]) -> int:
        journals = await self._load_unless_running(listed)
        removals = [mark.removal() for mark in listed]
        removals += await removal_of_responses(self._journals, [mark.field for mark in listed])
        for journal in journals:
            await abandon(journal.record.open_calls, journal)
            removals += _marks_of(journal.record)
            for call in journal.record.calls.values():
                if pieces := [Piece(key, None) for key in keys_of_pieces(call)]:
                    await self._store.commit(Change(pieces=pieces))
        threads = {journal.record.opened.thread_id for journal in journals} - {""}
        about_threads = [
            key(thread) for thread in threads for key in (marks.thread_key, marks.thread_calls_key)
        ]
        for key, fields in (await self._store.lookup(about_threads)).items():
            removals += (Mark(key, field, None) for field in fields)
        await self._store.commit(Change(marks=removals, removed_runs=[mark.field for mark in listed]))
        return len(journals)


def _marks_of(record: Record) -> Iterator[Mark]:
    """The removals of the marks that say anything of a run's caller or its calls."""
    for name in filter(None, (record.opened.user, *record.opened.aliases)):
        yield Mark(marks.person_key(name), record.id, None)
    yield marks.outline(record.id, None)
    if record.previous:
        yield marks.next_turn(record.previous, record.id, 0).removal()
    for call in record.calls.values():
        if call.approval is not None:
            yield marks.approval(call.approval.id, record.id, 0).removal()
            yield marks.waiting_approval(call.approval.id)
        if call.result is not None:
            yield from (Mark(marks.file_key(part.file or ""), "", None) for part in call.result.files)
            yield from (Mark(marks.image_key(image), "", None) for image in call.result.images)
