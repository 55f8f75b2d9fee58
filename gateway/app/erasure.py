"""Erasing one person from the store.

Runs and sign-ins are listed under their user's names, and all else that is kept of a person hangs on their
runs. So the work depends on how much that one person did, and not on the size of the store. A listing goes
in the same commit as what it leads to, so an erasure that is cut off is finished by asking again.

A request under way would write again what has been erased, so nothing is removed until it has ended.

What stays holds no name and no text: `once` claims, quota counters, and hashes that now lead nowhere.
"""

import asyncio
import time
from collections.abc import Callable, Iterator

from gateway.app.upgrades import Upgrades
from gateway.core.audit.changes import open_change
from gateway.core.calls.earlier import abandon
from gateway.core.calls.trail import Shown, Trail
from gateway.core.errors import GatewayError, excerpt
from gateway.core.journal import marks
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.kept import keys_of_pieces
from gateway.core.journal.leases import BEAT
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, Mark, Piece, StoreDown
from gateway.core.policy.callers import is_id_of_key
from gateway.core.usage.ledger import Ledger
from gateway.server.runs.stored_histories import Histories
from gateway.server.runs.stored_responses import removal_of_responses
from gateway.server.shared.service import ServedSnapshot

_RUNS_A_STEP = 50
_PATIENCE = 5.0  # with a request under way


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
        sign_ins = await self._sign_ins_of(user, key_name)
        key_ids = {key.id for key in self._newest().keys.values() if key_name in (None, key.name)}
        if key_name is not None and not (key_ids or theirs or sign_ins):
            raise GatewayError(404, f"There is no key `{excerpt(key_name)}`, so nothing was erased.")

        steps = [theirs[at : at + _RUNS_A_STEP] for at in range(0, len(theirs), _RUNS_A_STEP)]
        last_seen = 0.0
        for step in steps:
            for journal in await self._load_once_ended(step):
                key_ids.add(journal.record.caller.key_id)
                last_seen = max(last_seen, _last_moment_of(journal.record))
        await self._sign_out(user, key_ids, sign_ins)
        count = sum([await self._remove(step) for step in steps])
        await Histories(self._journals).sweep()
        if key_name is None or 0 < len(theirs) == len(listed):  # otherwise the sums may be a namesake's
            await self._ledger.forget(user, last_seen)
        await open_change(self._journals, {"erased": {"runs": count, "key": key_name}}, by).save_if([])
        return count

    async def _sign_ins_of(self, user: str, key_name: str | None) -> dict[str, str]:
        """The id of each sign-in's client key, by where its tokens lie."""
        key = marks.sign_ins_key(user)
        listed = (await self._store.lookup([key])).get(key, {})
        return {
            place: key_id
            for place, key_id in listed.items()
            if key_name is None or is_id_of_key(key_id, key_name)
        }

    async def _sign_out(self, user: str, key_ids: set[str], sign_ins: dict[str, str]) -> None:
        """Tokens are revoked if their tool server is still configured, and removed in any case."""
        if configured := self._newest().sign_ins:
            for key_id in key_ids.union(sign_ins.values()):
                await configured.forget((key_id, user))
        for place, key_id in sign_ins.items():
            listing = marks.sign_in_of_person(user, place, key_id)
            await self._store.commit(Change(marks=[Mark(place, "", None), listing.removal()]))

    async def _load_once_ended(self, listed: list[Mark]) -> list[Journal]:
        """Withdraw these runs' unsent calls, and wait a little for their requests to end."""
        await asyncio.sleep(0)  # others get their turn
        journals = list((await self._journals.load(mark.field for mark in listed)).values())
        deadline = time.monotonic() + _PATIENCE
        while being_served := await self._stop(journals):
            if time.monotonic() > deadline:
                raise _still_active("A request of this user's is under way.")
            await being_served[0].wait_for_change(BEAT)
            await self._journals.refresh(being_served)
        return journals

    async def _stop(self, journals: list[Journal]) -> list[Journal]:
        """Gives those that a request is still at work on. If a call is running, nothing is withdrawn."""
        unfinished = [one for one in journals if one.record.open_calls or one.record.ending is None]
        trail = await Trail.of([journal.record for journal in unfinished], self._journals)
        for run in (journal.record for journal in unfinished):
            if any(trail.standing(call, run).state is Shown.RUNNING for call in run.open_calls):
                raise _still_active("A call of this user's is running.")
        for journal in unfinished:
            await abandon(journal.record.open_calls, journal)
        return [journal for journal in unfinished if trail.status(journal.record)[0] is None]

    async def _remove(self, listed: list[Mark]) -> int:
        journals = await self._load_once_ended(listed)
        removals = [mark.removal() for mark in listed]
        removals += await removal_of_responses(self._journals, [mark.field for mark in listed])
        for journal in journals:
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


def _still_active(cause: str) -> GatewayError:
    return GatewayError(409, f"{cause} Ask again once it has ended.", code="user_is_active")


def _last_moment_of(record: Record) -> float:
    return (record.ending or record.answer or record.opened).time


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
