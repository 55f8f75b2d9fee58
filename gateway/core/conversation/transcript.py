"""What the model is to see: the client's history with the hidden rounds put back, and then the run's own."""

from collections.abc import Sequence

from msgspec.structs import replace

from gateway.core.conversation.fingerprints import without_thinking
from gateway.core.conversation.history import History, Match, Turn
from gateway.core.conversation.replies import Verdict
from gateway.core.conversation.rounds import Trimming, replay, size_of, too_old, with_note
from gateway.core.journal.entries import RunAnswered
from gateway.core.journal.record import Call, Round
from gateway.core.jsontext import Json
from gateway.core.messages import REASONING_NAMES, as_streamed, text_of
from gateway.core.native import NATIVE

_SHORTENING = 4  # each time, the longest result is cut to this fraction
_SHORTEST_RESULT = 200


class Transcript:
    def __init__(self, history: History, rounds: Sequence[Round], max_restored_chars: int) -> None:
        """`rounds` are those of the run that are settled."""
        self._history = history
        self._rounds = list(rounds)
        self._trimming = Trimming(too_old(self._calls_read(), max_restored_chars) if history.turns else ())
        self.messages = self._build()

    def add(self, made: Round) -> None:
        self._rounds.append(made)
        self.messages += replay(made, self._trimming)

    def shorten(self) -> bool:
        """Cut the longest of the gateway's results. False if none is long enough for that to help."""
        rounds = [*(made for turn in self._history.turns for made in turn.record.rounds), *self._rounds]
        kept = (
            call
            for made in rounds
            for call in made.calls.values()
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

    def _build(self) -> list[Json]:
        history = self._history
        messages = (
            _Restoration(history, self._trimming).messages() if history.turns else list(history.visible)
        )
        for made in self._rounds:
            messages += replay(made, self._trimming)
        return messages

    def _calls_read(self) -> list[Call]:
        """The earlier turns' calls, oldest first, but for those whose results the model has yet to read."""
        history = self._history
        rounds = [made for turn in history.turns for made in turn.record.rounds]
        latest = next((turn for turn in reversed(history.turns) if turn.record.rounds), None)
        if latest is not None and (not latest.has_answer or _ends_in_round(latest)):
            after = history.visible[latest.index + 1 :]
            if not any(
                message["role"] == "assistant" and not _holds_calls_of(latest, message) for message in after
            ):
                rounds.pop()
        return [call for made in rounds for call in made.calls.values()]


class _Restoration:
    """Works out what goes before each of the client's messages, and what goes in its place."""

    def __init__(self, history: History, trimming: Trimming) -> None:
        self._visible = history.visible
        self._trimming = trimming
        self._answers = {turn.index for turn in history.turns if turn.has_answer}
        self._before: dict[int, list[Json]] = {}
        self._instead: dict[int, list[Json]] = {}
        for turn in history.turns:
            if not turn.has_answer:
                self._restore_unanswered(turn)
            elif turn.index not in self._instead:
                self._restore(turn)

    def messages(self) -> list[Json]:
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
        """What the client kept of the run's stream, if anything, begins with its rounds' own words."""
        index, visible, rounds = turn.index, self._visible, turn.record.rounds
        while index < len(visible) and visible[index]["role"] == "tool":
            index += 1  # nothing may come between a reply and its results
        self._put_before(index, rounds)
        if turn.note and rounds:
            self._before[index][-1] = with_note(self._before[index][-1], turn.note)
        if index == len(visible) or index in self._answers:
            return
        if (kept := visible[index])["role"] == "assistant" and not kept.get("tool_calls"):
            text = text_of(kept.get("content")).strip()
            streamed = as_streamed(*(made.text for made in rounds)).strip()
            rest = "" if streamed.startswith(text) else text.removeprefix(streamed).lstrip()
            self._instead[index] = [{"role": "assistant", "content": rest}] if rest else []

    def _put_before(self, index: int, rounds: Sequence[Round]) -> None:
        for made in rounds:
            self._before.setdefault(index, []).extend(replay(made, self._trimming))

    def _take_client_results(self, turn: Turn) -> dict[str, Json]:
        """The client's results for a round that it saw in part. They, and a yes, leave their own places."""
        at, visible = turn.index + 1, self._visible
        if turn.reply is not None and turn.reply.verdict is Verdict.YES:
            self._instead[turn.reply.index] = []
            later = range(turn.reply.index + 1, len(visible))
            at = next((index for index in later if visible[index]["role"] == "assistant"), len(visible))
            if at < len(visible) and _holds_calls_of(turn, visible[at]):
                self._instead[at] = []
                at += 1
        results, wanted = {}, {call["id"] for call in turn.record.rounds[-1].client_calls}
        while wanted and at < len(visible) and visible[at]["role"] != "assistant":
            if visible[at]["role"] == "tool" and visible[at]["tool_call_id"] in wanted:
                results[visible[at]["tool_call_id"]], self._instead[at] = visible[at], []
            at += 1
        return results


def _ends_in_round(turn: Turn) -> bool:
    """Whether the answer stands for the run's last round, whose results that run never sent."""
    rounds = turn.record.rounds
    return turn.match is Match.QUESTION or bool(rounds and rounds[-1].client_calls)


def _holds_calls_of(turn: Turn, message: Json) -> bool:
    """Whether the message gives the client the calls that the turn's question held back."""
    held = {call["id"] for call in turn.record.rounds[-1].client_calls}
    return bool(held) and held == _call_ids(message)


def _is_retold(turn: Turn, said: Json, answer: RunAnswered) -> bool:
    """Whether the client's message says more or less than the answer did, and so must stay as it is."""
    if turn.match is Match.QUESTION:
        return False
    if answer.continues and not answer.client_call_ids:
        return True
    return turn.match is not Match.HISTORY and _call_ids(said) != set(answer.client_call_ids)


def _call_ids(message: Json) -> set[object]:
    return {call.get("id") for call in message.get("tool_calls") or ()}


def _as_the_model_said_it(message: Json, answer: RunAnswered) -> Json:
    # What a client has kept as this message's reasoning may be the hidden rounds'.
    left_out = (NATIVE, *REASONING_NAMES) if answer.rounds > 1 else (NATIVE,)
    message = {name: value for name, value in message.items() if name not in left_out} | answer.message_extras
    if answer.call_extras and (calls := message.get("tool_calls")):
        message["tool_calls"] = [call | answer.call_extras.get(call.get("id"), {}) for call in calls]
    if prefix := answer.streamed_prefix.strip():
        text = text_of(message.get("content")).lstrip()
        if not text.startswith(prefix):
            text, prefix = without_thinking(text), without_thinking(prefix)
        message["content"] = text.removeprefix(prefix).lstrip("\n") or (
            None if "tool_calls" in message else ""
        )
    return message
