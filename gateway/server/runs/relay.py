"""Routes that hold no state and call no tools: passed to the model's upstream as they are."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from gateway.apis.checks import optional
from gateway.core.errors import ClientGone, GatewayError
from gateway.core.journal.store import Change, Count
from gateway.core.model import RelayRequest, Spending
from gateway.core.usage.quotas import Meter
from gateway.server.shared.bodies import json_object
from gateway.server.shared.client_request import RUN_ID, ClientRequest

_MODEL_FIELD = re.compile(
    rb'\r\n(?i:content-disposition): *form-data; *name="?model"?\r\n'
    rb"(?:[^\r]{1,200}\r\n){0,4}\r\n([^\r]{1,500})"
)


async def relay(client: ClientRequest) -> web.StreamResponse:
    http = client.http
    if client.key.agents is not None:
        raise GatewayError(403, "This key reaches only its agents.", code="model_not_allowed")
    data = await client.body()
    kind, model = "application/json", None
    if http.content_type != "multipart/form-data":
        model = optional(json_object(data).get("model"), "model", str)
    else:
        kind = http.headers["Content-Type"]
        model = found[1].decode(errors="replace") if (found := _MODEL_FIELD.search(data)) else None
    client.identified(caller := client.caller({}), model or "")
    path, meter, charges = http.path.removeprefix("/v1/"), Meter(client.key.quotas, caller), list[Count]()
    if meter.counts_dollars and (
        not model or kind != "application/json" or path.startswith(("audio/", "images/"))
    ):
        message = "This key has a quota in dollars, and the price of this request can't be known."
        raise GatewayError(403, message, code="price_unknown")
    await meter.admit(client.journals, client.snapshot.model, model or "")

    def charge(spending: Spending) -> None:
        client.watcher.spent(spending)
        charges.extend(meter.charges(spending))

    request = RelayRequest(path, model, data, client.forwarded_headers() | {"Content-Type": kind}, charge)
    response = web.StreamResponse(headers={RUN_ID: client.run_id})
    try:
        await client.snapshot.model.relay(request, _Recipient(http, response))
    except GatewayError as error:
        if not response.prepared or http.transport is None:
            raise
        client.error = error
        http.transport.close()  # with no last chunk, the client can tell that the body is not whole
    finally:
        if charges:
            await asyncio.shield(client.journals.write_when_possible(Change(counts=charges)))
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
