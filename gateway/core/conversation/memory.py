"""Knowing our own answers in a client's history, and putting back the rounds that led to them.

An answer is marked under the fingerprint of the history that ends with it. The mark's field is a digest
of the hidden rounds, so two fields mean that we can't tell which run the client saw.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gateway.core.conversation import questions
from gateway.core.conversation.fingerprints import Fingerprints, without_thinking
from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.journal.journal import Journal, load
from gateway.core.journal.process import Process
from gateway.core.journal.record import Record
from gateway.core.journal.store import Found, Mark, StoreDown
from gateway.core.jsontext import Json
from gateway.core.messages import arguments_of, as_streamed, text_of, tool_message
from gateway.core.request import RunRequest

FORGOTTEN = "[This older result was left out to save room. Call the tool again if you need it.]"

# Everything else in an answer is reasoning or a signature, which clients drop and providers want back.
_KEPT_BY_CLIENTS = frozenset(
    {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
)
_CALL_ITSELF = frozenset({"id", "type", "index", "function", "custom"})


@dataclass(frozen=True, slots=True)
class Turn:
    """An assistant message that an earlier run gave."""

    index: int
    journal: Journal
    is_question: bool = False

    @property
    def ends_in_round(self) -> bool:
        """The message stands for the run's last round, whose results the model has not read in that run."""
        rounds = self.journal.record.rounds
        return self.is_question or bool(rounds and rounds[-1].client_calls)


@dataclass(slots=True)
class History:
    visible: list[Json]
    turns: list[Turn] = field(default_factory=list)
    known: bool = True  # every assistant message is ours
    readable: bool = True  # the store answered
    runs: dict[int, str] = field(default_factory=dict)  # that gave each known answer; "" for a plain one

    @property
    def ends_with_a_question(self) -> bool:
        """And with the user's reply to it."""
        return (
            bool(self.turns) and self.turns[-1].is_question and self.turns[-1].index == len(self.visible) - 2
        )

    def before(self, record: Record) -> Iterator[Record]:
        return (turn.journal.record for turn in self.turns if turn.journal.record is not record)

    def waiting_client_calls(self) -> list[Json]:
        """Those that were held back for an approval that the last message gives."""
        if self.ends_with_a_question and questions.is_yes(self.visible[-1]):
            return self.turns[-1].journal.record.rounds[-1].client_calls
        return []

    def restored(self, max_chars: int) -> list[Json]:
        """The history as the model saw it."""
        if not self.turns:
            return self.visible
        messages: list[Json] = []
        forgotten, at = self._too_old(max_chars), 0
        for turn in self.turns:
            if turn.index < at:
                continue
            messages += self.visible[at : turn.index]
            at, results = self._after_round(turn) if turn.ends_in_round else (turn.index + 1, {})
            for one in turn.journal.record.rounds:
                ours = [call for call in one.calls if call.ours]
                notes = {
                    c.wire["id"]: tool_message(c.wire["id"], FORGOTTEN) for c in ours if c.ref in forgotten
                }
                theirs = {c["id"]: results[c["id"]] for c in one.client_calls if c["id"] in results}
                messages += one.replay(notes | theirs)
            if not turn.ends_in_round:
                messages.append(
                    _as_the_model_said_it(self.visible[turn.index], turn.journal.record.answer or {})
                )
        return messages + self.visible[at:]

    def _after_round(self, turn: Turn) -> tuple[int, dict[str, Json]]:
        """Where the history goes on after a round that the client saw in part, and its own results."""
        at, visible = turn.index + 1, self.visible
        wanted = {call["id"] for call in turn.journal.record.rounds[-1].client_calls}
        if turn.is_question and questions.is_yes(visible[at]):
            at += 1
            if (
                wanted
                and at < len(visible)
                and wanted == {c.get("id") for c in visible[at].get("tool_calls") or ()}
            ):
                at += 1
        results = {}
        while at < len(visible) and visible[at]["role"] == "tool" and visible[at]["tool_call_id"] in wanted:
            results[visible[at]["tool_call_id"]] = visible[at]
            at += 1
        return at, results

    def _too_old(self, max_chars: int) -> set[str]:
        """The refs of the results that don't fit. Those that the model has yet to read always stay."""
        rounds = [one for turn in self.turns for one in turn.journal.record.rounds]
        latest = next((turn for turn in reversed(self.turns) if turn.journal.record.rounds), None)
        if latest and latest.ends_in_round:
            after = self.visible[self._after_round(latest)[0] :]
            if not any(message["role"] == "assistant" for message in after):
                rounds.pop()
        forgotten = set()
        for call in (call for one in reversed(rounds) for call in reversed(one.calls) if call.result):
            size = len(call.result or "")
            if (max_chars := max_chars - size) < 0 and (size > len(FORGOTTEN)):
                forgotten.add(call.ref)
        return forgotten


class HistoryLookup:
    """Looks a request's history up. `keys` go to the store together with the retry's."""

    def __init__(self, request: RunRequest, prints: Fingerprints) -> None:
        self._visible: list[Json] = request.body["messages"]
        self._pinned = request.pinned
        self._prints = prints
        self._questions = prints.questions
        self._questions.pop(len(self._visible) - 1, None)  # nobody has replied to it
        self.keys = [*prints.answers.values(), *self._questions.values()]

    async def past(self, process: Process, found: Found | None) -> History:
        if not self.keys:
            return History(self._visible)
        try:
            if found is not None:
                return await self._recognise(process, found)
        except StoreDown:
            pass
        if len(self._visible) - 2 in self._questions:
            raise GatewayError(503, "The store is down, so the approval can't be checked. Try again.")
        return History(self._visible, known=False, readable=False)

    async def _recognise(self, process: Process, found: Found) -> History:
        marked = [(index, found[key]) for index, key in self._prints.answers.items() if key in found]
        runs = {index: next(iter(marks.values())) for index, marks in marked if len(marks) == 1}
        runs |= self._pinned
        asked = {index: found[key][""] for index, key in self._questions.items() if key in found}
        wanted = {*runs.values(), *asked.values()} - {""}
        journals = await load(process, wanted) if wanted else {}
        ours = {
            run: one for run, one in journals.items() if one.record.opened["caller"] == self._prints.caller
        }
        turns = {
            index: Turn(index, ours[run]) for index, run in runs.items() if run in ours and index not in asked
        }
        for index, run in asked.items():
            if run in ours and self._is_intact(index, ours[run].record):
                turns[index] = Turn(index, ours[run], is_question=True)
        plain = sum(run == "" and index not in turns for index, run in runs.items())
        known = len(turns) + plain == len(self._prints.answers)
        return History(self._visible, [turns[index] for index in sorted(turns)], known, runs=runs)

    def _is_intact(self, index: int, record: Record) -> bool:
        """An operator's id is no question, and an edited question asks for something else."""
        answer = record.answer or {}
        is_ours = answer.get("question") == self._questions[index]
        return is_ours and questions.shows(self._visible[index], record.rounds[-1].for_the_user)


def remember(
    record: Record, prints: Fingerprints, message: Json, streamed_prefix: str, seconds: float
) -> tuple[Mark, Json]:
    """The mark for an answer, and what its entry must hold. `lead` was streamed before the message."""
    kept: Json = {}
    if record.rounds or "tool_calls" in message:
        calls = {call["id"]: _beside(call, _CALL_ITSELF) for call in message.get("tool_calls", ())}
        extras = {
            "lead": streamed_prefix,
            "fields": _beside(message, _KEPT_BY_CLIENTS),
            "calls": _beside(calls, ()),
        }
        kept = _beside(extras, ())
    seen = (
        message | {"content": as_streamed(streamed_prefix, text_of(message.get("content")))}
        if streamed_prefix
        else message
    )
    hidden = [
        [one.text, [[c.name, arguments_of(c.wire), c.result, c.state] for c in one.calls]]
        for one in record.rounds
    ]
    run = record.id if hidden or kept else ""  # a plain answer need not even be read
    return Mark(prints.with_answer(seen), digest(hidden) if hidden else "", run, seconds), kept


def _beside(fields: Json, known: Sequence[str] | frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if value and name not in known}


def _as_the_model_said_it(message: Json, answer: Json) -> Json:
    message = {**message, **answer.get("fields", {})}
    if "calls" in answer:
        message["tool_calls"] = [
            call | answer["calls"].get(call.get("id"), {}) for call in message["tool_calls"]
        ]
    if streamed_prefix := answer.get("lead"):
        text = text_of(message.get("content")).lstrip()
        if not text.startswith(streamed_prefix := streamed_prefix.strip()):
            text, streamed_prefix = without_thinking(text), without_thinking(streamed_prefix)
        message["content"] = text.removeprefix(streamed_prefix).lstrip("\n") or (
            None if "tool_calls" in message else ""
        )
    return message
