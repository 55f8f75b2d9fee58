"""The events of a stream of Messages, as they pass from an upstream to a client of the same API."""

import re
from collections.abc import Callable

import orjson

from gateway.core.jsontext import Json, to_text
from gateway.core.messages.events import Delta

_TEXT_DELTA = re.compile(
    rb'\{"type": ?"content_block_delta", ?"index": ?(\d{1,5}), ?"delta": ?'
    rb'\{"type": ?"text_delta", ?"text": ?("(?:[^"\\]++|\\.)*+")\} *\}'
)


class BlockEvent(Delta, kw_only=True):
    """A block's start, growth or stop. The client numbers its blocks apart, so `block` tells them apart."""

    event: Json
    block: object

    def corrected(self, text: str, rewrite: Callable[[str], str]) -> Delta:
        """It carries no text of the answer's, which always comes as a plain Delta."""
        return self


def plain_text_in(data: bytes) -> tuple[int, str] | None:
    """The index and text of an event that only adds to a text, as nearly all do. It needs no whole parse."""
    if (found := _TEXT_DELTA.fullmatch(data)) is None:
        return None
    try:
        return int(found[1]), orjson.loads(found[2])
    except ValueError:
        return None


def start_of(block: Json) -> Json:
    """The event that begins a block, without what its deltas are to bring."""
    grown = {"text": ("text",), "thinking": ("thinking", "signature")}.get(block["type"], ())
    empty: Json = dict.fromkeys(grown, "") | ({"input": {}} if "input" in block else {})
    return {"type": "content_block_start", "content_block": block | empty}


def growth_of(block: Json) -> list[Json]:
    """The events that bring the rest of a block after `start_of`."""
    deltas = [
        {"type": f"{name}_delta", name: block[name]}
        for name in ("text", "thinking", "signature")
        if block["type"] in ("text", "thinking") and block.get(name)
    ]
    if block.get("input"):
        deltas.append({"type": "input_json_delta", "partial_json": to_text(block["input"])})
    return [{"type": "content_block_delta", "delta": delta} for delta in deltas]
