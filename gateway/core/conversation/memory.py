"""What a run leaves for later turns: what it has inherited, and the marks by which its answer is known."""

import time
from collections import Counter
from collections.abc import Container
from typing import Any

from gateway.core.conversation.clues import Clues
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import History, Match, is_in_doubt
from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.entries import RunAnswered, RunInherited
from gateway.core.journal.record import Record, Round, tools_that_ran
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.messages import arguments_of, as_streamed, name_of, text_of
from gateway.core.native import NATIVE
from gateway.core.own_words import is_aside

# Everything else in an answer is reasoning or a signature, which clients drop and providers want back.
_KEPT_BY_CLIENTS = frozenset(
    {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
)
_CALL_ITSELF = frozenset({"id", "type", "index", "function", "custom"})


class Memory:
    def __init__(self, record: Record, history: History, prints: Fingerprints, clues: Clues) -> None:
        self._record = record
        self._history = history
        self._prints = prints
        self._clues = clues

    def inheritance(self) -> RunInherited | None:
        """What the run must keep of its conversation, for a later history that shows less of it."""
        history, record, now = self._history, self._record, time.time()
        if history.known and not history.turns:
            return None
        keepers_of_state, unfinished = {}, []
        for run in history.earlier_runs():
            for call in run.calls.values():
                if call.tool_state is not None:
                    keepers_of_state[call.findings.server] = run.id
                if (call.leader or call).may_yet_start(now) or is_in_doubt(call):
                    unfinished.append(run.id)
        called = Counter(
            tools_that_ran(call for call in history.calls(record) if call.ref not in record.calls)
        )
        ancestors = sorted({*keepers_of_state.values(), *unfinished})
        carried = self._carried()
        told = {
            turn.record.id: turn.note for turn in history.turns if turn.note and turn.record.id in carried
        }
        return RunInherited(
            dict(called | history.inherited), not history.known, ancestors, carried, history.abridged, told
        )

    def remember(self, message: Json, entry: RunAnswered, seconds: float) -> list[Mark]:
        """The marks by which the answer will be known. Adds to `entry` what of it clients will drop."""
        record, prints, calls = self._record, self._prints, message.get("tool_calls", ())
        if record.rounds or calls or NATIVE in message:
            extras = {call["id"]: _beside(call, _CALL_ITSELF) for call in calls}
            entry.message_extras, entry.call_extras = _beside(message, _KEPT_BY_CLIENTS), _beside(extras, ())
            entry.client_call_ids = list(extras)
        if entry.streamed_prefix:
            message = message | {
                "content": as_streamed(entry.streamed_prefix, text_of(message.get("content")))
            }
        histories, forms = [prints.with_answer(message)], [message]
        if prints.continued is not None:
            entry.continues, begun = True, text_of(self._history.visible[prints.continued].get("content"))
            forms.append(joined := message | {"content": begun + text_of(message.get("content"))})
            histories.append(prints.with_joined_answer(joined))
        hidden = self._hidden()
        is_plain = not (hidden or entry.message_extras or entry.call_extras or entry.continues)
        made = [
            marks.answer(history, hidden, "" if is_plain else record.id, seconds) for history in histories
        ]
        has_clues = calls or self._clues.thread_id or self._clues.has_user
        return made + self._clues_to(forms, hidden, seconds) if has_clues else made

    def superseded(self) -> list[Mark]:
        """Once this run has answered, the same messages with no thread are a new order, and not a resend."""
        place, ends = self._clues.of_own_place(), len(self._history.visible)
        if place is None or self._clues.thread_id:
            return []
        resent = (
            turn for turn in self._history.turns if turn.match is Match.BROKEN_OFF and turn.index == ends
        )
        return [marks.undelivered(place, turn.record.id, 0).removal() for turn in resent]

    def _carried(self) -> dict[str, int]:
        """The runs since the last answer that will stay in the history as it is."""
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
        """A digest of what the client has not seen, if anything. Runs that agree in it are as one."""
        rounds: list[Any] = [[made.text, _calls_of(made)] for made in self._record.rounds]
        inherited = self._record.inherited
        if inherited.carried or inherited.abridged:
            rounds.append([sorted(inherited.carried), inherited.abridged])
        if rounds and any(turn.match is not Match.HISTORY for turn in self._history.turns):
            rounds.append([inherited.called, inherited.ancestors])  # one window can be of different pasts
        return digest(rounds) if rounds else ""

    def _clues_to(self, forms: list[Json], hidden: str, seconds: float) -> list[Mark]:
        record, made = self._record, []
        if by_id := self._clues.of_new_calls(forms[0].get("tool_calls", ())):
            made += [marks.clue(key, record.id, record.id, seconds) for key in by_id]
            made.append(marks.client_calls(self._prints.caller, seconds))
        if by_text := [key for form in forms for key in self._clues.of_new_text(form)]:
            # The history is no part of these keys, so runs are alike only if they also come of the same past.
            inherited = record.inherited
            sameness = digest([hidden, inherited.called, inherited.in_doubt, inherited.ancestors])
            made += [marks.clue(key, sameness, record.id, seconds) for key in by_text]
        return made


def _calls_of(made: Round) -> list[list[Any]]:
    rows = []
    for wire in made.message["tool_calls"]:
        result, state = None, None
        if (call := made.calls.get(wire["id"])) is not None:
            # A call whose end is still to come is like no other.
            result = call.leader_ref or (call.result.text if call.result else call.ref)
            state = call.tool_state
        rows.append([name_of(wire), arguments_of(wire), result, state])
    return rows


def _beside(fields: Json, known: Container[str]) -> Json:
    return {name: value for name, value in fields.items() if value and name not in known}
