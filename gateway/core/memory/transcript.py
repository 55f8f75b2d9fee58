"""What the model is to see: the client's history with the hidden rounds put back, and then the run's own."""

import math
from collections.abc import Mapping, Sequence, Set

from msgspec.structs import replace

from gateway.core.journal.entries import RunAnswered
from gateway.core.journal.record import Record, Round
from gateway.core.jsontext import Json
from gateway.core.memory.fingerprints import without_thinking
from gateway.core.memory.forgetting import Forgetting, size_in
from gateway.core.memory.history import History, Match, Turn
from gateway.core.memory.rounds import Trimming, replay, size_of, with_note
from gateway.core.messages.message import ASSISTANT, TOOL, Message, Part, Raw, Reasoning, ToolCall, paragraphs
from gateway.core.questions.replies import Verdict

_SHORTENING = 4  # each time, the longest result is cut to this fraction
_SHORTEST_RESULT = 200


class Transcript:
    """The messages of a run's next round, kept up to date as the run goes on."""

    def __init__(self, history: History, rounds: Sequence[Round], max_restored_chars: int) -> None:
        """`rounds` are those of the run that are settled."""
        self._history = history
        self._rounds: list[Round] = []
        self._forgetting = Forgetting(max_restored_chars)
        self._trimming = Trimming(self._forgetting.forgotten)
        earlier = [(turn.record, reply) for turn in history.turns for reply in turn.record.rounds]
        self._has_a_preview = any(_has_a_preview(reply) for _, reply in earlier)
        self._unread: tuple[Record | None, Round] | None = (
            earlier.pop() if earlier and self._ends_unread() else None
        )  # it must stay whole
        self._forgetting.add(size for run, reply in earlier for size in _sizes_in(run, reply))
        self.messages = self._build()
        for reply in rounds:
            self.add(reply)

    @property
    def forgotten(self) -> Set[str]:
        """The refs of the calls whose results are left out."""
        return self._forgetting.forgotten

    @property
    def names_a_result(self) -> bool:
        """Whether the model is shown a result's id in place of some of its text."""
        return self._has_a_preview or bool(self._forgetting.forgotten) or self._trimming.longest < math.inf

    def add(self, reply: Round) -> None:
        self._rounds.append(reply)
        self._has_a_preview |= _has_a_preview(reply)
        now_read, self._unread = self._unread, (None, reply)
        if now_read is not None and self._forgetting.add(_sizes_in(*now_read)):
            self.messages = self._build()
        else:
            self.messages += replay(reply, self._trimming)

    def shorten(self) -> bool:
        """Cut the longest of the gateway's results. False if none is long enough for that to help."""
        rounds = [*(reply for turn in self._history.turns for reply in turn.record.rounds), *self._rounds]
        kept = (
            call
            for reply in rounds
            for call in reply.calls.values()
            if call.ref not in self._trimming.forgotten
        )
        longest = min(
            max((size_of(call.result_for_the_model) for call in kept), default=0), self._trimming.longest
        )
        if longest < 2 * _SHORTEST_RESULT:
            return False
        self._trimming = replace(self._trimming, longest=max(longest // _SHORTENING, _SHORTEST_RESULT))
        self.messages = self._build()
        return True

    def _build(self) -> list[Message]:
        history = self._history
        messages = (
            _Restoration(history, self._trimming).messages() if history.turns else list(history.visible)
        )
        for reply in self._rounds:
            messages += replay(reply, self._trimming)
        return messages

    def _ends_unread(self) -> bool:
        """Whether the model has yet to read the results of the earlier turns' last round."""
        latest = next(turn for turn in reversed(self._history.turns) if turn.record.rounds)
        if latest.has_answer and not _ends_in_round(latest):
            return False
        after = self._history.visible[latest.index + 1 :]
        return not any(one.role == ASSISTANT and not _holds_calls_of(latest, one) for one in after)


def _sizes_in(record: Record | None, reply: Round) -> list[tuple[str, int]]:
    return [(call.ref, size_in(record, call)) for call in reply.calls.values()]


def _has_a_preview(reply: Round) -> bool:
    return any(call.result_for_the_model.kept for call in reply.calls.values())


class _Restoration:
    """Works out what goes before each of the client's messages, and what goes in its place."""

    def __init__(self, history: History, trimming: Trimming) -> None:
        self._visible = history.visible
        self._trimming = trimming
        self._answers = {turn.index for turn in history.turns if turn.has_answer}
        self._before: dict[int, list[Message]] = {}
        self._instead: dict[int, list[Message]] = {}
        for turn in history.turns:
            self._instead |= {index: [] for index in turn.superseded}
            if not turn.has_answer:
                self._restore_unanswered(turn)
            elif turn.index not in self._instead:
                self._restore(turn)

    def messages(self) -> list[Message]:
        messages, at = [], 0
        for index in sorted(self._before.keys() | self._instead.keys()):
            messages += self._visible[at:index]
            messages += self._before.get(index, ())
            messages += self._instead.get(index, self._visible[index : index + 1])
            at = index + 1
        return messages + self._visible[at:]

    def _restore(self, turn: Turn) -> None:
        said, answer, rounds = self._visible[turn.index], turn.record.answer, turn.record.rounds
        if answer is None or _is_retold(turn, said, answer):
            self._put_before(turn.index, rounds)
        elif _ends_in_round(turn):
            self._put_before(turn.index, rounds[:-1])
            self._instead[turn.index] = replay(rounds[-1], self._trimming, self._take_client_results(turn))
        else:
            self._put_before(turn.index, rounds)
            self._instead[turn.index] = [_as_the_model_said_it(said, answer)]

    def _restore_unanswered(self, turn: Turn) -> None:
        """Put a run with no answer in its place.

        The client may have kept the beginning of its stream as a message. That begins with the words of the
        rounds which are being put back, so those are taken off it.
        """
        index, visible, rounds = turn.index, self._visible, turn.record.rounds
        while index < len(visible) and visible[index].role == TOOL:
            index += 1  # nothing may come between a reply and its results
        self._put_before(index, rounds)
        if turn.note and rounds:
            self._before[index][-1] = with_note(self._before[index][-1], turn.note)
        if index == len(visible) or index in self._answers:
            return
        if visible[index].role == ASSISTANT and not visible[index].calls:
            text = visible[index].text.strip()
            streamed = paragraphs(*(reply.text for reply in rounds)).strip()
            rest = "" if streamed.startswith(text) else text.removeprefix(streamed).lstrip()
            self._instead[index] = [Message.saying(ASSISTANT, rest)] if rest else []

    def _put_before(self, index: int, rounds: Sequence[Round]) -> None:
        for reply in rounds:
            self._before.setdefault(index, []).extend(replay(reply, self._trimming))

    def _take_client_results(self, turn: Turn) -> dict[str, Message]:
        """The client's results for a reply that called both its tools and the gateway's, by call id.

        They must follow that reply at once, so they are taken out of the places where the client has them.
        So are the user's yes, and the message in which the client was handed its calls afterwards.
        """
        at, visible = turn.index + 1, self._visible
        if turn.reply is not None and turn.reply.verdict is Verdict.YES:
            self._instead[turn.reply.index] = []
            later = range(turn.reply.index + 1, len(visible))
            at = next((index for index in later if visible[index].role == ASSISTANT), len(visible))
            if at < len(visible) and _holds_calls_of(turn, visible[at]):
                self._instead[at] = []
                at += 1
        results, wanted = {}, {call.id for call in turn.record.rounds[-1].client_calls}
        while wanted and at < len(visible) and visible[at].role != ASSISTANT:
            result = visible[at].result
            if result is not None and result.call_id in wanted:
                results[result.call_id], self._instead[at] = visible[at], []
            at += 1
        return results


def _ends_in_round(turn: Turn) -> bool:
    """Whether the run answered with a question or with client calls, and so never sent its last results."""
    rounds = turn.record.rounds
    return turn.match is Match.QUESTION or bool(rounds and rounds[-1].client_calls)


def _holds_calls_of(turn: Turn, message: Message) -> bool:
    """Whether the message gives the client the calls that the turn's question held back."""
    held = {call.id for call in turn.record.rounds[-1].client_calls}
    return bool(held) and held == _call_ids(message)


def _is_retold(turn: Turn, said: Message, answer: RunAnswered) -> bool:
    """Whether the client's message says more or less than the answer did, and so must stay as it is."""
    if turn.match is Match.QUESTION:
        return False
    if answer.continues and not answer.client_call_ids:
        return True
    return turn.match is not Match.HISTORY and _call_ids(said) != set(answer.client_call_ids)


def _call_ids(message: Message) -> set[str]:
    return {call.id for call in message.calls}


def _as_the_model_said_it(kept: Message, answer: RunAnswered) -> Message:
    """An answer as the client kept it, with what it dropped and without the hidden rounds' words."""
    private = answer.private or Message(ASSISTANT, [])
    reasoning: list[Part] = [part for part in private.parts if isinstance(part, Reasoning)]
    if not reasoning and answer.rounds <= 1:  # after more rounds, the client's may be the hidden rounds' too
        reasoning = [part for part in kept.parts if isinstance(part, Reasoning)]
    extras = {call.id: call.extras for call in private.calls}
    said = [_with_extras(part, extras) for part in kept.parts if not isinstance(part, Reasoning)]
    message = Message(ASSISTANT, [*reasoning, *said], _joined_raw(kept.raw, private.raw))

    prefix = answer.streamed_prefix.strip()
    if not prefix:
        return message
    text = message.text.lstrip()
    if not text.startswith(prefix):
        text, prefix = without_thinking(text), without_thinking(prefix)
    return message.with_text(text.removeprefix(prefix).lstrip("\n") or (None if message.calls else ""))


def _with_extras(part: Part, extras: Mapping[str, Json | None]) -> Part:
    if isinstance(part, ToolCall) and (dropped := extras.get(part.id)):
        return replace(part, extras=(part.extras or {}) | dropped)
    return part


def _joined_raw(kept: Raw | None, stored: Raw | None) -> Raw | None:
    """The client's own fields stay. Its items don't, since they may hold the hidden rounds' too."""
    if kept is None or not kept.fields or (stored is not None and stored.api != kept.api):
        return stored
    return replace(stored or Raw(kept.api), fields=kept.fields)
