"""A prompt's messages as Anthropic's: `system` apart, and turns that alternate."""

import re

from gateway.apis.messages.blocks import IMAGE_LIMITS, MESSAGES, THINKING, text_blocks, tool_use, write_blocks
from gateway.apis.writing import portable_messages, prose_of, result_with_images, words_of
from gateway.config.settings import Upstream
from gateway.core.jsontext import Json
from gateway.core.messages.message import ASSISTANT, SYSTEM_ROLES, USER, Message, ToolResult
from gateway.core.model import Prompt

_SAID_NOTHING = {"type": "text", "text": "(empty message)"}  # left out, it would ask the model to go on


class Conversation:
    """The `system` and `messages` of one request. A message that came as blocks goes back as those blocks."""

    def __init__(self, prompt: Prompt, upstream: Upstream, issuer: str | None) -> None:
        """Thinking blocks are sent only if `issuer` made them."""
        self.system: list[Json] = text_blocks(prompt.system_prompt)
        self.messages: list[Json] = []

        self._upstream = upstream
        # Blocks of unknown origin are taken to be from the model's first upstream.
        self._issuers = () if issuer is None else (issuer,) if prompt.is_fallback else (issuer, None)
        self._ids: dict[str, str] = {}  # ours for each of the latest reply's call ids
        self._ids_taken: set[str] = set()
        is_ours = prompt.request.api == MESSAGES
        for message in prompt.messages if is_ours else portable_messages(prompt.messages):
            self._add(message)
        if not self.messages:  # the API needs one
            self.system, self.messages = [], [{"role": USER, "content": self.system or [_SAID_NOTHING]}]
        for turn in self.messages:  # the API wants results first, whatever a client put before them
            turn["content"].sort(key=lambda block: block["type"] != "tool_result")

    def _add(self, message: Message) -> None:
        role, blocks, raw = message.role, message.items_in(MESSAGES), message.raw
        fields = dict(raw.fields) if raw is not None and raw.api == MESSAGES and raw.fields else {}
        if role in SYSTEM_ROLES and not (self.messages or fields):
            self.system += text_blocks(prose_of(message)) if blocks is None else blocks
        elif role == ASSISTANT:
            self._append(
                role, _marked(self._reply_blocks(message), fields.pop("cache_control", None)), fields
            )
        elif message.result is not None:
            self._append(USER, [self._result_block(message, message.result)], fields)
        elif blocks is not None:
            self._append(role, blocks, fields)
        else:
            ends_an_answer = role == USER and self.messages and self.messages[-1]["role"] == ASSISTANT
            self._append(USER, write_blocks(message.parts) or ([_SAID_NOTHING] if ends_an_answer else []), {})

    def _append(self, role: str, blocks: list[Json], fields: Json) -> None:
        if self.messages and self.messages[-1]["role"] == role != "system":
            self.messages[-1] |= fields
            self.messages[-1]["content"] += blocks
        elif blocks or fields:
            self.messages.append({"role": role, "content": list(blocks), **fields})

    def _reply_blocks(self, message: Message) -> list[Json]:
        calls, as_they_came = message.calls, message.items_in(MESSAGES)
        self._ids = {call.id: self._new_id(call.id) for call in calls}
        if as_they_came is None or message.raw is None or message.raw.issuer not in self._issuers:
            return [*text_blocks(words_of(message)), *(tool_use(call, self._ids[call.id]) for call in calls)]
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
        if as_it_came := message.items_in(MESSAGES):
            return as_it_came[0] | block
        parts = result_with_images(result, self._upstream, IMAGE_LIMITS)
        if content := write_blocks(parts) if parts else text_blocks(prose_of(message)):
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


def _marked(blocks: list[Json], mark: object) -> list[Json]:
    """The blocks with the client's mark for the cache on the last, unless one of them still has it."""
    if mark is None or not blocks or any("cache_control" in block for block in blocks):
        return blocks
    return [*blocks[:-1], blocks[-1] | {"cache_control": mark}]
