"""`GET /sign-in/{link}` leads to the provider, which sends the browser to `/oauth/{issuer}/callback`."""

import re
import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.sign_in.sign_ins import SignIns
from gateway.server.shared.service import Handler, Service
from gateway.server.sign_in import pages

_COOKIE = "gateway_sign_in"
_COOKIE_LASTS = 1800


def routes(service: Service) -> list[web.RouteDef]:
    def as_a_page(step: Callable[[web.Request, SignIns], Awaitable[web.Response]]) -> Handler:
        async def handle(http: web.Request) -> web.Response:
            with service.snapshot() as snapshot:
                try:
                    if snapshot.sign_ins is None:
                        raise GatewayError(404, "No tool server here has a sign-in.")
                    # A link checker's HEAD must not use it up.
                    return pages.blank() if http.method == "HEAD" else await step(http, snapshot.sign_ins)
                except GatewayError as error:
                    return pages.failure(error)

        return handle

    return [
        web.get("/sign-in/{link}", as_a_page(_follow)),
        web.get("/oauth/{issuer}/callback", as_a_page(_come_back)),
    ]


async def _follow(http: web.Request, sign_ins: SignIns) -> web.Response:
    browser = http.cookies.get(_COOKIE, "")
    browser = browser if re.fullmatch("[0-9a-f]{32}", browser) else secrets.token_hex(16)
    response = pages.redirect(await sign_ins.follow(http.match_info["link"], browser))
    is_secure = sign_ins.public_url.startswith("https")
    response.set_cookie(
        _COOKIE, browser, max_age=_COOKIE_LASTS, httponly=True, samesite="Lax", secure=is_secure
    )
    return response


async def _come_back(http: web.Request, sign_ins: SignIns) -> web.Response:
    state, browser = http.query.get("state", ""), http.cookies.get(_COOKIE, "")
    return pages.finished(await sign_ins.finish(sign_ins.public_url + http.raw_path, state, browser))
