"""A prompt's messages as Anthropic's: `system` apart, turns that alternate, and marks for the cache."""

import base64
import contextlib
import re
from collections.abc import Sequence

from gateway.apis.writing import portable_messages, prose_of, result_with_images, unservable_part, words_of
from gateway.config.settings import Upstream
from gateway.core.jsontext import Json, object_in
from gateway.core.messages.message import (
    ASSISTANT,
    SYSTEM_ROLES,
    File,
    Image,
    Message,
    Opaque,
    Part,
    Text,
    ToolCall,
    ToolResult,
)
from gateway.core.model import Prompt

MESSAGES = "messages"
THINKING = ("thinking", "redacted_thinking")

_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
_SAID_NOTHING = {"type": "text", "text": "(empty message)"}  # left out, it would ask the model to go on
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class Conversation:
    def __init__(self, prompt: Prompt, upstream: Upstream, issuer: str | None) -> None:
        """Only what `issuer` said goes back as it came, with its thinking blocks."""
        self.system: list[Json] = _text_blocks(prompt.system_prompt)
        self.messages: list[Json] = []

        self._upstream = upstream
        self._issuer = issuer
        self._ids: dict[str, str] = {}  # ours for each of the latest reply's call ids
        self._ids_taken: set[str] = set()
        for message in portable_messages(prompt.messages):
            self._add(message)
        if not self.messages:  # the API needs one
            self.system, self.messages = [], [{"role": "user", "content": self.system or [_SAID_NOTHING]}]
        for turn in self.messages:  # the API wants results first, whatever a client put before them
            turn["content"].sort(key=lambda block: block["type"] != "tool_result")
        self._mark_for_the_cache()

    def _add(self, message: Message) -> None:
        role = message.role
        if role in SYSTEM_ROLES and not self.messages:
            self.system += _text_blocks(prose_of(message))
        elif role == ASSISTANT:
            self._append("assistant", self._reply_blocks(message))
        elif message.result is not None:
            self._append("user", [self._result_block(message, message.result)])
        else:
            blocks = _blocks(message.parts)
            ends_an_answer = role == "user" and self.messages and self.messages[-1]["role"] == "assistant"
            self._append("user", blocks or ([_SAID_NOTHING] if ends_an_answer else []))

    def _append(self, role: str, blocks: list[Json]) -> None:
        if self.messages and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += blocks
        elif blocks:
            self.messages.append({"role": role, "content": blocks})

    def _reply_blocks(self, message: Message) -> list[Json]:
        calls, as_they_came = message.calls, message.items_in(MESSAGES)
        self._ids = {call.id: self._new_id(call.id) for call in calls}
        if as_they_came is None or message.raw is None or message.raw.issuer != self._issuer:
            uses = (_tool_use(call, self._ids[call.id]) for call in calls)
            return [*_text_blocks(words_of(message)), *uses]
        blocks = []
        without_arguments = {call.id for call in calls if call.arguments == "{}"}  # they may be forgotten
        for block in as_they_came:
            if block["type"] == "tool_use":
                if block["id"] in self._ids:
                    emptied: Json = {"input": {}} if block["id"] in without_arguments else {}
                    blocks.append(block | {"id": self._ids[block["id"]]} | emptied)
            elif block["type"] != "text" or block["text"].strip():
                blocks.append(block)
        while blocks and blocks[-1]["type"] in THINKING:  # it was cut off there, and no reply may end so
            blocks.pop()
        return blocks

    def _result_block(self, message: Message, result: ToolResult) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": self._ids.get(result.call_id, result.call_id)}
        parts = result_with_images(result, self._upstream)
        if content := _blocks(parts) if parts else _text_blocks(prose_of(message)):
            block["content"] = content
        if result.failed:
            block["is_error"] = True
        return block

    def _new_id(self, call_id: str) -> str:
        """Other providers' ids may hold any character, and may repeat from round to round."""
        acceptable = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
        while not acceptable or acceptable in self._ids_taken:
            acceptable += f"_{len(self._ids_taken)}"
        self._ids_taken.add(acceptable)
        return acceptable

    def _mark_for_the_cache(self) -> None:
        """Marks the system prompt, this round's end, and the last round's, which may be too far back."""
        from_user = [message["content"] for message in self.messages if message["role"] == "user"]
        for blocks in (self.system, *from_user[-2:]):
            if blocks:
                blocks[-1] = blocks[-1] | _CACHE_MARK


def _tool_use(call: ToolCall, call_id: str) -> Json:
    given_input = {"input": call.arguments} if call.kind == "custom" else object_in(call.arguments)
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": given_input}


def _text_blocks(text: str) -> list[Json]:
    """The API refuses a blank one."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _blocks(parts: Sequence[Part]) -> list[Json]:
    blocks = []
    for part in parts:
        match part:
            case Text():
                blocks += _text_blocks(part.text)
            case Image():
                blocks.append({"type": "image", "source": _source(part.url)})
            case File(data=str(data)):
                blocks.append({"type": "document", "source": _document_source(data)})
            case File():
                raise unservable_part("file")
            case Opaque():
                raise unservable_part(part.kind)
    return blocks


def _document_source(data: str) -> Json:
    """The API takes a PDF in base64, and text only as it is."""
    source = _source(data if data.startswith("data:") else f"data:application/pdf;base64,{data}")
    if source.get("media_type", "").startswith("text/"):
        with contextlib.suppress(ValueError):
            text = base64.b64decode(source["data"]).decode(errors="replace")
            return {"type": "text", "media_type": "text/plain", "data": text}
    return source


def _source(url: str) -> Json:
    if inline := _DATA_URL.match(url):
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}
