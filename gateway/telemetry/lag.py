"""How long the event loop keeps work waiting. One process serves everyone, so each request feels this."""

import asyncio
import time
from collections.abc import Callable

_EVERY = 0.2


async def measure_lag(observe: Callable[[float], None]) -> None:
    """For good: sleep, and observe by how many seconds we woke late."""
    while True:
        due = time.monotonic() + _EVERY
        await asyncio.sleep(_EVERY)
        observe(max(time.monotonic() - due, 0))
