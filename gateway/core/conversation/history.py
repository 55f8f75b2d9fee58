"""A client's history with the hidden rounds put back, as the model saw it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from gateway.core.conversation import questions
from gateway.core.conversation.fingerprints import without_thinking
from gateway.core.errors import Outcome
from gateway.core.journal.entries import RunAnswered
from gateway.core.journal.journal import Journal
from gateway.core.journal.record import NOT_RUN, Record, Round
from gateway.core.jsontext import Json
from gateway.core.messages import (
    REASONING_NAMES,
    arguments_of,
    text_of,
    tool_message,
    with_arguments,
    with_calls,
)
from gateway.core.native import NATIVE, STORED_IMAGE
from gateway.core.tools.arguments import replayable
from gateway.core.tools.results import BlobPart, Result, StoredPart

FORGOTTEN = "[This older result was left out to save room. Call the tool again if you need it.]"
_CHARS_AN_IMAGE = 6000  # about what its tokens would be as text


@dataclass(frozen=True, slots=True)
class Turn:
    """An assistant message that an earlier run gave."""

    index: int
    journal: Journal
    is_question: bool = False

    @property
    def record(self) -> Record:
        return self.journal.record

    @property
    def ends_in_round(self) -> bool:
        """The message stands for the run's last round, whose results the model has not read in that run."""
        rounds = self.record.rounds
        return self.is_question or bool(rounds and rounds[-1].client_calls)


@dataclass(slots=True)
class History:
    """The messages that the client sent, and the turns among them that we recognise."""

    visible: list[Json]
    turns: list[Turn] = field(default_factory=list)
    known: bool = True  # every assistant message is ours
    readable: bool = True  # the store answered
    runs: dict[int, str] = field(default_factory=dict)  # that gave each known answer; "" for a plain one

    @property
    def ends_with_a_question(self) -> bool:
        """Whether the last two messages are our question and the user's reply."""
        return (
            bool(self.turns) and self.turns[-1].is_question and self.turns[-1].index == len(self.visible) - 2
        )

    def through(self, record: Record) -> list[Record]:
        """The conversation's other runs, oldest first, and then this one."""
        return [*(turn.record for turn in self.turns if turn.record is not record), record]

    def state(self, record: Record, server: str) -> Json:
        """The state that a server's tools last saved in the conversation."""
        states = (run.state(server) for run in reversed(self.through(record)))
        return next((state for state in states if state is not None), {})

    def waiting_client_calls(self) -> list[Json]:
        """The client's own calls that were held back for an approval that the last message gives."""
        if self.ends_with_a_question and questions.is_yes(self.visible[-1]):
            return self.turns[-1].record.rounds[-1].client_calls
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
            for made in turn.record.rounds:
                messages += replay(made, results if made is turn.record.rounds[-1] else {}, forgotten)
            if not turn.ends_in_round:
                said, answer = self.visible[turn.index], turn.record.answer
                messages.append(_as_the_model_said_it(said, answer) if answer else said)
        return messages + self.visible[at:]

    def _after_round(self, turn: Turn) -> tuple[int, dict[str, Json]]:
        """Where the history goes on after a round that the client saw in part, and its own results."""
        at, visible = turn.index + 1, self.visible
        wanted = {call["id"] for call in turn.record.rounds[-1].client_calls}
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
        rounds = [made for turn in self.turns for made in turn.record.rounds]
        latest = next((turn for turn in reversed(self.turns) if turn.record.rounds), None)
        if latest and latest.ends_in_round:
            after = self.visible[self._after_round(latest)[0] :]
            if not any(message["role"] == "assistant" for message in after):
                rounds.pop()
        forgotten = set()
        for call in (call for made in reversed(rounds) for call in reversed(made.calls.values())):
            size = len(call.result.text) + len(call.result.images) * _CHARS_AN_IMAGE if call.result else 0
            if (max_chars := max_chars - size) < 0 and size > len(FORGOTTEN):
                forgotten.add(call.ref)
        return forgotten


def replay(
    made: Round, client_results: Mapping[str, Json] = {}, forgotten: Container[str] = ()
) -> list[Json]:
    """A round's reply and results as they go to the model. `forgotten` has the refs to leave out."""
    wires = [with_arguments(wire, replayable(arguments_of(wire))) for wire in made.message["tool_calls"]]
    messages = [with_calls(made.message, wires)]
    for call_id in (wire["id"] for wire in wires):
        if (call := made.calls.get(call_id)) is None:
            messages.append(client_results.get(call_id) or _result_message(call_id, NOT_RUN))
        elif call.ref in forgotten:
            messages.append(tool_message(call_id, FORGOTTEN))
        else:
            messages.append(_result_message(call_id, call.result_for_the_model))
    return messages


def _result_message(call_id: str, result: Result) -> Json:
    message = tool_message(call_id, result.text)
    if result.outcome != Outcome.OK:
        message[NATIVE] = {"failed": True}
    elif result.images:
        message[NATIVE] = {"content": list(map(_content_part, result.parts))}
    return message


def _content_part(part: StoredPart) -> Json:
    if isinstance(part, BlobPart) and part.image:
        return {"type": STORED_IMAGE, "digest": part.image, "text": part.text}
    return {"type": "text", "text": part.text}


def _as_the_model_said_it(message: Json, answer: RunAnswered) -> Json:
    # What a client has kept as this message's reasoning may be the hidden rounds'.
    left_out = (NATIVE, *REASONING_NAMES) if answer.rounds > 1 else (NATIVE,)
    message = {name: value for name, value in message.items() if name not in left_out} | answer.message_extras
    if answer.call_extras:
        calls = message["tool_calls"]
        message["tool_calls"] = [call | answer.call_extras.get(call.get("id"), {}) for call in calls]
    if prefix := answer.streamed_prefix.strip():
        text = text_of(message.get("content")).lstrip()
        if not text.startswith(prefix):
            text, prefix = without_thinking(text), without_thinking(prefix)
        message["content"] = text.removeprefix(prefix).lstrip("\n") or (
            None if "tool_calls" in message else ""
        )
    return message
