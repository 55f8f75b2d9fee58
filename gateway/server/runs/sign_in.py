"""`POST /v1/sign-in`: a user claims their sign-in to a tool server, outside a chat."""

from aiohttp import web

from gateway.apis.checks import require
from gateway.core.errors import GatewayError
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest


async def claim(client: ClientRequest) -> web.Response:
    code = require((await client.json()).get("code"), "code", str)
    if (sign_ins := client.snapshot.sign_ins) is None:
        raise GatewayError(404, "No tool server has `oauth`.")
    client.watcher.identified(caller := client.caller({}), "")
    return json_response({"server": await sign_ins.claim(caller, code), "signed_in": True})
