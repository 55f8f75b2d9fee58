"""Counting what a key does in a minute: its requests, and its refusals that the audit trail takes."""

import math
import time

from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.store import Store, StoreDown

_WINDOW = 60.0
_REFUSALS_RECORDED = 10


class RateLimiter:
    """Counts in the store, and in this process while the store is down."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counted_here: dict[str, tuple[int, float]] = {}

    async def check(self, key_id: str, limit: int) -> None:
        """Count a request against its key's `requests_per_minute`, or raise a 429."""
        count, left = await self._count(marks.rate_key(key_id))
        if count > limit:
            message, wait = f"This key may make {limit} requests a minute.", max(1, math.ceil(left))
            raise GatewayError(429, message, code="rate_limit_exceeded", headers={"Retry-After": str(wait)})

    async def may_record_a_refusal(self, key_id: str) -> bool:
        """A flood of refusals is stopped by this process's own count, and so costs the store nothing."""
        counter = marks.refusals_key(key_id)
        if self._count_here(f"here {counter}")[0] > _REFUSALS_RECORDED:
            return False
        return (await self._count(counter))[0] <= _REFUSALS_RECORDED

    async def _count(self, counter: str) -> tuple[int, float]:
        try:
            return await self._store.count(counter, _WINDOW)
        except StoreDown:
            return self._count_here(counter)

    def _count_here(self, counter: str) -> tuple[int, float]:
        now = time.monotonic()
        count, ends = self._counted_here.get(counter, (0, now))
        count, ends = self._counted_here[counter] = (count + 1, ends) if ends > now else (1, now + _WINDOW)
        return count, ends - now
