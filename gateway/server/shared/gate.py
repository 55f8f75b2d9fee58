"""What every request passes first, and where errors that no route has rendered end up.

Routes call this themselves: aiohttp's middleware would add two coroutines to every token of a stream.
"""

from collections.abc import Iterable

from aiohttp import web

from gateway.core.errors import GatewayError, ShuttingDown, excerpt
from gateway.server.shared import origins
from gateway.server.shared.bodies import as_gateway_error, error_response
from gateway.server.shared.service import Handler, Service


def check(request: web.Request, service: Service) -> None:
    if "Via" in request.headers and service.via in ",".join(request.headers.getall("Via")):
        message = "The gateway is pointed at itself; check the upstream's base_url and OPENAI_BASE_URL."
        raise GatewayError(508, message, code="loop_detected")
    if service.journals.is_shutting_down:
        raise ShuttingDown


def guarded(
    service: Service, routes: Iterable[web.RouteDef], *, waits_for_a_reload: bool = True
) -> list[web.RouteDef]:
    def guard(handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                check(request, service)
                if waits_for_a_reload and service.signals.has_news():
                    await service.signals.catch_up()
                return await handler(request)
            except Exception as error:
                return error_response(as_gateway_error(error))

        return handle

    return [web.route(route.method, route.path, guard(route.handler)) for route in routes]


def make_app(service: Service, routes: Iterable[web.RouteDef]) -> web.Application:
    async def unrouted(request: web.Request) -> web.StreamResponse:
        if request.method == "OPTIONS" and "Origin" in request.headers:
            return origins.preflight(request, service.snapshot().settings)
        allowed = {method for resource in served for method in (await resource.resolve(request))[1]}
        message = f"{request.method} {excerpt(request.path)} is not served here."
        raise (
            GatewayError(405, message, headers={"Allow": ", ".join(sorted(allowed))})
            if allowed
            else GatewayError(404, message)
        )

    async def admit_browsers(request: web.Request, response: web.StreamResponse) -> None:
        if "Origin" in request.headers:
            origins.admit(request.headers["Origin"], response, service.snapshot().settings)

    app = web.Application()
    app.on_response_prepare.append(admit_browsers)
    app.add_routes(routes)
    served = list(app.router.resources())
    app.add_routes(guarded(service, [web.route("*", r"/{path:[\s\S]*}", unrouted)]))
    return app
