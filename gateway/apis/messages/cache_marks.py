"""Where a request asks the provider to cache the prompt. It may have four such marks."""

from collections.abc import Iterator

from gateway.core.jsontext import Json
from gateway.core.messages.message import USER

_MARK = {"cache_control": {"type": "ephemeral"}}
_MOST_MARKS = 4


def mark_all(body: Json) -> None:
    """For a client of another API: mark the system prompt, this round's end and the last round's."""
    from_user = [turn["content"] for turn in body["messages"] if turn["role"] == USER]
    for blocks in (body.get("system"), *from_user[-2:]):
        if blocks:
            blocks[-1] = blocks[-1] | _MARK


def mark_hidden_rounds(body: Json) -> None:
    """For a client that sets its own marks: add one after the gateway's last result, if there is room."""
    if "cache_control" not in body and sum("cache_control" in one for one in _markable(body)) < _MOST_MARKS:
        blocks = body["messages"][-1]["content"]
        blocks[-1] = _MARK | blocks[-1]


def _markable(body: Json) -> Iterator[Json]:
    yield from (tool for tool in body.get("tools", ()) if isinstance(tool, dict))
    yield from body.get("system", ())
    for block in (block for turn in body["messages"] for block in turn["content"]):
        yield block
        if isinstance(block.get("content"), list):
            yield from (inner for inner in block["content"] if isinstance(inner, dict))
