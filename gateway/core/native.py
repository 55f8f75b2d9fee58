"""The one place for what Chat Completions, the loop's own form, can't say.

A message may carry an object under the key `NATIVE`. The core keeps it with its message, and only the codec
of an API reads its parts. It is never sent to a model or a client as it is. Its fields:

    api        the API whose terms `parts` are in
    parts      the message in those terms: Responses items, or Messages blocks
    issuer     the upstream that said it; only that one may be sent its signatures and encrypted content
    seals      a digest of each encrypted part, by which its issuer is found when a client sends it back
    content    for a tool's result: its text and images, as content parts
    failed     for a tool's result: it is an error
    obstacle   why no other API can be sent this message: the field at fault, and the problem
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.core.jsontext import Json

NATIVE = "gateway_native"
ITEM_ROLE = "gateway_item"  # of a message that is nothing but its native parts
HOSTED_TOOL = "gateway_hosted"  # the type of a stand-in for a tool that only the client's own API has
STORED_IMAGE = "gateway_image"  # the type of a content part that names an image in the store

_NOTHING: Mapping[str, Any] = {}


class NativeRequest(NamedTuple):
    """A client's request in the terms of its own API, for an upstream that speaks the same."""

    api: str
    fields: Json  # all but the conversation
    tools: Mapping[str, Json]  # how the client declared each tool, by its name in Chat Completions


def native_of(message: Json) -> Mapping[str, Any]:
    native: Mapping[str, Any] = message.get(NATIVE, _NOTHING)
    return native


def without_native(message: Json) -> Json:
    return (
        {name: value for name, value in message.items() if name != NATIVE} if NATIVE in message else message
    )
