"""Reading Chat Completions messages, calls and usage."""

from typing import Any

from gateway.core.jsontext import Json

CUT_OFF = ("length", "content_filter")
MANY_MESSAGES = 2000  # more are gone through off the event loop
REASONING_NAMES = ("reasoning_content", "reasoning")


def text_of(content: Any) -> str:
    """The text of a message's content, whether it is a string, parts or null."""
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def paragraphs_of(content: Any) -> str:
    """Like `text_of`, for a model to read: the parts "12" and "34" must not become one number."""
    return (
        as_streamed(*(text_of([part]) for part in content)) if isinstance(content, list) else text_of(content)
    )


def words_of(answer: Json) -> str:
    """An answer's text or, if it has none, its refusal."""
    content = answer.get("content")
    holders = [answer, *content] if isinstance(content, list) else [answer]
    return text_of(content) or text_of(
        [holder.get("refusal") for holder in holders if isinstance(holder, dict)]
    )


def as_streamed(*texts: str) -> str:
    """Several rounds' texts as a streaming client sees them: with a blank line between."""
    return "\n\n".join(filter(None, texts))


def detail_of(item: Json) -> Json:
    """The inside of a tool, a call or a choice of tool, which lies under the key that `type` names."""
    kind = item.get("type")
    detail = item.get(kind if type(kind) is str and kind in item else "function")
    return detail if isinstance(detail, dict) else {}


def name_of(item: Json) -> str:
    name = detail_of(item).get("name")
    return name if isinstance(name, str) else ""


def arguments_of(call: Json) -> str:
    detail = detail_of(call)
    text = detail.get("arguments", detail.get("input"))
    return text if isinstance(text, str) else ""


def with_arguments(call: Json, text: str) -> Json:
    return call | {"function": call["function"] | {"arguments": text}} if "function" in call else call


def with_calls(message: Json, calls: list[Json]) -> Json:
    """The message with just these calls. Providers refuse an empty list of them."""
    message = {**message, "tool_calls": calls}
    if not calls:
        del message["tool_calls"]
    return message


def tool_message(call_id: str, content: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def add_usage(total: Any, more: Any) -> Any:
    """Sum two usage objects, nested details included."""
    if total is None or more is None:
        return more if total is None else total
    if type(total) in (int, float) and type(more) in (int, float):
        return total + more
    if isinstance(total, dict) and isinstance(more, dict):
        return {key: add_usage(total.get(key), more.get(key)) for key in total | more}
    return more
