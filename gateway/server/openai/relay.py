"""Routes that hold no state and call no tools: passed to the model's upstream as they are."""

import re
from contextlib import aclosing

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.model import RelayRequest
from gateway.server.openai.client_request import RUN_ID, ClientRequest
from gateway.server.shared.bodies import json_object, read_bytes
from gateway.server.shared.checks import optional

_MODEL_FIELD = re.compile(
    rb'\r\n(?i:content-disposition): *form-data; *name="?model"?\r\n'
    rb"(?:[^\r]{1,200}\r\n){0,4}\r\n([^\r]{1,500})"
)


async def relay(client: ClientRequest) -> web.StreamResponse:
    http = client.http
    if client.key.agents is not None:
        raise GatewayError(403, "This key reaches only its agents.", code="model_not_allowed")
    data = await read_bytes(http, client.snapshot.limits.max_request_bytes)
    kind, model = "application/json", None
    if http.content_type != "multipart/form-data":
        model = optional(json_object(data).get("model"), "model", str)
    else:
        kind = http.headers["Content-Type"]
        model = found[1].decode(errors="replace") if (found := _MODEL_FIELD.search(data)) else None
    client.watcher.identified(client.caller({}), model or "")
    request = RelayRequest(
        http.path.removeprefix("/v1/"), model, data, client.forwarded_headers() | {"Content-Type": kind}
    )
    response = web.StreamResponse(headers={RUN_ID: client.run_id})
    try:
        async with aclosing(client.snapshot.model.relay(request)) as pieces:
            async for piece in pieces:
                if isinstance(piece, bytes):
                    await response.write(piece)
                else:
                    response.headers.update(piece)
                    await response.prepare(http)
    except GatewayError as error:
        if not response.prepared or http.transport is None:
            raise
        client.error = error
        http.transport.close()  # with no last chunk, the client can tell that the body is not whole
    return response
