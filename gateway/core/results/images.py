"""Which of a tool's binary data a model may be shown.

The bytes decide, not the type that the tool gave: an image that a provider refuses would fail every later
turn of its conversation.
"""

import base64
import re

MAX_IMAGE_BYTES = 5 * 1024 * 1024 * 3 // 4  # Anthropic takes 5 MiB of base64
MAX_IMAGES = 8  # of one result

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


def image_type(content: bytes) -> str | None:
    """The media type of an image that every provider and every browser takes, and that can hold no script."""
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(content)), None)


def is_for_models(content: bytes) -> bool:
    return image_type(content) is not None and len(content) <= MAX_IMAGE_BYTES


def as_data_url(image: bytes) -> str:
    return f"data:{image_type(image)};base64,{base64.b64encode(image).decode()}"
