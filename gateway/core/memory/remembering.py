"""What a run leaves for later turns: what it has inherited, and the marks by which its answer is known."""

import time
from typing import Any

from msgspec.structs import replace

from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.call import State, facts_from
from gateway.core.journal.entries import RunAnswered, RunInherited
from gateway.core.journal.facts import Certainty
from gateway.core.journal.record import Record, Round
from gateway.core.journal.store import Mark
from gateway.core.memory.fingerprints import Fingerprints
from gateway.core.memory.history import History, Match
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.messages.message import ASSISTANT, Message, Part, Reasoning, ToolCall, paragraphs
from gateway.core.messages.own_words import is_aside


class Memory:
    def __init__(self, record: Record, history: History, prints: Fingerprints, keys: RecognitionKeys) -> None:
        self._record = record
        self._history = history
        self._prints = prints
        self._keys = keys

    def inheritance(self) -> RunInherited | None:
        """What the run must keep of its conversation, for a later history that shows less of it."""
        history, record = self._history, self._record
        if history.certainty is Certainty.SURE and not (history.turns or history.facts.read):
            return None
        # The turns were read before this run awaited their calls, so more of those may have ended by now.
        earlier = [call for call in history.calls(record) if call.ref not in record.calls]
        unsure = frozenset().union(*(run.unsure for run in history.earlier_runs()))
        facts = history.facts | replace(facts_from(earlier), unsure=unsure)
        carried = self._carried()
        notes = {
            turn.record.id: turn.note for turn in history.turns if turn.note and turn.record.id in carried
        }
        return RunInherited(facts, history.certainty, self._ancestors(), carried, notes)

    def remember(self, message: Message, entry: RunAnswered, seconds: float) -> list[Mark]:
        """The marks by which the answer will be known.

        Adds to `entry` what of the answer clients will drop.
        """
        record, prints, calls = self._record, self._prints, message.calls
        has_items = message.raw is not None and message.raw.items is not None
        if record.rounds or calls or has_items:
            entry.private, entry.client_call_ids = _private_part_of(message), [call.id for call in calls]
        if entry.streamed_prefix:
            message = message.with_text(paragraphs(entry.streamed_prefix, message.text))

        histories, forms = prints.with_answer(message), [message]
        if prints.continued is not None:
            # The client may keep the answer as it is, or join it to the message that it continues.
            entry.continues = True
            forms.append(message.with_text(self._history.visible[prints.continued].text + message.text))
            histories += prints.with_joined_answer(forms[-1])

        hidden = self._hidden()
        is_plain = not (hidden or entry.private or entry.continues)  # so a later turn need not read the run
        by_history = [
            marks.answer(history, hidden, record.id, seconds, is_plain=is_plain) for history in histories
        ]
        return by_history + self._by_ids(calls, seconds) + self._by_text(forms, hidden, seconds)

    def superseded(self) -> list[Mark]:
        """Once this run has answered, the same messages with no thread are a new order, and not a resend."""
        ends = len(self._history.visible)
        resent = [
            turn for turn in self._history.turns if turn.match is Match.BROKEN_OFF and turn.index == ends
        ]
        if not resent or self._keys.thread_id or (place := self._keys.of_own_place()) is None:
            return []
        return [marks.undelivered(place, turn.record.id, 0).removal() for turn in resent]

    def _ancestors(self) -> list[str]:
        """The runs that later turns must load even when the history no longer shows them."""
        now = time.time()
        keepers_of_state, unfinished = {}, set()
        for run in self._history.earlier_runs():
            for call in run.calls.values():
                if call.tool_state is not None:
                    keepers_of_state[call.report.server] = run.id
                if (call.leader or call).state(now) in (State.WAITING, State.APPROVED, State.SENT):
                    unfinished.add(run.id)
        return sorted({*keepers_of_state.values(), *unfinished})

    def _carried(self) -> dict[str, int]:
        """The runs without an answer since the last turn with one, and how many messages back each belongs.

        The next turn finds them through this run, since the history will have nothing of their own.
        """
        visible, continued, carried = self._history.visible, self._prints.continued, {}
        for turn in reversed(self._history.turns):
            if turn.has_answer and turn.index != continued:
                break
            if turn.record.rounds:
                carried[turn.record.id] = sum(
                    not is_aside(message) for message in visible[turn.index : continued]
                )
        return carried

    def _hidden(self) -> str:
        """A digest of what the client has not seen, or "" if there is nothing.

        Two runs that gave the same answer to the same history are interchangeable if this is the same too.
        """
        hidden: list[Any] = [[reply.text, _calls_of(reply)] for reply in self._record.rounds]
        inherited = self._record.inherited
        is_abridged = inherited.certainty is Certainty.ABRIDGED
        if inherited.carried or is_abridged:
            hidden.append([sorted(inherited.carried), is_abridged])
        # A client that keeps only its last few messages can send the same window from two conversations.
        if hidden and any(turn.match is not Match.HISTORY for turn in self._history.turns):
            hidden.append([inherited.facts.called, inherited.ancestors])
        return digest(hidden) if hidden else ""

    def _by_ids(self, calls: list[ToolCall], seconds: float) -> list[Mark]:
        run_id, keys = self._record.id, self._keys.of_new_calls(calls)
        if not keys:
            return []
        return [
            *(marks.clue(key, run_id, run_id, seconds) for key in keys),
            marks.client_calls(self._prints.caller, seconds),
        ]

    def _by_text(self, forms: list[Message], hidden: str, seconds: float) -> list[Mark]:
        """The history is no part of these keys, so two runs are interchangeable only if their pasts agree."""
        keys = [key for form in forms for key in self._keys.of_new_text(form)]
        if not keys:
            return []
        inherited = self._record.inherited
        is_in_doubt = inherited.certainty is not Certainty.SURE
        sameness = digest([hidden, inherited.facts.called, is_in_doubt, inherited.ancestors])
        return [marks.clue(key, sameness, self._record.id, seconds) for key in keys]


def _private_part_of(answer: Message) -> Message | None:
    """An answer's reasoning and signatures, with none of the text that its client keeps.

    None if it has none.
    """
    parts: list[Part] = [part for part in answer.parts if isinstance(part, Reasoning) and part.label]
    for call in answer.calls:
        if extras := {
            name: value for name, value in (call.extras or {}).items() if value and name != "index"
        }:
            parts.append(ToolCall(call.id, "", "", extras=extras))
    raw = answer.raw
    if raw is None or (raw.items is None and not raw.private_fields):
        return Message(ASSISTANT, parts) if parts else None
    return Message(ASSISTANT, parts, replace(raw, fields=None))


def _calls_of(reply: Round) -> list[list[Any]]:
    rows = []
    for asked in reply.message.calls:
        result, state = None, None
        if (call := reply.calls.get(asked.id)) is not None:
            # A call that has no result yet may end in any way, so it is the same as no other.
            result = call.leader_ref or (call.result.text if call.result else call.ref)
            state = call.tool_state
        rows.append([asked.name, asked.arguments, result, state])
    return rows
