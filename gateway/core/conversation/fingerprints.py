"""Hashes that tell a request, or a point in a conversation, when it comes again.

Each starts from the caller, credential included, so that none serves another caller and none can be
guessed from the store. They are a stored format: a change here makes every conversation unknown.
"""

import hashlib
import re
from typing import Any

from gateway.core.conversation.questions import ID_PREFIX, id_in
from gateway.core.digests import DIGEST_LENGTH, digest
from gateway.core.jsontext import Json, dumps, parser
from gateway.core.messages import arguments_of, name_of, text_of
from gateway.core.native import ITEM_ROLE, native_of, without_native
from gateway.core.policy.callers import Caller
from gateway.core.request import RunRequest

_THINKING = re.compile(r"<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_BLANK_LINES = re.compile(r"\n{3,}")
_parse_as_javascript = parser(parse_int=float)


def caller_digest(caller: Caller) -> str:
    return digest([caller.key_name, caller.credential, caller.agent_id, caller.user])


class Fingerprints:
    def __init__(self, request: RunRequest) -> None:
        self.caller = caller_digest(request.caller)
        self.answers: dict[int, str] = {}  # of the history up to each assistant message, by its index
        self.questions: dict[int, str] = {}  # the approval id that an assistant message ends in
        self._chain = chain = hashlib.sha256(self.caller.encode())
        set_aside, may_differ = [], ("system", "developer") if request.caller.user else ()
        items: list[bytes] = []  # those just before an answer may have come with it, so they count after it
        for index, message in enumerate(request.body.get("messages", ())):
            role, text = message["role"], message.get("content")
            if role in may_differ or (role == ITEM_ROLE and not native_of(message).get("seals")):
                set_aside.append(without_native(message))  # clients put the time of day there
                continue
            if role == ITEM_ROLE:
                items.append(_framed(role, text))
                set_aside.append(without_native(message))
                continue
            while items and role != "assistant":
                chain.update(items.pop(0))
            rest = b""
            if len(message) != 2 or type(text) is not str:
                text, rest = text_of(text), _beside_text(message)
            if role == "assistant":
                if "-" in text and ID_PREFIX in text and (approval_id := id_in(message)):
                    self.questions[index] = approval_id
                chain.update(_framed(role, without_thinking(text)) + rest)
                self.answers[index] = chain.hexdigest()[:DIGEST_LENGTH]
            else:
                chain.update(_framed(role, text.strip()) + rest)
        options = request.body | {"messages": [chain.hexdigest(), *set_aside]}
        self.request = digest([request.api, request.scope.narrowed, options, *request.also])

    def with_answer(self, message: Json) -> str:
        chain = self._chain.copy()
        chain.update(_framed("assistant", without_thinking(text_of(message.get("content")))))
        if "tool_calls" in message:
            chain.update(_beside_text(message))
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


def _beside_text(message: Json) -> bytes:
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
