"""What a request's headers say of its conversation."""

from collections.abc import Mapping

# Open WebUI's, Codex's two, opencode's and Mastra's. A short value may be a count that many people share.
_CLIENTS_THREAD_HEADERS = ("X-OpenWebUI-Chat-Id", "thread-id", "session-id", "x-session-id", "x-thread-id")
_SHORTEST_CLIENTS_THREAD = 16


def thread_in(headers: Mapping[str, str]) -> str:
    if own := headers.get("x-gateway-thread"):
        return own
    for name in _CLIENTS_THREAD_HEADERS:
        if len(given := headers.get(name, "")) >= _SHORTEST_CLIENTS_THREAD:
            return given
    return ""
