"""What the person who signs in is shown."""

import base64
import hashlib
from html import escape

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.sign_in.sign_ins import Finished

_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:1.05rem/1.55 system-ui,sans-serif;max-width:34rem;margin:12vh auto;padding:0 1rem;"
    "overflow-wrap:anywhere}"
    "#code{display:block;font-size:1.9rem;text-align:center;padding:1rem;border:1px solid;"
    "border-radius:.5rem;user-select:all}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def blank() -> web.Response:
    return web.Response(headers=_HEADERS)


def redirect(url: str) -> web.Response:
    return web.Response(status=302, headers=_HEADERS | {"Location": url})


def failure(error: GatewayError) -> web.Response:
    return _page("The sign-in did not work", f"<p>{escape(error.message)}</p>", error.status)


def finished(sign_in: Finished) -> web.Response:
    server = f"<b>{escape(sign_in.server)}</b>"
    if sign_in.person is None or sign_in.code is None:
        return _page("Signed in", f"<p>The gateway is signed in to {server}. You can close this page.</p>")
    key_name, user = map(escape, sign_in.person)
    return _page(
        "One more step",
        f"<p>This lets the user <b>{user}</b> of <b>{key_name}</b> act as you in {server}. "
        "If that is you, send this code as your next chat message, within 10 minutes:</p>"
        f'<code id="code">{sign_in.code}</code>'
        "<p><b>Never pass this code on.</b> If someone else sent you the link, or asks for the code, "
        "close this page: with the code they would have your account.</p>",
    )


def _page(title: str, body: str, status: int = 200) -> web.Response:
    html = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><main><h1>{title}</h1>{body}</main></html>"
    )
    return web.Response(
        body=html.encode(errors="replace"),
        status=status,
        content_type="text/html",
        charset="utf-8",
        headers=_HEADERS,
    )
