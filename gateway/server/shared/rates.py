"""A key's `requests_per_minute`."""

import math
import time

from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.store import Store, StoreDown

_WINDOW = 60.0


class RateLimiter:
    """Counts in the store, and in this process while the store is down."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counted_here: dict[str, tuple[int, float]] = {}

    async def check(self, name: str, limit: int) -> None:
        try:
            count, left = await self._store.count(marks.rate_key(name), _WINDOW)
        except StoreDown:
            count, left = self._count_here(name)
        if count > limit:
            message, wait = f"This key may make {limit} requests a minute.", max(1, math.ceil(left))
            raise GatewayError(429, message, code="rate_limit_exceeded", headers={"Retry-After": str(wait)})

    def _count_here(self, name: str) -> tuple[int, float]:
        now = time.monotonic()
        count, ends = self._counted_here.get(name, (0, now))
        count, ends = self._counted_here[name] = (count + 1, ends) if ends > now else (1, now + _WINDOW)
        return count, ends - now
