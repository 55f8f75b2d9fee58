"""A result that is not text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Binary:
    """Return this, or plain `bytes`, for an image or other binary data."""

    content: bytes
    media_type: str | None = None
