"""A response's output items, and the events that tell a streaming client how they grow.

A Responses upstream's items pass through. From any other, all the rounds' text becomes one message, which
stays open while later rounds' reasoning comes and goes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.apis.responses.item_events import (
    Step,
    as_begun,
    growth_of,
    new_part,
    part_begun,
    part_ended,
    part_grown,
)
from gateway.apis.responses.items import (
    REASONING_FIELDS,
    RESPONSES,
    ItemEvent,
    item_of,
    without_dropped_calls,
)
from gateway.core.jsontext import Json
from gateway.core.messages.events import Delta, Gap
from gateway.core.messages.message import Message, Reasoning, Refusal

Emit = Callable[[str, Json], None]

_MARKERS = {label: marker for marker, label in REASONING_FIELDS.items()}
_ID_PREFIXES = {"function_call": "fc", "custom_tool_call": "ctc", "tool_search_call": "tsc"}


@dataclass(slots=True)
class _Growing:
    """An item of our own making that is still open."""

    index: int
    pieces: dict[str, list[str]] = field(default_factory=dict)  # by kind of part


class OutputItems:
    """Collects a response's output in `items`, and calls `emit` with the event for each change."""

    def __init__(self, new_id: Callable[[str], str], emit: Emit) -> None:
        self.items: list[Json] = []
        self._new_id = new_id  # from a prefix
        self._emit = emit
        self._message: _Growing | None = None
        self._reasoning: _Growing | None = None
        self._passing: dict[str, int] = {}  # the index of each upstream item that is still open, by id
        self._passed: set[str] = set()  # the ids of those that have been shown

    def add_delta(self, delta: Delta) -> None:
        if isinstance(delta, ItemEvent):
            self._add_event(delta)
            return
        if isinstance(delta, Gap) and self._message is None:
            return  # the next text begins an item of its own
        if delta.reasoning:
            self._think(delta.reasoning, _MARKERS.get(delta.reasoning_label, next(iter(REASONING_FIELDS))))
        if delta.text:
            self._say("output_text", delta.text)
        if delta.refusal:
            self._say("refusal", delta.refusal)

    def _add_event(self, said: ItemEvent) -> None:
        event, item_id, kind = said.event, said.item_id, said.event["type"]
        if item_id is None:
            self._emit(kind, event)
        elif kind == "response.output_item.added":
            self._passed.add(item_id)
            self._close_own("completed")
            self._passing[item_id] = self._open(event["item"], event)
        elif kind != "response.output_item.done":
            if (index := self._passing.get(item_id)) is not None:
                self._emit(kind, event | {"output_index": index})
        elif item_id in self._passing:
            self._close(self._passing.pop(item_id), event["item"], event)
        else:
            self._passed.add(item_id)
            self._add_whole(event["item"])

    def add_reply(self, message: Message) -> None:
        """Add a reply that arrived whole, and not as deltas. Its calls are left for `finish` to add."""
        if (items := _own_items(message.with_calls([]))) is None:
            self.add_delta(_as_one_delta(message, is_after_text=self._message is not None))
            return
        for item in items:
            self._passed.add(item["id"])
            self._add_whole(item)

    def finish(self, message: Message, declared: Mapping[str, Json], status: str) -> None:
        """Adds what of the answer has not been shown: its calls, and an upstream's items that were held."""
        if (items := _own_items(message)) is not None:
            for item in items:
                if item["id"] not in self._passed:
                    self._add_whole(item)
        if not (message.calls or any(item["type"] == "message" for item in self.items)):
            self._say("output_text", "")  # so that the turn is recognised when the client sends it back
        self._close_own(status)
        for call in message.calls if items is None else ():
            item = item_of(call, declared)
            own_id = self._own_id(_ID_PREFIXES.get(str(item.get("type")), "item"))
            self._add_whole({"id": own_id, "type": call.kind, **item, "status": "completed"})

    def _think(self, text: str, marker: str) -> None:
        if self._reasoning is None:
            item = {"id": self._own_id("rs"), "type": "reasoning", "summary": [], "encrypted_content": marker}
            self._reasoning = _Growing(self._open(item))
        self._grow(self._reasoning, "summary_text", text)

    def _say(self, kind: str, text: str) -> None:
        self._close_reasoning()
        if self._message is None:
            item = {"id": self._own_id("msg"), "type": "message", "role": "assistant", "content": []}
            self._message = _Growing(self._open(item | {"status": "in_progress"}))
        self._grow(self._message, kind, text)

    def _grow(self, growing: _Growing, kind: str, text: str) -> None:
        if kind not in growing.pieces:
            self._step(growing.index, part_begun(kind, len(growing.pieces)))
        growing.pieces.setdefault(kind, []).append(text)
        if text:
            self._step(growing.index, part_grown(kind, list(growing.pieces).index(kind), text))

    def _close_own(self, status: str) -> None:
        self._close_reasoning()
        if (message := self._message) is not None:
            self._message = None
            self._close(
                message.index, self.items[message.index] | {"content": self._ended(message), "status": status}
            )

    def _close_reasoning(self) -> None:
        if (reasoning := self._reasoning) is not None:
            self._reasoning = None
            self._close(reasoning.index, self.items[reasoning.index] | {"summary": self._ended(reasoning)})

    def _ended(self, growing: _Growing) -> list[Json]:
        parts = [new_part(kind, "".join(pieces)) for kind, pieces in growing.pieces.items()]
        for position, part in enumerate(parts):
            for step in part_ended(part, position):
                self._step(growing.index, step)
        return parts

    def _add_whole(self, item: Json) -> None:
        self._close_own("completed")
        index = self._open(as_begun(item))
        for step in growth_of(item):
            self._step(index, step)
        self._close(index, item)

    def _own_id(self, prefix: str) -> str:
        return f"{self._new_id(prefix)}_{len(self.items)}"

    def _open(self, item: Json, event: Mapping[str, Any] = {}) -> int:
        self.items.append(item)
        self._emit("response.output_item.added", {**event, "output_index": len(self.items) - 1, "item": item})
        return len(self.items) - 1

    def _step(self, index: int, step: Step) -> None:
        self._emit(step[0], {"item_id": self.items[index]["id"], "output_index": index, **step[1]})

    def _close(self, index: int, item: Json, event: Mapping[str, Any] = {}) -> None:
        self.items[index] = item
        self._emit("response.output_item.done", {**event, "output_index": index, "item": item})


def _own_items(message: Message) -> list[Json] | None:
    """A reply's original items, without calls that were dropped. None if it didn't come as Responses."""
    items = message.items_in(RESPONSES)
    return None if items is None else without_dropped_calls(items, message)


def _as_one_delta(message: Message, *, is_after_text: bool) -> Delta:
    thought = next((part for part in message.parts if isinstance(part, Reasoning)), Reasoning(""))
    refusal = "".join(part.text for part in message.parts if isinstance(part, Refusal))
    gap = "\n\n" if is_after_text and message.text else ""
    return Delta(gap + message.text, thought.text, refusal, thought.label)
