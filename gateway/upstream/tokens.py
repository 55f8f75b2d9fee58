"""How many tokens a request used: as the upstream reports, or by estimate, so that none is ever free."""

import contextlib
import json
import re
from typing import Any

from msgspec.structs import replace

from gateway.core.jsontext import Json
from gateway.upstream.prices import Tokens

_BYTES_A_TOKEN = 4
_TOKENS_AN_ATTACHMENT = 1000
_ATTACHMENT = re.compile(rb"base64,[A-Za-z0-9+/]+|\"data\":\"[A-Za-z0-9+/]{1000,}")
_BYTES_AROUND_AN_EVENT = 400
_USAGE = re.compile(r'"usage"\s*:\s*(?=\{)')


def reported(usage: Any) -> Tokens | None:
    """From a `usage` in the terms of Chat Completions, or of the image and audio routes."""
    if not isinstance(usage, dict):
        return None
    details = _details(usage, "prompt_tokens_details")
    counts = (
        usage.get("prompt_tokens") or usage.get("input_tokens"),
        usage.get("completion_tokens") or usage.get("output_tokens"),
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),  # the latter is DeepSeek's
        details.get("cache_write_tokens"),
        details.get("audio_tokens"),
        _details(usage, "completion_tokens_details").get("audio_tokens"),
    )
    tokens = Tokens(*[count if type(count) is int and 0 < count < 2**31 else 0 for count in counts])
    total = usage.get("total_tokens")
    if type(total) is int and tokens.prompt + tokens.completion < total < 2**31:  # Gemini's has its thinking
        return replace(tokens, completion=total - tokens.prompt) if tokens.prompt else Tokens(total, 0)
    return tokens if tokens.prompt or tokens.completion else None


def _details(usage: Json, name: str) -> Json:
    return details if isinstance(details := usage.get(name), dict) else {}


def reported_in(piece: bytes) -> Tokens | None:
    """In a piece of a relayed answer."""
    text = piece.decode(errors="replace")
    for found in reversed(list(_USAGE.finditer(text))):
        with contextlib.suppress(ValueError):
            return reported(json.JSONDecoder().raw_decode(text, found.end())[0])
    return None


def estimated(request: bytes, answer_bytes: int = 0, events: int = 0) -> Tokens:
    """An event of a stream holds at least one token."""
    text, attachments = _ATTACHMENT.subn(b"", request)
    said = max(answer_bytes - events * _BYTES_AROUND_AN_EVENT, 0) // _BYTES_A_TOKEN
    return Tokens(len(text) // _BYTES_A_TOKEN + attachments * _TOKENS_AN_ATTACHMENT, events + said)


def estimated_for_a_file() -> Tokens:
    return Tokens(_TOKENS_AN_ATTACHMENT, 0)
