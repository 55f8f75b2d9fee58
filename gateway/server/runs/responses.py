"""`POST /v1/responses`, and `GET` and `DELETE /v1/responses/{id}`."""

from aiohttp import web
from msgspec.structs import replace

from gateway.apis.checks import check_count
from gateway.apis.responses import request as decode
from gateway.apis.responses.answer import ResponseEncoder
from gateway.apis.responses.history import to_messages
from gateway.core.errors import GatewayError, bad_request
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json
from gateway.core.messages.events import Answered
from gateway.core.messages.message import ASSISTANT, Message
from gateway.core.messages.request import MANY_MESSAGES
from gateway.core.questions import questions
from gateway.core.tasks import off_the_loop
from gateway.server.runs.delivery import Delivery
from gateway.server.runs.run_request import run_request
from gateway.server.runs.stored_histories import StoredHistory
from gateway.server.runs.stored_responses import ResponseStore
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest


async def create(client: ClientRequest) -> web.StreamResponse:
    body = await client.json()
    decode.check(body)
    check_count(items := decode.input_items(body), "input", client.http.content.total_bytes)
    caller = client.caller(body, body["model"] if client.agent(body["model"]) else "")
    responses, previous = _response_store(client), body.get("previous_response_id")
    earlier, pinned = await responses.history(previous, caller) if previous else ([], {})
    history = earlier + await _as_messages(await responses.resolve(items, caller))
    if earlier and len(history) == len(earlier) and questions.id_in(earlier[-1]):
        raise bad_request(
            "input", "must hold the user's reply, since the previous response asks for approval"
        )
    instructions = decode.instructions_of(body)
    request = run_request(client, decode.read_request(body, instructions + history))
    request = replace(request, pinned={index + len(instructions): run for index, run in pinned.items()})

    async def keep(response: Json, answer: Answered) -> None:
        if response["store"]:
            messages = history + to_messages(response["output"])
            runs = pinned | {index - len(instructions): run for index, run in answer.earlier}
            if messages[len(history) :] and messages[-1].role == ASSISTANT:
                runs[len(messages) - 1] = client.run_id
            try:
                await responses.put(response, client.run_id, caller, StoredHistory(messages, runs))
            except StoreDown:
                response["store"] = False

    return await Delivery(client, request, ResponseEncoder(request.ask, client.run_id, keep)).deliver()


async def refuse_websocket(client: ClientRequest) -> web.Response:
    """Codex takes a 426 as its cue to go on over HTTP."""
    if client.http.headers.get("Upgrade", "").lower() == "websocket":
        raise GatewayError(
            426, "WebSockets are not served here; POST to this path.", code="websocket_not_served"
        )
    raise GatewayError(405, "GET /v1/responses is not served here.", headers={"Allow": "POST"})


async def retrieve(client: ClientRequest) -> web.Response:
    return json_response((await _response_store(client).get(client.http.match_info["id"]))["response"])


async def delete(client: ClientRequest) -> web.Response:
    await _response_store(client).delete(response_id := client.http.match_info["id"])
    return json_response({"id": response_id, "object": "response", "deleted": True})


async def _as_messages(items: list[Json]) -> list[Message]:
    return (
        await off_the_loop(lambda: to_messages(items)) if len(items) > MANY_MESSAGES else to_messages(items)
    )


def _response_store(client: ClientRequest) -> ResponseStore:
    return ResponseStore(client.journals, client.caller({}))
