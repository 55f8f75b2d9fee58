"""Whether a client's request is served at all: its key, its rate, and the room that we have."""

import math
import time

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.store import Store, StoreDown
from gateway.core.policy.settings import Limits
from gateway.server.shared.credentials import bearer, unauthorized
from gateway.server.shared.origins import check_local
from gateway.server.shared.service import ServedSnapshot, Traffic

_WINDOW = 60.0

ANONYMOUS = ClientKey.model_construct(name="", key="")


def client_key(http: web.BaseRequest, snapshot: ServedSnapshot) -> ClientKey:
    if not snapshot.settings.keys:
        check_local(http, snapshot.settings)
        return ANONYMOUS
    if (key := snapshot.clients.holder(bearer(http))) is None:
        raise unauthorized("Send one of the gateway's keys as the bearer token.")
    return key


def admin_key(http: web.BaseRequest, snapshot: ServedSnapshot) -> ClientKey:
    """The console and the commands use the client routes as a key with no limits."""
    return ClientKey.model_construct(name=snapshot.operator(http), key=snapshot.admin_key)


def check_room(traffic: Traffic, limits: Limits) -> None:
    if traffic.in_flight > limits.max_runs_in_flight:
        message = "The gateway is at its limit of runs in flight."
        raise GatewayError(503, message, code="overloaded", headers={"Retry-After": "1"})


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
