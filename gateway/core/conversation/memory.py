"""Knowing our own answers in a client's history, and finding the runs that gave them."""

from collections.abc import Container
from typing import Any

from gateway.core.conversation import questions
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import History, Turn
from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.entries import RunAnswered
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record, Round
from gateway.core.journal.store import Found, Mark, StoreDown
from gateway.core.jsontext import Json
from gateway.core.messages import arguments_of, as_streamed, name_of, text_of
from gateway.core.native import NATIVE
from gateway.core.request import RunRequest

# Everything else in an answer is reasoning or a signature, which clients drop and providers want back.
_KEPT_BY_CLIENTS = frozenset(
    {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
)
_CALL_ITSELF = frozenset({"id", "type", "index", "function", "custom"})


class HistoryLookup:
    """Looks a request's history up. `keys` go to the store together with the retry's."""

    def __init__(self, request: RunRequest, prints: Fingerprints) -> None:
        self._visible: list[Json] = request.body["messages"]
        self._pinned = request.pinned
        self._prints = prints
        self._questions = prints.questions
        self._questions.pop(len(self._visible) - 1, None)  # nobody has replied to it
        natives = (
            (message[NATIVE] for message in self._visible if NATIVE in message) if request.native else ()
        )
        self._sealed: list[Json] = [native for native in natives if native.get("seals")]
        seal_keys = [marks.seal_key(seal) for native in self._sealed for seal in native["seals"]]
        self.keys = [*prints.answers.values(), *self._questions.values(), *seal_keys]

    async def history(self, journals: Journals, found: Found | None) -> History:
        if not self.keys:
            return History(self._visible)
        try:
            if found is not None:
                self._name_issuers(found)
                return await self._recognise(journals, found)
        except StoreDown:
            pass
        if len(self._visible) - 2 in self._questions:
            raise GatewayError(503, "The store is down, so the approval can't be checked. Try again.")
        return History(self._visible, known=False, readable=False)

    def _name_issuers(self, found: Found) -> None:
        """Encrypted content that a client sends back may go only to the upstream that issued it."""
        for native in self._sealed:
            if issuers := {
                issuer for seal in native["seals"] for issuer in found.get(marks.seal_key(seal), ())
            }:
                native["issuer"] = "+".join(sorted(issuers))  # no upstream is the issuer of a mixture

    async def _recognise(self, journals: Journals, found: Found) -> History:
        marked = [(index, found[key]) for index, key in self._prints.answers.items() if key in found]
        runs = {index: next(iter(runs.values())) for index, runs in marked if len(runs) == 1}
        runs |= self._pinned
        asked = {index: found[key][""] for index, key in self._questions.items() if key in found}
        wanted = {*runs.values(), *asked.values()} - {""}
        loaded = await journals.load(wanted) if wanted else {}
        ours = {
            run: journal
            for run, journal in loaded.items()
            if journal.record.opened.caller == self._prints.caller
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
        is_ours = record.answer is not None and record.answer.question == self._questions[index]
        return is_ours and questions.shows(self._visible[index], record.rounds[-1].for_the_user)


def mark_answer(
    record: Record, prints: Fingerprints, message: Json, entry: RunAnswered, seconds: float
) -> Mark:
    """The mark by which an answer will be known. Adds to `entry` what of the message clients will drop."""
    if record.rounds or "tool_calls" in message or NATIVE in message:
        extras = {call["id"]: _beside(call, _CALL_ITSELF) for call in message.get("tool_calls", ())}
        entry.message_extras, entry.call_extras = _beside(message, _KEPT_BY_CLIENTS), _beside(extras, ())
    if entry.streamed_prefix:
        message = message | {"content": as_streamed(entry.streamed_prefix, text_of(message.get("content")))}
    hidden = [[made.text, _calls_of(made)] for made in record.rounds]
    run_id = record.id if hidden or entry.message_extras or entry.call_extras else ""
    return marks.answer(prints.with_answer(message), digest(hidden) if hidden else "", run_id, seconds)


def _calls_of(made: Round) -> list[list[Any]]:
    rows = []
    for wire in made.message["tool_calls"]:
        call = made.calls.get(wire["id"])
        result, state = (call.result and call.result.text, call.tool_state) if call else (None, None)
        rows.append([name_of(wire), arguments_of(wire), result, state])
    return rows


def _beside(fields: Json, known: Container[str]) -> Json:
    return {name: value for name, value in fields.items() if value and name not in known}
