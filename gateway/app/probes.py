"""`/healthz`, `/readyz` and `/metrics`. They need no key, and are not counted as requests."""

import contextlib

from aiohttp import web

from gateway.core.calls import operators
from gateway.core.journal.store import StoreDown
from gateway.server.shared.bodies import json_response
from gateway.server.shared.origins import check_local
from gateway.server.shared.service import Service
from gateway.telemetry.metrics import CONTENT_TYPE, Metrics


def routes(service: Service, metrics: Metrics) -> list[web.RouteDef]:
    lease = service.journals.lease

    async def alive(_: web.Request) -> web.Response:
        return json_response({"status": "ok"})

    async def ready(http: web.Request) -> web.Response:
        await lease.renew()
        return json_response({"status": "the store is down"}, 503) if lease.trouble else await alive(http)

    async def scrape(http: web.Request) -> web.Response:
        snapshot, waiting = service.snapshot(), 0
        if not snapshot.settings.needs_key:
            check_local(http, snapshot.settings)
        with contextlib.suppress(StoreDown):
            waiting = len(await operators.all_waiting(service.journals.store))
        logins = await snapshot.sign_ins.logins_needed() if snapshot.sign_ins else {}
        body = metrics.render(snapshot.toolbox.servers, logins, waiting, store_up=lease.trouble is None)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", scrape)]
