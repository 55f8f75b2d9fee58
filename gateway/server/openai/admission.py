"""Whether a client's request is served at all: its key, its rate, and the room that we have."""

import math
import time

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.core.errors import GatewayError
from gateway.core.journal.store import StoreDown
from gateway.server.shared.credentials import bearer, unauthorized
from gateway.server.shared.origins import check_local
from gateway.server.shared.service import Service

_WINDOW = 60.0

ANONYMOUS = ClientKey.model_construct(name="", key="")


class Admission:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._counted_here: dict[str, tuple[int, float]] = {}

    def client(self, http: web.BaseRequest) -> ClientKey:
        if not self._service.settings.keys:
            check_local(http, self._service.settings)
            return ANONYMOUS
        if (key := self._service.clients.holder(bearer(http))) is None:
            raise unauthorized("Send one of the gateway's keys as the bearer token.")
        return key

    def admin(self, http: web.BaseRequest) -> ClientKey:
        """The console and the commands use the client routes as a key with no limits."""
        return ClientKey.model_construct(name=self._service.operator(http), key=self._service.admin_key)

    def check_room(self) -> None:
        if self._service.in_flight > self._service.snapshot.limits.max_runs_in_flight:
            raise GatewayError(
                503,
                "The gateway is at its limit of runs in flight.",
                code="overloaded",
                headers={"Retry-After": "1"},
            )

    async def check_rate(self, name: str, limit: int) -> None:
        try:
            count, left = await self._service.snapshot.process.store.count(f"rate:{name}", _WINDOW)
        except StoreDown:
            count, left = self._count_here(name)
        if count > limit:
            message = f"This key may make {limit} requests a minute."
            raise GatewayError(
                429,
                message,
                code="rate_limit_exceeded",
                headers={"Retry-After": str(max(1, math.ceil(left)))},
            )

    def _count_here(self, name: str) -> tuple[int, float]:
        now = time.monotonic()
        count, ends = self._counted_here.get(name, (0, now))
        count, ends = self._counted_here[name] = (count + 1, ends) if ends > now else (1, now + _WINDOW)
        return count, ends - now
