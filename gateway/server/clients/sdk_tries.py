"""What OpenAI's and Anthropic's SDKs say of their own retries."""

import hashlib
from collections.abc import Mapping

_COUNT = "x-stainless-retry-count"


class SdkTry:
    """One of an SDK's tries at a request. Every try has the same body, byte for byte."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        given = headers.get(_COUNT, "")
        # How many tries came before this one. None if the client doesn't say.
        self.count = int(given) if given.isdecimal() and len(given) < 10 else None
        self._body: bytes | None = None

    @property
    def has_body(self) -> bool:
        return self._body is not None

    def note_body(self, body: bytes) -> None:
        if self.count is not None:
            self._body = body

    def body_digest(self) -> str:
        return hashlib.sha256(self._body or b"").hexdigest()

    def will_be_retried(self, status: int) -> bool:
        """Whether this is a first try, which the SDK repeats after an answer with this status."""
        return self.count == 0 and (status in (408, 409, 429) or status >= 500)
