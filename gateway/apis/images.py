"""Images that a provider would refuse for their size. One of them would fail every later round."""

import base64
import io
from typing import NamedTuple, TypeVar

from gateway.core.messages.message import Image, Part, Text

P = TypeVar("P", bound=Part)

_HEADER_IS_WITHIN = 256 * 1024  # characters of base64. A JPEG's size may follow a thumbnail.
_TOO_LARGE = "(an image that is too large for this model)"


class ImageLimits(NamedTuple):
    size: int  # of its base64, in characters
    side: int  # in pixels


OPENAI_IMAGE_LIMITS = ImageLimits(size=20 * 1024 * 1024, side=65_535)


def fitting(part: P, limits: ImageLimits) -> P | Text:
    """The part as it is or, for an image past the limits, words in its place."""
    if not isinstance(part, Image) or not part.url.startswith("data:"):
        return part
    begin = part.url.find(",") + 1
    is_small = len(part.url) - begin <= limits.size
    if is_small and _longest_side(part.url[begin : begin + _HEADER_IS_WITHIN]) <= limits.side:
        return part
    return Text(f"{part.stand_in} {_TOO_LARGE}" if part.stand_in else _TOO_LARGE)


def _longest_side(beginning: str) -> float:
    """In pixels. An image that can't be read counts as small, and is left to the provider to judge."""
    import imagesize

    try:
        return float(max(imagesize.get(io.BytesIO(base64.b64decode(beginning)))))
    except ValueError:
        return 0
