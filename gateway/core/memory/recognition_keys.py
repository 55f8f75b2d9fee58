"""The keys by which an answer, or a place in a conversation, is known when the history before it has changed.

Each starts from the caller, like a fingerprint, and is part of the stored format.
"""

import re
from collections.abc import Iterable

from gateway.core.digests import digest
from gateway.core.memory.fingerprints import Fingerprints, without_thinking
from gateway.core.memory.spelling import beside_text
from gateway.core.memory.threads import thread_id_of
from gateway.core.messages.message import Message, ToolCall
from gateway.core.messages.own_words import is_aside, last_line
from gateway.core.request import RunRequest

_SHORTEST_ID = 16
_ID = re.compile(rf"[A-Za-z0-9_-]{{{_SHORTEST_ID},}}")
_MAX_IDS_AN_ANSWER = 64


class RecognitionKeys:
    def __init__(self, request: RunRequest, prints: Fingerprints) -> None:
        self.thread_id = thread_id_of(request)
        self.has_user = request.caller.is_one_person
        self._messages = request.ask.messages
        self._prints = prints
        self._unwrap = request.unwrap
        self._thread = [self.thread_id, request.branch] if request.branch else [self.thread_id]

    def of_new_calls(self, calls: Iterable[ToolCall]) -> list[str]:
        """The keys to mark a new answer's client calls under. An id that could be guessed gets none."""
        return [self._of_id(call.id) for call in calls if _is_unguessable(call)]

    def of_ids_in(self, message: Message) -> tuple[list[str], list[str]]:
        """The keys to look an earlier answer up by: of its calls' ids, and of what looks like one in its
        text.
        """
        as_calls = [call.id for call in message.calls]
        in_text = list(dict.fromkeys(_ID.findall(message.text)))
        return (
            [self._of_id(call_id) for call_id in as_calls[:_MAX_IDS_AN_ANSWER] if _ID.fullmatch(call_id)],
            [self._of_id(call_id) for call_id in in_text[:_MAX_IDS_AN_ANSWER]],
        )

    def of_new_text(self, message: Message) -> list[str]:
        """The keys to mark a new answer's text under.

        The next request may come with its thread or without.
        """
        if not (self.thread_id or self.has_user) or not (said := _said(message)):
            return []
        keys = [self._of_text_in_thread(said)] if self.thread_id else []
        if self.has_user:
            asked = self._last_of("user", before=len(self._messages))
            keys.append(self._of_text_after(_ending_of(asked), said))
        return keys

    def of_texts(self, indexes: Iterable[int]) -> dict[int, str]:
        """The key to look each of these earlier answers up by.

        Without a user or a thread, text is not enough.
        """
        if not (self.thread_id or self.has_user):
            return {}
        keys, wanted, asked = {}, set(indexes), ""
        for index, message in enumerate(self._messages):
            if message.role == "user" and not is_aside(message):
                asked = "" if self.thread_id else _ending_of(message)
            elif index in wanted and (said := _said(message)):
                keys[index] = (
                    self._of_text_in_thread(said) if self.thread_id else self._of_text_after(asked, said)
                )
        return keys

    def of_recent_places(self) -> dict[int, str]:
        """The key of each place at which a request may have ended, by the index of the message after it."""
        return {index: self._of_place(index) for index in self._prints.loose.places}

    def of_own_place(self) -> str | None:
        """The key of the place at which this request ends."""
        places = self._prints.loose.places
        return self._of_place(max(places)) if places else None

    def depth(self) -> int:
        """How many messages have been exchanged. It matters only in a thread, whose places recur."""
        return sum(not is_aside(message) for message in self._messages) if self.thread_id else 0

    def _of_place(self, index: int) -> str:
        """In a thread, the last answer and the message after it are enough, whatever lies before them."""
        if not self.thread_id:
            return "place:" + self._prints.loose.places[index][:32]
        message, answer = self._messages[index - 1], self._last_of("assistant", before=index)
        ending = message.result.call_id if message.result else last_line(message, self._unwrap)
        return "place:" + digest([self._prints.caller, *self._thread, answer and _said(answer), ending])

    def _of_id(self, call_id: str) -> str:
        return "call:" + digest([self._prints.caller, call_id])

    def _of_text_in_thread(self, said: str) -> str:
        return "text:" + digest([self._prints.caller, *self._thread, said])

    def _of_text_after(self, asked: str, said: str) -> str:
        return "text:" + digest([self._prints.caller, "", said, asked])

    def _last_of(self, role: str, *, before: int) -> Message | None:
        earlier = (self._messages[at] for at in reversed(range(before)))
        return next((message for message in earlier if message.role == role and not is_aside(message)), None)


def _said(message: Message) -> str:
    """An answer's text, however a client spaces it; or, if it has none, its calls."""
    text = "".join(without_thinking(message.text).split())
    return text or beside_text(message).decode(errors="replace")


def _ending_of(asked: Message | None) -> str:
    """A digest of the last line of a user's message, which may be long and have many answers after it."""
    return digest(last_line(asked)) if asked else ""


def _is_unguessable(call: ToolCall) -> bool:
    """Whether a call's id is long and random. Some servers make one from the tool's name and a count."""
    return bool(_ID.fullmatch(call.id)) and len(call.id.replace(call.name, "", 1)) >= _SHORTEST_ID
