"""Deltas that came as Chat Completions chunks. A client of the same API is given the chunks themselves."""

from collections.abc import Callable

from gateway.apis.chat.messages import REASONING_NAMES
from gateway.apis.reading import text_of
from gateway.core.jsontext import Json
from gateway.core.messages.events import Delta


class Chunk(Delta, kw_only=True):
    """A chunk with no calls, finish or usage left in it."""

    chunk: Json

    @classmethod
    def of(cls, chunk: Json) -> "Chunk":
        said = chunk["choices"][0].get("delta") or {}
        label = next((name for name in REASONING_NAMES if text_of(said.get(name))), "")  # some send both
        refusal = said["refusal"] if isinstance(said.get("refusal"), str) else ""
        return cls(text_of(said.get("content")), text_of(said.get(label)), refusal, label, chunk=chunk)

    def corrected(self, text: str, rewrite: Callable[[str], str]) -> Delta:
        return self if text == self.text else Delta(text, self.reasoning, self.refusal, self.reasoning_label)


class ChunkLike(Delta, kw_only=True):
    """A chunk like an earlier one, but for the text in one field and any `obfuscation`."""

    like: Json
    field: str
    padding: str | None


def chunk_with(said: Json) -> Json:
    """A chunk whose one choice has this delta."""
    return {"choices": [{"index": 0, "delta": said, "finish_reason": None}]}
