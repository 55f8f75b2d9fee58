"""A result as MCP's content blocks. Images, audio and embedded resources go on as they came."""

import base64

from gateway.core.jsontext import Json, given
from gateway.core.results.images import image_type
from gateway.core.results.parts import BlobPart, ResourcePart, Whole


def content_of(whole: Whole) -> list[Json]:
    blocks, resource = [], None
    for part in whole.result.parts:
        if isinstance(part, ResourcePart):
            if resource is not None:  # its text was empty
                blocks.append(_resource(resource, {"text": ""}))
            resource = part
            continue
        if isinstance(part, BlobPart) and part.file:
            blocks.append(_binary(part, whole.files[part.file], resource))
        elif resource is not None:
            blocks.append(_resource(resource, {"text": part.text}))
        else:
            blocks.append(text_block(part.text))
        resource = None
    if resource is not None:
        blocks.append(_resource(resource, {"text": ""}))
    return blocks or [text_block(whole.result.text)]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _binary(part: BlobPart, content: bytes, resource: ResourcePart | None) -> Json:
    data, media_type = base64.b64encode(content).decode(), image_type(content) or part.media_type or ""
    if resource is None and media_type.startswith(("image/", "audio/")):
        return {"type": media_type.partition("/")[0], "mimeType": media_type, "data": data}
    return _resource(
        resource or ResourcePart(part.link or f"file:///{part.file}", part.media_type), {"blob": data}
    )


def _resource(resource: ResourcePart, content: Json) -> Json:
    return {
        "type": "resource",
        "resource": given({"uri": resource.uri, "mimeType": resource.media_type}) | content,
    }
