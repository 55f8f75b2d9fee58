"""A prompt's messages as input items. What was once items goes back as it came."""

from gateway.config.settings import Upstream
from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages import arguments_of, detail_of, paragraphs_of, text_of, words_of
from gateway.core.model import Prompt
from gateway.core.native import native_of
from gateway.upstream.faults import Unservable
from gateway.upstream.writing import content_parts, image_of, result_parts, unservable_part
from gateway.wire.items import RESPONSES, is_call, is_output, item_of, seal_of, without_dropped_calls

_MAX_CALL_ID = 64


class InputItems:
    def __init__(self, prompt: Prompt, upstream: Upstream, issuer: str, *, sends_reasoning: bool) -> None:
        self._prompt = prompt
        self._upstream = upstream
        self._issuer = issuer
        self._sends_reasoning = sends_reasoning

    def all(self) -> list[Json]:
        items: list[Json] = []
        kinds: dict[str, str] = {}  # of the latest call with each id
        for message in self._prompt.body["messages"]:
            if native_of(message).get("api") == RESPONSES:
                made = self._as_they_came(message)
            elif message["role"] == "tool":
                made = [self._result(message, kinds.get(message["tool_call_id"], "function_call"))]
            else:
                made = self._translated(message)
            kinds |= {item["call_id"]: item["type"] for item in made if is_call(item)}
            items += made
        return list(map(_with_short_call_id, _without_repeats(items)))

    def _as_they_came(self, message: Json) -> list[Json]:
        native = native_of(message)
        items: list[Json] = native["parts"]
        if message["role"] == "assistant":
            items = _with_arguments_of(message, without_dropped_calls(items, message))
        # A compaction that we know nothing of is taken to be from the model's first upstream.
        is_ours = native["issuer"] == self._issuer if "issuer" in native else not self._prompt.is_fallback
        if not is_ours and any(seal_of(item) and item.get("type") != "reasoning" for item in items):
            raise Unservable("input", "holds a compaction that only the upstream which made it can read")

        def is_readable(item: Json) -> bool:
            """Reasoning of unknown origin is sent only if it is encrypted and can be no other's."""
            is_placed = "issuer" in native or (seal_of(item) is not None and not self._prompt.has_fallbacks)
            return is_ours and self._sends_reasoning and is_placed

        if all(is_readable(item) for item in items if item.get("type") == "reasoning"):
            while items and items[-1].get("type") == "reasoning":  # OpenAI refuses it with nothing after it
                items = items[:-1]
            return items
        # An id would make OpenAI look for the reasoning that led to its item.
        return [_without_id(item) for item in items if _stands_without_reasoning(item)]

    def _translated(self, message: Json) -> list[Json]:
        role, content = message["role"], message.get("content")
        if role == "assistant":
            declared = self._prompt.native.tools if self._prompt.native else {}
            calls = [item_of(call, declared) for call in message.get("tool_calls") or ()]
            text = words_of(message)
            return [{"type": "message", "role": role, "content": text}, *calls] if text else calls
        if role not in ("user", "system", "developer"):
            raise Unservable("messages", f"holds the role `{excerpt(role)}`, which only Chat Completions has")
        return [{"type": "message", "role": role, "content": list(map(_part, content_parts(content or "")))}]

    def _result(self, message: Json, call_kind: str) -> Json:
        call_id = message["tool_call_id"]
        if call_kind == "tool_search_call":
            return {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": []}
        parts = result_parts(message, self._prompt, self._upstream)
        output = list(map(_part, parts)) if parts else paragraphs_of(message.get("content"))
        return {"type": f"{call_kind}_output", "call_id": call_id, "output": output}


def _with_arguments_of(message: Json, items: list[Json]) -> list[Json]:
    """The loop replaces arguments that are not JSON, since servers parse their history."""
    texts = {call.get("id"): arguments_of(call) for call in message.get("tool_calls") or ()}
    return [
        item | {"arguments": texts[item["call_id"]]}
        if item.get("type") == "function_call" and item["call_id"] in texts
        else item
        for item in items
    ]


def _stands_without_reasoning(item: Json) -> bool:
    kind = item.get("type", "message")
    return (
        kind == "message" or is_call(item) or is_output(item) or (kind != "reasoning" and bool(seal_of(item)))
    )


def _without_repeats(items: list[Json]) -> list[Json]:
    """An item that began an answer comes from the client as its own, and again with the restored answer."""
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


def _part(part: Json) -> Json:
    match part.get("type"):
        case "text":
            return {"type": "input_text", "text": text_of([part])}
        case "image_url":
            image = image_of(part)
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail") or "auto"}
        case "file":
            return {"type": "input_file", **given(detail_of(part))}
    raise unservable_part(part)
