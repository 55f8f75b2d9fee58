"""Decodes an upstream's response, streamed or whole, into one reply and the deltas for the client.

A Responses client gets the events themselves, and any other gets their text as chunks.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gateway.apis.reading import (
    BrokenReply,
    DeltaBuilder,
    Said,
    count_of,
    expect,
    field_of,
    is_json,
    objects_of,
    parse,
    raise_if_error,
    text_of,
)
from gateway.apis.responses.items import (
    CHAT_USAGE_NAMES,
    RESPONSES,
    ItemEvent,
    flat_name,
    is_call,
    own_request,
)
from gateway.apis.responses.output_items import (
    as_message,
    checked_item,
    final_answer,
    is_held_call,
    texts_of,
)
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages.events import Delta, Envelope
from gateway.core.messages.message import Message
from gateway.core.model import Prompt, Reply, Surcharges

_EVENT_TYPE = re.compile(r"[\w.:-]{1,200}", re.ASCII)  # it will stand in an `event:` line
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_OF_A_CALL = ("response.function_call_arguments.", "response.custom_tool_call_input.")
_SAYS: dict[str, Said] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
}
# llama.cpp leaves these out, and clients need them.
_IMPLIED: dict[str, Json] = {
    "response.output_text": {"content_index": 0, "logprobs": []},
    **{f"response.{name}": {"content_index": 0} for name in ("content_part", "refusal", "reasoning_text")},
    **{f"response.reasoning_summary_{name}": {"summary_index": 0} for name in ("part", "text")},
}
# Fields of an upstream's response that the client is not given. They describe the gateway's request, or only
# this one round.
_NOT_THE_CLIENTS = frozenset(
    {"id", "object", "created_at", "completed_at", "status", "error", "output", "usage", "store"}
    | {"tools", "tool_choice", "instructions", "previous_response_id", "output_text"}
)
_MAX_ITEMS = 20_000


@dataclass(slots=True, eq=False)
class _Draft:
    """One output item as far as it has arrived, and whether its events are shown to the client."""

    item: Json
    is_shown: bool
    is_done: bool = False
    said: list[str] = field(default_factory=list)


class ResponsesDecoder:
    """Builds one round's reply from the events or the body of a response."""

    def __init__(self, upstream: str, issuer: str, prompt: Prompt, max_tokens: int = 0) -> None:
        self.is_done = False
        self._upstream = upstream
        self._issuer = issuer
        self._prompt = prompt
        self._own = own_request(prompt.request)  # None: the client speaks another API
        self._max_tokens = max_tokens
        self._deltas = DeltaBuilder(hold_text=prompt.hold_text)
        self._spoken: set[str] = set()  # the fields that have had text, so that more needs a blank line
        self._drafts: list[_Draft] = []
        self._by_id: dict[object, _Draft] = {}  # by item id and by call id
        self._by_index: dict[int, _Draft] = {}
        self._has_client_call = False
        self._response: Json | None = None

    def read_body(self, body: Json) -> Sequence[Delta]:
        raise_if_error(body)
        if "output" not in body:
            raise BrokenReply("its answer has no output")
        return self._end(body)

    def read_event(self, data: bytes) -> Sequence[Delta]:
        if data == b"[DONE]":
            self.is_done = True
            return ()
        event = expect(parse(data), dict, "an event")
        kind = event.get("type")
        if not isinstance(kind, str) or kind == "error":
            raise_if_error(event)
            return ()
        if kind in _SAYS:
            return self._add_text(event, _SAYS[kind])
        if kind == "response.output_item.added":
            return self._begin_item(event)
        if kind == "response.output_item.done":
            item = expect(event.get("item"), dict, "an output item")
            return self._end_item(self._draft_of(item, event.get("output_index")), item, event)
        if kind in _ENDINGS:
            response = expect(event.get("response"), dict, "`response`")
            return self._end({"status": kind.removeprefix("response.")} | given(response))
        return self._pass_on(event)

    def finish(self) -> tuple[Reply, Sequence[Delta]]:
        if (response := self._response) is None:
            raise BrokenReply("its stream ended before the reply did")
        items = [draft.item for draft in self._drafts]
        message, usage = as_message(items, self._issuer), _usage(response.get("usage"))
        if self._prompt.hold_text and self._own is None and (final := final_answer(items)):
            message = message.with_text(final)  # it must be JSON, so the commentary before it is left out
        envelope = self._envelope(response, items)
        reply = Reply(message, self._finish_reason(response, message), usage, envelope, self._upstream)
        kinds = [item["type"] for item in items]
        reply.surcharges = Surcharges(kinds.count("web_search_call"), has_others=any(map(_has_a_fee, items)))
        return reply, ()

    def _envelope(self, response: Json, items: list[Json]) -> Envelope:
        model, tier = (text_of(response.get(name)) or None for name in ("model", "service_tier"))
        logprobs = _logprobs(items) if self._prompt.request.options.get("logprobs") else None
        fields = {name: value for name, value in response.items() if name not in _NOT_THE_CLIENTS}
        return Envelope(model, tier, logprobs, RESPONSES, fields if self._own else None)

    def _begin_item(self, event: Json) -> Sequence[Delta]:
        draft = self._new_draft(event.get("item"))
        if type(index := event.get("output_index")) is int:
            self._by_index[index] = draft
        return self._shown(draft, event | {"item": draft.item})

    def _end_item(self, draft: _Draft | None, item: Json, event: Json) -> Sequence[Delta]:
        if draft is not None and draft.is_done:
            return ()
        draft = draft or self._new_draft(item)
        draft.item, draft.is_done = checked_item(item, draft.item["id"]), True
        if self._own is not None:
            new_text = "" if draft.said else texts_of(draft.item).get("text", "")
            return self._shown(draft, event | {"item": draft.item}, new_text)
        unsaid = {} if draft.said else texts_of(draft.item)
        return [delta for name, text in unsaid.items() for delta in self._say(name, text, is_first=True)]

    def _add_text(self, event: Json, name: Said) -> Sequence[Delta]:
        draft, text = self._open_draft(event), field_of(event, "delta", str)
        if draft is None or not text or is_held_call(draft.item):
            return ()  # the item's `done` will bring the text
        is_first = not draft.said
        draft.said.append(text)
        if self._own is None:
            return self._say(name, text, is_first=is_first)
        return self._shown(draft, event, text if name == "text" else "")

    def _pass_on(self, event: Json) -> Sequence[Delta]:
        """Forward an event that adds nothing to the reply, known or not, if the client may see it."""
        kind = event["type"]
        if isinstance(response := event.get("response"), dict):  # it would show the gateway's tools
            self._deltas.note_model(response.get("model"))
            return ()
        if "item" in event or kind.startswith(_OF_A_CALL) or not _EVENT_TYPE.fullmatch(kind):
            return ()
        if "item_id" not in event and "output_index" not in event:
            return (ItemEvent(event=event),) if self._own else ()
        if (draft := self._open_draft(event)) is None:
            return ()
        if kind == "response.reasoning_summary_part.added" and draft.said and not self._own:
            return self._deltas.say("reasoning", "\n\n")
        return self._shown(draft, event)

    def _end(self, response: Json) -> Sequence[Delta]:
        """Read the final response object, and complete every item that the events left open or never sent."""
        raise_if_error(response)
        if (status := response.get("status", "completed")) not in ("completed", "incomplete", "done"):
            raise BrokenReply(f"its response ended as `{excerpt(str(status), 50)}`")
        self._response, self.is_done = response, True
        self._deltas.note_model(response.get("model"))
        streamed, said = list(self._drafts), list[Delta]()
        has_calls = any(is_held_call(draft.item) for draft in streamed)
        for position, item in enumerate(objects_of(response, "output")):
            draft = self._draft_of(item) if streamed else None
            if (
                draft is None
                and position < len(streamed)
                and streamed[position].item["type"] == item.get("type")
            ):
                draft = streamed[position]  # some servers give an item another id each time
            may_be_a_repeat = draft is None and has_calls and is_held_call(checked_item(item))
            if not may_be_a_repeat:
                said += self._end_item(draft, item, {"type": "response.output_item.done"})
        for draft in self._drafts:
            if not draft.is_done:
                said += self._end_item(draft, _unfinished(draft), {"type": "response.output_item.done"})
        return said

    def _finish_reason(self, response: Json, message: Message) -> str:
        if response.get("status") == "incomplete":
            reason = field_of(response, "incomplete_details", dict).get("reason")
            return "content_filter" if reason == "content_filter" else "length"
        if not (calls := [draft.item for draft in self._drafts if is_held_call(draft.item)]):
            return "tool_calls" if message.calls else "stop"
        if any(call.get("status") in ("incomplete", "in_progress") for call in calls):
            return "length"
        # llama.cpp says `completed` even when the token limit cut a call short.
        is_at_limit = 0 < self._max_tokens <= count_of(response.get("usage"), "output_tokens")
        is_cut = is_at_limit and calls[-1]["type"] == "function_call" and not is_json(calls[-1]["arguments"])
        return "length" if is_cut else "tool_calls"

    def _new_draft(self, value: Any) -> _Draft:
        if len(self._drafts) == _MAX_ITEMS:
            raise BrokenReply(f"its reply has more than {_MAX_ITEMS} items")
        item = checked_item(value)
        self._has_client_call |= self._is_clients_call(item)  # what follows it waits too, to keep its place
        is_text_held = self._prompt.hold_text and item["type"] == "message"
        is_held = is_held_call(item) or is_text_held or self._has_client_call
        self._drafts.append(draft := _Draft(item, is_shown=self._own is not None and not is_held))
        self._by_id |= {
            key: draft for key in (item["id"], item.get("call_id")) if key and isinstance(key, str)
        }
        return draft

    def _is_clients_call(self, item: Json) -> bool:
        if self._own is None:
            return False
        if item["type"] in ("function_call", "custom_tool_call"):
            return flat_name(item["name"], item.get("namespace")) in self._own.tools
        environment = item.get("environment")
        is_hosted = isinstance(environment, dict) and str(environment.get("type")).startswith("container")
        return is_call(item) and not is_hosted

    def _draft_of(self, item: Json, index: object = None) -> _Draft | None:
        """The draft in which a finished item began, found by its id, its call id or its index."""
        found = [
            self._by_id.get(key) for key in (item.get("id"), item.get("call_id")) if isinstance(key, str)
        ]
        placed = self._by_index.get(index) if type(index) is int else None
        found += [placed] if placed and not placed.is_done else []
        same_kind = [draft for draft in found if draft and draft.item["type"] == item.get("type")]
        return min(same_kind, key=lambda draft: draft.is_done, default=None)

    def _open_draft(self, event: Json) -> _Draft | None:
        item_id, index = event.get("item_id"), event.get("output_index")
        draft = self._by_id.get(item_id) if type(item_id) is str else None
        draft = draft or (self._by_index.get(index) if type(index) is int else None)
        return None if draft is None or draft.is_done else draft

    def _shown(self, draft: _Draft, event: Json, new_text: str = "") -> Sequence[Delta]:
        if not draft.is_shown:
            return ()
        if implied := _IMPLIED.get(event["type"].rpartition(".")[0]):
            event = implied | event
            if isinstance(part := event.get("part"), dict) and part.get("type") == "output_text":
                event["part"] = {"annotations": [], "logprobs": []} | part
        if "item" not in event:
            event["item_id"] = draft.item["id"]
        return (ItemEvent(new_text, event=event, item_id=draft.item["id"]),)

    def _say(self, name: Said, text: str, *, is_first: bool) -> Sequence[Delta]:
        """The deltas for a piece of text, for a client that speaks another API.

        If the text `is_first` in its item, a blank line parts it from an earlier item's text of the same
        kind.
        """
        if is_first and text:
            text = "\n\n" + text if name in self._spoken else text
            self._spoken.add(name)
        return self._deltas.say(name, text)


def _has_a_fee(item: Json) -> bool:
    """Whether it is a hosted tool's call that is billed apart, other than a search of the web."""
    environment = item.get("environment")
    is_hosted = isinstance(environment, dict) and str(environment.get("type")).startswith("container")
    return is_hosted or item["type"] in ("file_search_call", "code_interpreter_call", "image_generation_call")


def _unfinished(draft: _Draft) -> Json:
    """The item of a draft that never got its `done` event, marked as incomplete.

    If it is a call, that mark makes the reply count as cut off, so none of the reply's calls is run.
    """
    if draft.item["type"] == "message":
        return draft.item | {
            "status": "incomplete",
            "content": [{"type": "output_text", "text": "".join(draft.said)}],
        }
    return draft.item | {"status": "incomplete"}


def _usage(usage: Any) -> Json | None:
    if not isinstance(usage, dict):
        return None
    counts = {name: count_of(usage, name) for name in ("input_tokens", "output_tokens")}
    usage = usage | counts | {"total_tokens": count_of(usage, "total_tokens") or sum(counts.values())}
    return {CHAT_USAGE_NAMES.get(name, name): value for name, value in usage.items()}


def _logprobs(items: list[Json]) -> list[Json]:
    parts = (part for item in items if item["type"] == "message" for part in item["content"])
    return [token for part in parts for token in objects_of(part, "logprobs")]
