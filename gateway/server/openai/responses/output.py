"""A response's output items, and the events that tell a streaming client how they grow."""

from collections.abc import Callable

from gateway.core.jsontext import Json
from gateway.core.messages import arguments_of, name_of, text_of
from gateway.server.openai.responses.items import REASONING_FIELDS

Emit = Callable[[str, Json], None]

_TEXT_FIELD = {"output_text": "text", "refusal": "refusal"}


class OutputItems:
    """All the rounds' text is one message, which stays open while later rounds' reasoning comes and goes."""

    def __init__(self, name: Callable[[str], str], emit: Emit) -> None:
        self.items: list[Json] = []
        self._name = name  # makes an id with a prefix
        self._emit = emit
        self._message: Json | None = None  # where it is, as events say it
        self._parts: dict[str, list[str]] = {}
        self._reasoning: Json | None = None
        self._thoughts: list[str] = []

    def add(self, delta: Json) -> None:
        for marker, name in REASONING_FIELDS.items():
            if isinstance(thought := delta.get(name), str) and thought:
                self._think(thought, marker)
                break  # some servers send both names
        for kind, text in (("output_text", text_of(delta.get("content"))), ("refusal", delta.get("refusal"))):
            if isinstance(text, str) and text:
                self._say(kind, text)

    def finish(self, calls: list[Json], status: str) -> None:
        if self._message is None and not calls:
            self._say("output_text", "")
        self._end_reasoning()
        if self._message is not None:
            self._end_message(self._message, status)
        for call in calls:
            self._add_call(call)

    def _open(self, prefix: str, item: Json) -> Json:
        place = {"item_id": f"{self._name(prefix)}_{len(self.items)}", "output_index": len(self.items)}
        self.items.append({"id": place["item_id"], **item})
        self._emit("output_item.added", {"output_index": place["output_index"], "item": self.items[-1]})
        return place

    def _close(self, place: Json, **fields: object) -> None:
        self.items[place["output_index"]] |= fields
        self._emit(
            "output_item.done",
            {"output_index": place["output_index"], "item": self.items[place["output_index"]]},
        )

    def _think(self, text: str, marker: str) -> None:
        if self._reasoning is None:
            item = {"type": "reasoning", "summary": [], "encrypted_content": marker}
            self._reasoning = self._open("rs", item) | {"summary_index": 0}
            self._emit(
                "reasoning_summary_part.added",
                self._reasoning | {"part": {"type": "summary_text", "text": ""}},
            )
        self._thoughts.append(text)
        self._emit("reasoning_summary_text.delta", self._reasoning | {"delta": text})

    def _end_reasoning(self) -> None:
        if (place := self._reasoning) is not None:
            part = {"type": "summary_text", "text": "".join(self._thoughts)}
            self._reasoning, self._thoughts = None, []
            self._emit("reasoning_summary_text.done", place | {"text": part["text"]})
            self._emit("reasoning_summary_part.done", place | {"part": part})
            self._close(place, summary=[part])

    def _say(self, kind: str, text: str) -> None:
        self._end_reasoning()
        if self._message is None:
            self._message = self._open(
                "msg", {"type": "message", "role": "assistant", "status": "in_progress", "content": []}
            )
        if kind not in self._parts:
            self._emit(
                "content_part.added",
                self._message | {"content_index": len(self._parts), "part": _part(kind, "")},
            )
        self._parts.setdefault(kind, []).append(text)
        if text:
            place = self._message | {"content_index": list(self._parts).index(kind)}
            self._emit(f"{kind}.delta", place | {"delta": text, "logprobs": []})

    def _end_message(self, message: Json, status: str) -> None:
        parts = [_part(kind, "".join(pieces)) for kind, pieces in self._parts.items()]
        for index, part in enumerate(parts):
            place, name = message | {"content_index": index}, _TEXT_FIELD[part["type"]]
            self._emit(f"{part['type']}.done", place | {name: part[name], "logprobs": []})
            self._emit("content_part.done", place | {"part": part})
        self._close(message, content=parts, status=status)

    def _add_call(self, call: Json) -> None:
        prefix, kind, name = (
            ("fc", "function_call", "arguments")
            if "function" in call
            else ("ctc", "custom_tool_call", "input")
        )
        text, known = arguments_of(call), {"call_id": call["id"], "name": name_of(call)}
        place = self._open(prefix, {"type": kind, **known, name: "", "status": "in_progress"})
        self._emit(f"{kind}_{name}.delta", place | {"delta": text})
        self._emit(f"{kind}_{name}.done", place | {"name": known["name"], name: text})
        self._close(place, **{name: text}, status="completed")


def _part(kind: str, text: str) -> Json:
    return {"type": kind, _TEXT_FIELD[kind]: text} | ({"annotations": []} if kind == "output_text" else {})
