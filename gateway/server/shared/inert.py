"""Serving bytes that a tool or a model chose, so that nothing in them can run in the gateway's origin."""

import re
from urllib.parse import quote

from gateway.core.results.images import image_type

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)


def inert_headers(media_type: str | None, beginning: bytes, name: str = "") -> dict[str, str]:
    """Only what its first bytes show to be a plain image is displayed. The rest is downloaded."""
    image = image_type(beginning)
    stated = (media_type or "").partition(";")[0].strip()
    disposition = "inline" if image else "attachment"
    return {
        "Content-Type": image or (stated if _MEDIA_TYPE.fullmatch(stated) else "application/octet-stream"),
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(name)}" if name else disposition,
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src 'self'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
    }
