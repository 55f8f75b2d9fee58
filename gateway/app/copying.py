"""Copying one store into another, a page at a time: this is both a backup and a restore.

A copy is a picture of the past. A call that had not finished when it was taken may have run since, so no such
call may ever start from a copy. Each is ended in the copy as `outcome_unknown`, and the lists of waiting
approvals are left behind. Likewise a run that had no answer yet may have gone on, so it can't be resumed.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gateway.core.errors import HUNG_UP, Outcome, SetupError
from gateway.core.journal import codec, marks
from gateway.core.journal.call import COPY, Call, State
from gateway.core.journal.entries import CallEntry, CallFinished, CallStarted, Entry, RunEnded
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, Mark, Store
from gateway.core.results.parts import Result

_RUNS_A_PAGE = 50
_UNFINISHED = Result.of_failure(
    Outcome.OUTCOME_UNKNOWN,
    "This call had not finished when a backup was taken, and the gateway was restored from that. "
    "It may have run; check before you repeat it.",
)
_HALF_RESTORED = "A restore into this store was cut off, or is under way. Run `tool-gateway restore` again."
_LEFT_BEHIND = (marks.WAITING_APPROVALS, marks.DECIDED_CALLS, marks.LOOSE_ENDS)
# What a gateway stores merely by starting. A store that has nothing else counts as empty.
_FROM_STARTING = (marks.lease_key(""), marks.UPGRADES, marks.lineage_key(""), "tools:", "pins", "bound:")

Progress = Callable[[int], object]  # told of so many more bytes


async def copy(source: Store, target: Store, progress: Progress) -> int:
    """Gives the number of runs. The source must be frozen, and the target empty."""
    if await source.lookup([marks.RESTORING]):
        raise SetupError(_HALF_RESTORED)
    await target.commit(Change(marks=[Mark(marks.RESTORING, "", "", marks.FOREVER)], is_durable=True))
    count, cursor = 0, ""
    while ids := await source.runs_after(cursor, _RUNS_A_PAGE):
        journals = await source.read(dict.fromkeys(ids, 0))
        await asyncio.gather(*(_copy_run(run_id, batches, target) for run_id, batches in journals.items()))
        progress(sum(len(batch) for batches in journals.values() for batch in batches))
        count, cursor = count + len(journals), ids[-1]
    async for page in source.scan(""):
        await target.commit(
            Change(marks=[mark for mark in page if not (mark.key in _LEFT_BEHIND or _is_a_beat(mark))])
        )
        progress(sum(len(mark.key) + len(mark.value or "") for mark in page))
    async for keys in source.piece_keys():
        for key in keys:
            if piece := await source.piece(key):
                await target.commit(Change(pieces=[piece]))
                progress(len(piece.content or b""))
    await target.commit(Change(marks=[Mark(marks.RESTORING, "", None)], is_durable=True))
    return count


async def _copy_run(run_id: str, batches: Sequence[bytes], target: Store) -> None:
    record = Record(run_id)
    for batch in batches:
        for entry in codec.decode(batch):
            record.apply(entry)
    endings: list[Entry] = [entry for call in record.open_calls for entry in _ending_of(call)]
    if _could_go_on(record):
        ending = record.ending or RunEnded(HUNG_UP, attempt=record.attempt, time=time.time())
        endings.append(replace(ending, is_final=True))
    for version, batch in enumerate([*batches, *([codec.encode(endings)] if endings else [])]):
        await target.commit(Change(run_id, version, batch))


def _could_go_on(record: Record) -> bool:
    """Whether a retry would ask the model again. That of a direct call is only given the call's result."""
    is_direct = any(not call.by_model for call in record.calls.values())
    return (record.resumable or record.claimed) and not (record.delivered or is_direct)


def _ending_of(call: Call) -> list[CallEntry]:
    if call.state(time.time()) in (State.DECLINED, State.LAPSED):
        return []
    sending = [CallStarted(call.ref, call.report, COPY, time.time())] if call.started is None else []
    return [*sending, CallFinished(call.ref, _UNFINISHED)]


def _is_a_beat(mark: Mark) -> bool:
    """Whether it says that a process is alive."""
    return mark.key.startswith(marks.lease_key("")) and mark.field == marks.BEAT_FIELD


async def make_room(store: Store) -> None:
    """Clear a store that holds nothing of value, or only a restore that was cut off. Raises SetupError."""
    was_cut_off = bool(await store.lookup([marks.RESTORING]))
    in_use = SetupError("The configured store is not empty. Restore into a new one, or move this one aside.")
    if not was_cut_off and await store.runs_after("", 1):
        raise in_use
    async for page in store.scan(""):
        if any(map(_is_a_beat, page)):
            raise SetupError("A gateway is using the configured store. Stop it first.")
        if not was_cut_off and not all(mark.key.startswith(_FROM_STARTING) for mark in page):
            raise in_use
    await store.prune("~")
    async for page in store.scan(""):
        await store.commit(Change(marks=[mark.removal() for mark in page if mark.key != marks.RESTORING]))


async def refuse_half_restored(journals: Journals) -> None:
    """Such a store may have a run without its `once` claim."""
    if await journals.find([marks.RESTORING]):
        raise SetupError(_HALF_RESTORED)
