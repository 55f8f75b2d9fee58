"""`POST /v1/responses`, and `GET` and `DELETE /v1/responses/{id}`."""

from aiohttp import web

from gateway.core.conversation import questions
from gateway.core.errors import bad_request
from gateway.core.events import Answered
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json
from gateway.server.openai.checks import check_chat
from gateway.server.openai.client_request import ClientRequest
from gateway.server.openai.delivery import deliver
from gateway.server.openai.responses import decode
from gateway.server.openai.responses.encode import ResponseEncoder
from gateway.server.openai.responses.items import to_messages
from gateway.server.openai.responses.stored import ResponseStore
from gateway.server.shared.bodies import json_response


async def create(client: ClientRequest) -> web.StreamResponse:
    body = await client.json()
    decode.check(body)
    caller = client.caller(body, body["model"] if client.agent(body["model"]) else "")
    responses, options = _response_store(client), decode.options(body)
    previous = body.get("previous_response_id")
    earlier, pinned = await responses.history(previous, caller) if previous else ([], {})
    history = earlier + to_messages(await responses.resolve(decode.input_items(body), caller))
    if earlier and len(history) == len(earlier) and questions.id_in(earlier[-1]):
        raise bad_request(
            "input", "must hold the user's reply, since the previous response asks for approval"
        )
    instructions = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    check_chat(chat := options | {"messages": instructions + history})
    shifted = {index + len(instructions): run for index, run in pinned.items()}
    also = ({name: value for name, value in body.items() if name != "input" and name not in options},)
    request = client.run_request(chat)._replace(pinned=shifted, also=also)

    async def keep(response: Json, answer: Answered) -> None:
        if response["store"]:
            messages = history + to_messages(response["output"])
            runs = pinned | {index - len(instructions): run for index, run in answer.earlier}
            try:
                await responses.put(response, caller, messages, runs | {len(history): client.run_id})
            except StoreDown:
                response["store"] = False

    return await deliver(client, request, ResponseEncoder(client, request, body, keep))


async def retrieve(client: ClientRequest) -> web.Response:
    return json_response((await _response_store(client).get(client.http.match_info["id"]))["response"])


async def delete(client: ClientRequest) -> web.Response:
    await _response_store(client).delete(response_id := client.http.match_info["id"])
    return json_response({"id": response_id, "object": "response", "deleted": True})


def _response_store(client: ClientRequest) -> ResponseStore:
    return ResponseStore(client.journals, client.caller({}))
