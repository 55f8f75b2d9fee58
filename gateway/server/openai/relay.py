"""Routes that hold no state and call no tools: passed to the model's upstream as they are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from gateway.core.errors import ClientGone, GatewayError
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
        await client.snapshot.model.relay(request, _Recipient(http, response))
    except GatewayError as error:
        if not response.prepared or http.transport is None:
            raise
        client.error = error
        http.transport.close()  # with no last chunk, the client can tell that the body is not whole
    return response


@dataclass(frozen=True)
class _Recipient:
    http: web.Request
    response: web.StreamResponse

    async def begin(self, headers: Mapping[str, str]) -> None:
        self.response.headers.update(headers)
        await self.write(b"")

    async def write(self, piece: bytes) -> None:
        try:
            await self.response.prepare(self.http)
            await self.response.write(piece)
        except ConnectionError:
            raise ClientGone from None
