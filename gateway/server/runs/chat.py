"""`POST /v1/chat/completions`."""

from aiohttp import web

from gateway.apis.chat.answer import ChatEncoder
from gateway.apis.chat.request import read_request
from gateway.server.clients.open_webui import StatusLine
from gateway.server.runs.delivery import Delivery
from gateway.server.runs.run_request import run_request
from gateway.server.shared.client_request import ClientRequest


async def create_completion(client: ClientRequest) -> web.StreamResponse:
    body = await client.json()
    request = run_request(client, read_request(body, client.http.content.total_bytes))
    status_line = StatusLine() if client.key.client == "open-webui" else None
    return await Delivery(client, request, ChatEncoder(request.ask, client.run_id), status_line).deliver()
