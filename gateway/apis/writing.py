"""What the encoders of every model API share."""

from collections.abc import Iterator, Sequence

from gateway.apis.faults import Unservable
from gateway.apis.images import ImageLimits, fitting
from gateway.config.settings import Upstream
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.messages.message import (
    NOBODY,
    Content,
    Image,
    Message,
    Part,
    Refusal,
    Text,
    ToolResult,
    paragraphs,
)

_SAME_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def with_settings(body: Json, upstream: Upstream) -> Json:
    """The request with the upstream's `body` where it has none, and its fields dropped and renamed."""
    for name, value in upstream.body.items():
        if isinstance(value, dict) and isinstance(body.get(name), dict):
            body = body | {name: value | body[name]}
        elif body.get(name) is None and body.get(_SAME_FIELD.get(name, name)) is None:
            body = body | {name: value}
    if upstream.drop_fields or upstream.rename_fields:
        kept = (name for name in body if name not in upstream.drop_fields)
        body = {upstream.rename_fields.get(name, name): body[name] for name in kept}
    return body


def portable_messages(messages: list[Message]) -> Iterator[Message]:
    """The messages that another API than their own can be sent. Raises if that would lose their meaning."""
    for message in messages:
        if message.raw is not None and message.raw.obstacle:
            raise Unservable(*message.raw.obstacle)
        if message.role != NOBODY:
            yield message


def result_with_images(result: ToolResult, upstream: Upstream, limits: ImageLimits) -> list[Content] | None:
    """A result's text and images, as this upstream is to see them. None if its text says it all."""
    parts = [_as_shown(part, upstream) for part in result.parts or ()]
    if not any(isinstance(part, Image) for part in parts):
        return None
    return [fitting(part, limits) for part in parts]


def _as_shown(part: Content, upstream: Upstream) -> Content:
    """A client's own image always reaches the model. A gateway tool's does only under `tool_images`."""
    if isinstance(part, Image) and part.stored_as and not (upstream.tool_images and part.url):
        return Text(part.stand_in or "")
    return part


def prose_of(message: Message) -> str:
    """A message's text for a model to read: the parts "12" and "34" must not become one number."""
    result = message.result
    if result is not None and (result.parts is None or any(isinstance(part, Image) for part in result.parts)):
        return result.text
    parts: Sequence[Part] = message.parts if result is None else result.parts or ()
    return paragraphs(*(part.text for part in parts if isinstance(part, Text)))


def words_of(answer: Message) -> str:
    """An answer's text or, if it has none, its refusal."""
    return answer.text or "".join(part.text for part in answer.parts if isinstance(part, Refusal))


def unservable_part(kind: str) -> Unservable:
    problem = f"holds a part of type `{excerpt(kind)}`, which this model's upstream can't be sent"
    return Unservable("messages", problem)
