"""Outlines: what a late turn reads of an early run, in place of its whole journal.

A long conversation shows the model only its newer results (`forgetting`), and never the results of a script's
own calls. Reading all those again for each turn would cost more and more. So the turn that first leaves a
run's texts out stores an *outline* of it: the same entries without those texts. Later turns read that.

An outline is only a cache. A turn that does show one of its texts, as on another branch of the conversation,
reads the whole journal. So do the guard and `read_result`. The prompt is the same either way.
"""

import contextlib
import dataclasses
import time
from collections.abc import Collection, Container, Sequence, Set

from msgspec.structs import replace

from gateway.core.journal import codec, marks
from gateway.core.journal.call import Call, run_of
from gateway.core.journal.entries import (
    ApprovalAsked,
    CallEntry,
    CallFinished,
    CallRefused,
    CallStarted,
    Entry,
    ModelReplied,
    RunAnswered,
    RunOutlined,
    ScriptAdvanced,
    Transcribed,
)
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.kept import Expired
from gateway.core.journal.record import Record, Round
from gateway.core.journal.run_ids import time_of
from gateway.core.journal.store import Change, Conflict, StoreDown
from gateway.core.jsontext import Json, object_in
from gateway.core.memory.forgetting import SHORT, size_in
from gateway.core.memory.history import History
from gateway.core.memory.rounds import has_long_arguments, size_of
from gateway.core.memory.transcript import Transcript
from gateway.core.messages.message import Message, Part, ToolCall
from gateway.core.results.parts import Result, TextPart
from gateway.core.tasks import off_the_loop

_MANY_INNER_CALLS = 10
_STUB = 300  # characters. A result must stay longer than the words that stand in for it.


async def load(journals: Journals, run_ids: Collection[str]) -> dict[str, Journal]:
    """Each run's outline, or else its journal. The newest run alone is not worth the question."""
    keys = {marks.outline_key(run_id): run_id for run_id in sorted(run_ids)[:-1]}
    found = await journals.store.lookup(list(keys)) if keys else {}
    return await journals.load(run_ids, {keys[key]: fields[""].encode() for key, fields in found.items()})


async def transcript_of(
    history: History, rounds: Sequence[Round], max_chars: int, journals: Journals
) -> Transcript:
    """What the model is to see. Outlines are made, and put aside, according to what it leaves out."""
    transcript = Transcript(history, rounds, max_chars)
    if lacking := [turn for turn in history.turns if not _left_out_of(turn.record) <= transcript.forgotten]:
        wholes = await journals.load(turn.record.id for turn in lacking)
        history.turns = [
            dataclasses.replace(turn, journal=wholes.get(turn.record.id, turn.journal))
            for turn in history.turns
        ]
        return Transcript(history, rounds, max_chars)
    for turn in history.turns:
        if (sizes := _to_leave_out(turn.record, transcript.forgotten)) is not None:
            journals.work.spawn(_store_outline(turn.record.id, turn.journal.version, sizes, journals))
    return transcript


async def in_full(call: Call, history: History, journals: Journals) -> Call:
    """The call with all its texts. Raises Expired if its run is no longer stored."""
    run_id = run_of(call.ref)
    if not any(turn.record.outline and turn.record.id == run_id for turn in history.turns):
        return call
    if run_id not in history.wholes:
        history.wholes |= await journals.load([run_id])
    if run_id not in history.wholes:
        raise Expired
    return history.wholes[run_id].record.calls[call.ref]


def _left_out_of(record: Record) -> Set[str]:
    return record.outline.sizes.keys() if record.outline else frozenset()


def _to_leave_out(record: Record, forgotten: Set[str]) -> dict[str, int] | None:
    """The sizes for a new outline. None if the run is not over, or would gain nothing by one."""
    if not forgotten and len(record.calls) <= _MANY_INNER_CALLS:
        return None
    asked = [call for reply in record.rounds for call in reply.calls.values()]
    sizes = {
        call.ref: size for call in asked if call.ref in forgotten and (size := size_in(record, call)) > SHORT
    }
    has_a_long_script = record.outline is None and len(record.calls) - len(asked) > _MANY_INNER_CALLS
    is_over = (
        record.answer
        and not record.unsure
        and all(call.result and call.has_ended for call in record.calls.values())
    )
    return sizes if is_over and (has_a_long_script or sizes.keys() - _left_out_of(record)) else None


async def _store_outline(run_id: str, version: int, sizes: dict[str, int], journals: Journals) -> None:
    with contextlib.suppress(StoreDown, Conflict):
        batches = (await journals.store.read({run_id: 0})).get(run_id, ())[:version]
        if len(batches) < version:
            return
        outline = await off_the_loop(lambda: _outline_of(run_id, batches, sizes), size=sum(map(len, batches)))
        seconds = time_of(run_id) + journals.retention - time.time()
        await journals.store.commit(Change(marks=[marks.outline(run_id, outline.decode(), seconds)]))
        if not await journals.store.read({run_id: version - 1}):  # it has been erased meanwhile
            await journals.store.commit(Change(marks=[marks.outline(run_id, None)]))


def _outline_of(run_id: str, batches: Sequence[bytes], sizes: dict[str, int]) -> bytes:
    record, entries = Record(run_id), [entry for batch in batches for entry in codec.decode(batch)]
    for entry in entries:
        record.apply(entry)
    stripped = (_stripped(entry, record, sizes) for entry in entries if not isinstance(entry, Transcribed))
    return codec.encode([RunOutlined(len(batches), sizes), *stripped])


def _stripped(entry: Entry, record: Record, left_out: Container[str]) -> Entry:
    match entry:
        case ModelReplied() if entry.round < len(record.rounds):
            calls = record.rounds[entry.round].calls
            long = {at for at, call in calls.items() if call.ref in left_out and has_long_arguments(call)}
            return replace(entry, message=_without_arguments(entry.message, long))
        case RunAnswered():
            return replace(entry, whole=None)
        case ScriptAdvanced():
            return replace(entry, calls=[(name, "{}") for name, _ in entry.calls])
        case CallEntry(ref=ref) if ref in record.calls and (ref in left_out or record.calls[ref].parent):
            if isinstance(entry, CallStarted | CallRefused | ApprovalAsked) and entry.report.arguments:
                entry = replace(entry, report=replace(entry.report, arguments={}, ruling=None))
            if isinstance(entry, CallFinished | CallRefused):
                entry = replace(entry, result=_stub_of(entry.result, is_shown=ref in left_out))
    return entry


def _stub_of(result: Result, *, is_shown: bool) -> Result:
    if is_shown and size_of(result) <= _STUB:
        return result
    return Result(result.outcome, [TextPart("." * _STUB)] if is_shown else [])


def _without_arguments(message: Message, call_ids: Container[str]) -> Message:
    """An API's own items hold the arguments once more, as text or as an object."""
    written = [call.arguments for call in message.calls if call.id in call_ids]
    if not written:
        return message
    parts: list[Part] = [
        replace(part, arguments="{}") if isinstance(part, ToolCall) and part.id in call_ids else part
        for part in message.parts
    ]
    stripped, objects = message.with_parts(parts), list(map(object_in, written))
    if stripped.raw is None or stripped.raw.items is None:
        return stripped
    items: list[Json] = [
        {
            name: "{}" if value in written else {} if value in objects else value
            for name, value in item.items()
        }
        for item in stripped.raw.items
    ]
    return replace(stripped, raw=replace(stripped.raw, items=items))
