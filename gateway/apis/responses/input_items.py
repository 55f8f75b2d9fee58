"""Converts a prompt's messages to input items. A message that came as items goes back as those items."""

from collections.abc import Sequence

from gateway.apis.faults import Unservable
from gateway.apis.images import OPENAI_IMAGE_LIMITS, fitting
from gateway.apis.responses.items import (
    RESPONSES,
    is_call,
    is_output,
    item_of,
    own_request,
    reasoning_digest,
    without_dropped_calls,
)
from gateway.apis.writing import prose_of, result_with_images, unservable_part, words_of
from gateway.config.settings import Upstream
from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages.message import ASSISTANT, File, Image, Message, Opaque, Part, Text, ToolResult
from gateway.core.model import Prompt

_MAX_CALL_ID = 64


class InputItems:
    """Builds the `input` of one request to a Responses upstream."""

    def __init__(self, prompt: Prompt, upstream: Upstream, issuer: str, *, sends_reasoning: bool) -> None:
        self._prompt = prompt
        self._upstream = upstream
        self._issuer = issuer
        self._sends_reasoning = sends_reasoning

    def all(self) -> list[Json]:
        items: list[Json] = []
        kinds: dict[str, str] = {}  # of the latest call with each id
        for message in self._prompt.messages:
            if message.raw is not None and (as_they_came := message.items_in(RESPONSES)) is not None:
                made = self._as_they_came(message, as_they_came, message.raw.issuer)
            elif message.result is not None:
                made = [
                    self._result(message, message.result, kinds.get(message.result.call_id, "function_call"))
                ]
            else:
                made = self._translated(message)
            kinds |= {item["call_id"]: item["type"] for item in made if is_call(item)}
            items += made
        return list(map(_with_short_call_id, _without_repeats(items)))

    def _as_they_came(self, message: Message, items: list[Json], issuer: str | None) -> list[Json]:
        """A message's own items, without the reasoning that this upstream can't read."""
        if message.role == ASSISTANT:
            items = _with_arguments_of(message, without_dropped_calls(items, message))
        # A compaction that we know nothing of is taken to be from the model's first upstream.
        is_ours = issuer == self._issuer if issuer is not None else not self._prompt.is_fallback
        if not is_ours and any(reasoning_digest(item) and item.get("type") != "reasoning" for item in items):
            raise Unservable("input", "holds a compaction that only the upstream which made it can read")

        def is_readable(item: Json) -> bool:
            """Whether this upstream may be sent a reasoning item.

            Reasoning of unknown origin is sent only if it is encrypted and the model has no fallbacks, so
            that no other upstream can have made it.
            """
            is_placed = issuer is not None or (
                reasoning_digest(item) is not None and not self._prompt.has_fallbacks
            )
            return is_ours and self._sends_reasoning and is_placed

        if all(is_readable(item) for item in items if item.get("type") == "reasoning"):
            while items and items[-1].get("type") == "reasoning":  # OpenAI refuses it with nothing after it
                items = items[:-1]
            return items
        # An id would make OpenAI look for the reasoning that led to its item.
        return [_without_id(item) for item in items if _stands_without_reasoning(item)]

    def _translated(self, message: Message) -> list[Json]:
        role = message.role
        if role == ASSISTANT:
            own = own_request(self._prompt.request)
            calls = [item_of(call, own.tools if own else {}) for call in message.calls]
            text = words_of(message)
            return [{"type": "message", "role": role, "content": text}, *calls] if text else calls
        if role not in ("user", "system", "developer"):
            raise Unservable("messages", f"holds the role `{excerpt(role)}`, which only Chat Completions has")
        is_ours = message.raw is not None and message.raw.api == RESPONSES
        content = _content(message.parts or [Text("")], keeps_opaque=is_ours)
        return [{"type": "message", "role": role, "content": content}]

    def _result(self, message: Message, result: ToolResult, call_kind: str) -> Json:
        call_id = result.call_id
        if call_kind == "tool_search_call":
            return {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": []}
        parts = result_with_images(result, self._upstream, OPENAI_IMAGE_LIMITS)
        output = _content(parts, keeps_opaque=False) if parts else prose_of(message)
        return {"type": f"{call_kind}_output", "call_id": call_id, "output": output}


def _with_arguments_of(message: Message, items: list[Json]) -> list[Json]:
    """The items, with each function call's arguments taken from the message's own call.

    The two can differ: the loop replaces arguments that are not JSON, since servers parse their history.
    """
    texts = {call.id: call.arguments for call in message.calls}
    return [
        item | {"arguments": texts[item["call_id"]]}
        if item.get("type") == "function_call" and item["call_id"] in texts
        else item
        for item in items
    ]


def _stands_without_reasoning(item: Json) -> bool:
    kind = item.get("type", "message")
    return (
        kind == "message"
        or is_call(item)
        or is_output(item)
        or (kind != "reasoning" and bool(reasoning_digest(item)))
    )


def _without_repeats(items: list[Json]) -> list[Json]:
    """The items, with only the last copy of each untranslated item whose id comes more than once.

    Such an item at the start of an answer arrives twice: once as the client's own item, and again with the
    answer that memory has restored.
    """
    last_at = {item_id: at for at, item in enumerate(items) if isinstance(item_id := item.get("id"), str)}
    return [
        item
        for at, item in enumerate(items)
        if not isinstance(item.get("id"), str) or last_at[item["id"]] == at or not _is_untranslated(item)
    ]


def _is_untranslated(item: Json) -> bool:
    return not (item.get("type", "message") in ("message", "reasoning") or is_call(item) or is_output(item))


def _without_id(item: Json) -> Json:
    return {name: value for name, value in item.items() if name != "id"}


def _with_short_call_id(item: Json) -> Json:
    call_id = item.get("call_id")
    return (
        item | {"call_id": f"call_{digest(call_id)}"}
        if isinstance(call_id, str) and len(call_id) > _MAX_CALL_ID
        else item
    )


def _content(parts: Sequence[Part], *, keeps_opaque: bool) -> list[Json]:
    """Convert typed parts to the content of an input item.

    Opaque parts are passed on if `keeps_opaque`, which means that they came in this API. Otherwise they raise
    an error.
    """
    content: list[Json] = []
    for part in parts:
        match part := fitting(part, OPENAI_IMAGE_LIMITS):
            case Text():
                content.append({"type": "input_text", "text": part.text})
            case Image():
                content.append(
                    {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
                )
            case File():
                content.append(
                    given(
                        {
                            "type": "input_file",
                            "file_data": part.data,
                            "filename": part.name,
                            "file_id": part.id,
                        }
                    )
                )
            case Opaque() if keeps_opaque:
                content.append(part.raw)
            case Opaque():
                raise unservable_part(part.kind)
    return content
