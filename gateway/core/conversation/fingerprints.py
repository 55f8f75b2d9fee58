"""Hashes that tell a request, or a point in a conversation, when it comes again.

Each starts from the caller, credential included, so that none serves another caller and none can be
guessed from the store. They are a stored format: a change here makes every conversation unknown.
"""

import functools
import hashlib
import re
from typing import Any

from gateway.core.conversation.questions import ID_PREFIX, id_in
from gateway.core.digests import DIGEST_LENGTH, digest
from gateway.core.jsontext import Json, dumps, parser
from gateway.core.messages import arguments_of, name_of, text_of
from gateway.core.native import ITEM_ROLE, native_of, without_native
from gateway.core.own_words import REMINDER, SYSTEM_ROLES, is_aside, last_spoken, own_words
from gateway.core.policy.callers import Caller
from gateway.core.request import RunRequest

RECENT_MESSAGES = 16  # among which a turn that was broken off is looked for

_THINKING = re.compile(r"<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_BLANK_LINES = re.compile(r"\n{3,}")
_parse_as_javascript = parser(parse_int=float)


@functools.lru_cache(256)
def caller_digest(caller: Caller) -> str:
    return digest([caller.key_name, caller.credential, caller.agent_id, caller.user, *caller.aliases])


class Fingerprints:
    def __init__(self, request: RunRequest) -> None:
        self.caller = caller_digest(request.caller)
        messages = request.body.get("messages", [])
        self.continued = _continued_in(messages)
        self.exact = _Chain(self.caller, request, self.continued, skips_asides=False)
        self.history = self.exact
        if self.exact.has_asides:
            self.history = _Chain(self.caller, request, self.continued, skips_asides=True)
        options = request.body | {"messages": [self.exact.hash.hexdigest(), *self.exact.set_aside]}
        self.request = digest([request.api, request.scope.narrowed, options, *request.also])

    def with_answer(self, message: Json) -> str:
        return _with_answer(self.history.hash, message)

    def with_joined_answer(self, joined: Json) -> str:
        """Of the history once the client has put this in place of the message that was continued."""
        return _with_answer(self.history.before_continued, joined)


class _Chain:
    """A running hash of a request's messages.

    Answers are marked under the one that skips asides. Store format 1 marked them under the other.
    """

    def __init__(
        self, caller: str, request: RunRequest, continued: int | None, *, skips_asides: bool
    ) -> None:
        self.hash = self.before_continued = hashlib.sha256(caller.encode())
        self.answers: dict[int, str] = {}  # up to each assistant message, by its index
        self.places: dict[int, str] = {}  # up to each of the last few other messages, by the index after it
        self.questions: dict[int, str] = {}  # the approval id that an assistant message ends in
        self.set_aside: list[Json] = []
        self.has_asides = False
        self._skips_asides = skips_asides
        self._has_user = request.caller.is_one_person
        self._user_has_spoken = False
        # Items just before an answer may have come with it, so they count after it.
        self._items: list[bytes] = []
        messages = request.body.get("messages", ())
        recent = len(messages) - RECENT_MESSAGES
        for index, message in enumerate(messages):
            if index == continued:
                self.before_continued = self.hash.copy()
            if (role := message["role"]) == "assistant":
                self._add_answer(index, message)
            elif role == ITEM_ROLE:
                self._add_item(message)
            elif role in SYSTEM_ROLES:
                self._add_instructions(message)
            elif self._add_said(message) and index >= recent:
                self.places[index + 1] = self.hash.hexdigest()

    def _add_answer(self, index: int, message: Json) -> None:
        text, rest = message.get("content"), b""
        if len(message) != 2 or type(text) is not str:
            text, rest = text_of(text), beside_text(message)
        if "-" in text and ID_PREFIX in text and (approval_id := id_in(message)):
            self.questions[index] = approval_id
        text = without_thinking(text) if "<" in text or "\n" in text else text.strip()
        self.hash.update(_framed("assistant", text) + rest)
        self.answers[index] = self.hash.hexdigest()[:DIGEST_LENGTH]

    def _add_item(self, message: Json) -> None:
        self.set_aside.append(without_native(message))
        if native_of(message).get("seals"):
            self._items.append(_framed(ITEM_ROLE, message["content"]))

    def _add_instructions(self, message: Json) -> None:
        if self._has_user:  # clients put the time of day there
            self.set_aside.append(without_native(message))
            return
        self.has_asides |= self._user_has_spoken
        if not (self._user_has_spoken and self._skips_asides):
            self._add_said(message)

    def _add_said(self, message: Json) -> bool:
        """False if nothing of the message counts."""
        text, rest = message.get("content"), b""
        if len(message) != 2 or type(text) is not str:
            text, rest = text_of(text), beside_text(message)
        if "<" in text and REMINDER in text:  # one character is found many times faster
            self.has_asides = True
            if self._skips_asides:
                if is_aside(message) and message["role"] == "user":
                    return False
                text = own_words(message)
        while self._items:
            self.hash.update(self._items.pop(0))
        self.hash.update(_framed(message["role"], text.strip()) + rest)
        self._user_has_spoken |= message["role"] == "user"
        return True


def _continued_in(messages: list[Json]) -> int | None:
    """The index of an assistant's message that the request ends in, and so asks the model to go on with."""
    last = last_spoken(messages, len(messages))
    if last is None or messages[last]["role"] != "assistant":
        return None
    # An item, such as a hosted tool's approval, is a reply too.
    has_reply = any(later["role"] == ITEM_ROLE for later in messages[last:])
    return None if has_reply else last


def _with_answer(history: "hashlib._Hash", message: Json) -> str:
    chain = history.copy()
    chain.update(_framed("assistant", without_thinking(text_of(message.get("content")))))
    if "tool_calls" in message:
        chain.update(beside_text(message))
    return chain.hexdigest()[:DIGEST_LENGTH]


def exact_digest(request: RunRequest) -> str:
    """Of all that a request says, for telling whether an Idempotency-Key has come with another."""
    body = request.body
    if request.native is not None:
        body = body | {"messages": list(map(without_native, body["messages"]))}
    return digest([request.api, request.scope.narrowed, body, *request.also])


def without_thinking(text: str) -> str:
    """An assistant's text as any client would send it back."""
    if "<" in text and "</think>" in text:  # one character is found many times faster
        before, _, after = text.partition("</think>")
        text = _THINKING.sub("", text if "<think>" in before else after)  # a template may have opened it
    return (_BLANK_LINES.sub("\n\n", text) if "\n" in text and "\n\n\n" in text else text).strip()


def _framed(role: str, text: str) -> bytes:
    return f"{role} {len(text)} {text}".encode("utf-8", "surrogatepass")


def beside_text(message: Json) -> bytes:
    """What else is left of a message, whatever a client does to it in keeping it."""
    content = message.get("content")
    parts = content if isinstance(content, list) and message["role"] != "assistant" else ()
    rest = [
        [_without_nulls(part) for part in parts if isinstance(part, dict) and "text" not in part],
        [
            [call.get("id"), name_of(call), _value_of(arguments_of(call))]
            for call in message.get("tool_calls") or ()
        ],
        message.get("tool_call_id"),
    ]
    return dumps(rest, sort=True) if any(rest) else b""


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_nulls(item)
        for key, item in value.items()
        if item is not None and key != "cache_control"
    }


def _value_of(arguments: str) -> Any:
    """Numbers as JavaScript holds them, since it serialises `1.0` as `1` and rounds long integers."""
    try:
        return _parse_as_javascript(arguments.strip() or "{}")
    except ValueError:
        return arguments
