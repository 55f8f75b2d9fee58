"""What a request's headers say of its conversation."""

from collections.abc import Mapping

_CLIENTS_THREAD_HEADERS = (
    "X-OpenWebUI-Chat-Id",
    "X-Claude-Code-Session-Id",
    "thread-id",  # these two are Codex's
    "session-id",
    "session_id",  # pi's
    "x-session-id",  # opencode's
    "x-thread-id",  # Mastra's
)
_SHORTEST_CLIENTS_THREAD = 16  # a short value may be a count that many people share


def thread_in(headers: Mapping[str, str]) -> str:
    if own := headers.get("x-gateway-thread"):
        return own
    for name in _CLIENTS_THREAD_HEADERS:
        if len(given := headers.get(name, "")) >= _SHORTEST_CLIENTS_THREAD:
            return given
    return ""
