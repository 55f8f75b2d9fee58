"""`tools/call`: a direct call, with its progress, its question to the user and its result in MCP's terms."""

from contextlib import closing

from aiohttp import web
from msgspec.structs import replace

from gateway.apis.frames import KEEP_ALIVE, frame
from gateway.apis.openai_errors import error_object
from gateway.core.calls import cancelling
from gateway.core.calls.direct import DirectRun
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.digests import digest
from gateway.core.errors import HUNG_UP, GatewayError, Outcome
from gateway.core.journal.call import Call
from gateway.core.jsontext import Json, to_text
from gateway.core.memory.fingerprints import caller_digest
from gateway.core.messages.events import CallUpdated, Event
from gateway.core.questions import questions
from gateway.core.request import Consent, RunRequest
from gateway.core.results.parts import Whole
from gateway.core.retries.opening import NO_SUCH_QUESTION
from gateway.server.mcp import messages
from gateway.server.mcp.content import content_of, text_block
from gateway.server.mcp.messages import Message, object_at
from gateway.server.shared.bodies import json_response
from gateway.server.shared.client_request import ClientRequest
from gateway.server.shared.own_tools import OwnTools
from gateway.server.shared.stream import EventStream

SESSION = "Mcp-Session-Id"
_QUESTION = "approval"  # its name among a result's `inputRequests`
_LEAST_STEP = 0.001  # of progress


async def call(client: ClientRequest, tools: OwnTools, message: Message) -> web.StreamResponse:
    """The answer is plain JSON, unless there is progress to tell or a long silence to break."""
    request = await _request(client, tools, message)
    with closing(EventStream(client, lambda: KEEP_ALIVE)) as stream:

        async def send(result: Json) -> web.StreamResponse:
            if not stream.begun:
                return await client.send(json_response(message.result(result)))
            await stream.end(frame(message.result(result)))
            return stream.response

        try:
            with await DirectRun.open(request, client.snapshot, client.journals, client.watcher) as run:
                client.joined(run)
                made = await run.answer(lambda _: 200, _Progress(message, stream).tell)
                if made.awaits("user"):
                    response = await send(_question(made))
                else:
                    response = await send(_result(await run.whole_result(made), run.earlier_call_note))
                run.delivered()
            return response
        except cancelling.Cancelled:
            client.error = GatewayError(HUNG_UP, "The client cancelled the request.")
            await stream.end(b"")
            return stream.response
        except GatewayError as error:  # such as a spent quota, which the client's model should hear of
            if error.code == NO_SUCH_QUESTION:
                raise message.error(messages.INVALID_PARAMS, error.message) from None
            client.failed(error)
            return await send({"content": [text_block(to_text(error_object(error)))], "isError": True})


async def cancel(client: ClientRequest, tools: OwnTools, message: Message) -> None:
    if cancel_id := _cancel_id(client, tools, message.params.get("requestId")):
        await cancelling.cancel(cancel_id, client.journals)


def input_schema(tool: CatalogTool) -> Json:
    """An MCP server's is as it listed it. Any other is mended as for a model, where it will end up."""
    schema: Json = tool.describe()["parameters"] if tool.server.kind == "mcp" else tool.for_model.parameters
    return schema


async def _request(client: ClientRequest, tools: OwnTools, message: Message) -> RunRequest:
    name, arguments = message.params.get("name"), message.params.get("arguments")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise message.error(messages.INVALID_PARAMS, "`name` must be a string, and `arguments` an object.")
    request = tools.request_to_call(name, to_text(arguments or {}))
    tool = client.snapshot.toolbox.catalog.select(request.scope).get(name)
    if message.is_stateless and tool and not tool.checked.flaw:
        await messages.check_mirrored_arguments(input_schema(tool), arguments or {}, client.http.headers)
    return replace(
        request,
        can_ask_user=_takes_questions(message),
        can_wait=True,
        follows_calls="progressToken" in message.meta,
        counts_last_hour=True,
        wants_fresh_reads=True,
        consent=_consent(message),
        cancel_id=_cancel_id(client, tools, message.id),
    )


def _cancel_id(client: ClientRequest, tools: OwnTools, request_id: object) -> str | None:
    """A client with no session cancels by hanging up."""
    session = client.http.headers.get(SESSION)
    return digest([caller_digest(tools.caller()), session, request_id]) if session else None


def _takes_questions(message: Message) -> bool:
    """An `elicitation` that names no mode means forms."""
    modes = object_at(message.meta, messages.META + "clientCapabilities").get("elicitation")
    return message.is_stateless and isinstance(modes, dict) and ("form" in modes or not modes)


def _consent(message: Message) -> Consent | None:
    if not message.is_stateless or (state := message.params.get("requestState")) is None:
        return None
    reply = object_at(object_at(message.params, "inputResponses"), _QUESTION)
    return Consent(str(state), reply["action"] == "accept" if "action" in reply else None)


def _question(made: Call) -> Json:
    assert made.approval is not None
    no_fields = {"type": "object", "properties": {}}
    form = {"mode": "form", "message": questions.word_plainly(made), "requestedSchema": no_fields}
    return {
        "resultType": "input_required",
        "inputRequests": {_QUESTION: {"method": "elicitation/create", "params": form}},
        "requestState": made.approval.id,
    }


def _result(whole: Whole, note: str | None) -> Json:
    content = content_of(whole) + ([text_block(note)] if note else [])
    return {"content": content, "isError": whole.result.outcome != Outcome.OK}


class _Progress:
    """Tells of a tool's own progress, and of a wait for an operator. MCP wants the number to rise."""

    def __init__(self, message: Message, stream: EventStream) -> None:
        self._token = message.meta.get("progressToken")
        self._stream = stream
        self._last = -1.0

    async def tell(self, event: Event) -> None:
        assert isinstance(event, CallUpdated)
        if event.call.get("waiting_for") == "operator":
            await self._send({"message": "Waiting for an operator's approval."})
        elif "progress" in event.call:
            await self._send(event.call["progress"])

    async def _send(self, report: Json) -> None:
        done, total, text = (report.get(name) for name in ("progress", "total", "message"))
        self._last = max(done if isinstance(done, int | float) else 0, self._last + _LEAST_STEP)
        params = {"progressToken": self._token, "progress": self._last}
        if isinstance(total, int | float):
            params["total"] = total
        if isinstance(text, str):
            params["message"] = text
        await self._stream.write(
            frame({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        )
