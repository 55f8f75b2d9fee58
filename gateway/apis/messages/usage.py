"""Anthropic's counts of tokens in the gateway's terms, and back.

Its `input_tokens` leaves out what was read from the cache or written to it. `prompt_tokens` includes both.
"""

from gateway.apis.reading import count_of
from gateway.core.jsontext import Json
from gateway.core.model import Surcharges

_FREE_TOOLS = ("web_fetch_requests", "tool_search_requests")
_AT_LIST_PRICE = {
    "service_tier": ("standard", "batch"),
    "speed": ("standard",),
    "inference_geo": ("global", "not_available", ""),
}


def read_usage(usage: Json) -> Json | None:
    if not usage:
        return None
    read, written = count_of(usage, "cache_read_input_tokens"), count_of(usage, "cache_creation_input_tokens")
    prompt, completion = count_of(usage, "input_tokens") + read + written, count_of(usage, "output_tokens")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "completion_tokens_details": {
            "reasoning_tokens": count_of(usage.get("output_tokens_details"), "thinking_tokens")
        },
    }


def write_usage(usage: Json | None, last_rounds: Json | None = None) -> Json:
    """`last_rounds` is the upstream's own count. It goes as it came, unless `usage` sums several rounds."""
    details = (usage or {}).get("prompt_tokens_details")
    read, written = count_of(details, "cached_tokens"), count_of(details, "cache_write_tokens")
    counts = {
        "input_tokens": max(count_of(usage, "prompt_tokens") - read - written, 0),
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
        "output_tokens": count_of(usage, "completion_tokens"),
    }
    return last_rounds | counts if last_rounds and read_usage(last_rounds) == usage else counts


def surcharges_in(usage: Json) -> Surcharges:
    hosted = usage["server_tool_use"] if isinstance(usage.get("server_tool_use"), dict) else {}
    used = {name for name in hosted if count_of(hosted, name)} - {"web_search_requests", *_FREE_TOOLS}
    is_dearer = any(usage.get(name) not in (None, *plain) for name, plain in _AT_LIST_PRICE.items())
    return Surcharges(
        searches=count_of(hosted, "web_search_requests"),
        long_cache_writes=count_of(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
        has_others=bool(used) or is_dearer,
    )
