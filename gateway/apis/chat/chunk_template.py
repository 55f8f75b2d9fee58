"""Most chunks of a stream differ from the one before only in their text, and need not be parsed whole."""

import re
from dataclasses import dataclass

import orjson

from gateway.apis.chat.deltas import ChunkLike
from gateway.core.jsontext import Json

_TEXT = re.compile(rb'"(content|reasoning_content|reasoning)" ?: ?("(?:[^"\\]++|\\.)++")')
_PADDING = re.compile(rb',"obfuscation":"(\w*)"\}\Z')  # OpenAI's, to hide the length of each token


@dataclass(slots=True)
class ChunkTemplate:
    """The bytes before and after the text of one chunk.

    A later chunk with the same bytes around a string differs only in that text, so only the string is parsed.
    """

    chunk: Json
    field: str
    before: bytes
    after: bytes
    padded: bool

    @classmethod
    def of(cls, data: bytes, chunk: Json) -> "ChunkTemplate | None":
        """A template from a chunk that carries one text and nothing else, or None for any other chunk.

        `data` is the event's bytes. `chunk` is its parsed form, less what the client is not to be shown.
        """
        texts, (choice, *others) = list(_TEXT.finditer(data)), chunk["choices"]
        if (
            len(texts) != 1
            or others
            or choice["index"]
            or b'"tool_calls"' in data.replace(b'"tool_calls":null', b"")
        ):
            return None
        field, (start, end) = texts[0][1].decode(), texts[0].span(2)
        if [name for name, value in choice["delta"].items() if value] != [field] or not isinstance(
            choice["delta"][field], str
        ):
            return None
        padding = _PADDING.search(data, end)
        return cls(
            chunk, field, data[:start], data[end : padding.start() if padding else None], bool(padding)
        )

    def read(self, data: bytes) -> ChunkLike | None:
        """The delta in an event that fits this template, or None if the event must be parsed whole."""
        padding = None
        if self.padded:
            if (found := _PADDING.search(data)) is None:
                return None
            data, padding = data[: found.start()], found[1].decode()
        if data.startswith(self.before) and data.endswith(self.after):
            try:
                text = orjson.loads(data[len(self.before) : -len(self.after)])
            except ValueError:
                return None
            if type(text) is str and text:
                if self.field == "content":
                    return ChunkLike(text, like=self.chunk, field=self.field, padding=padding)
                return ChunkLike("", text, "", self.field, like=self.chunk, field=self.field, padding=padding)
        return None
