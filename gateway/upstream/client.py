"""One attempt at one upstream. Whatever goes wrong leaves here as a Fault that names the upstream."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, Self

from yarl import URL

from gateway.config.credentials import in_request_fields
from gateway.config.settings import Upstream
from gateway.core.errors import ClientGone
from gateway.core.events import Tell
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.model import Prompt, Recipient, RelayRequest, Reply
from gateway.core.redaction import Redactor
from gateway.http_client.channel import Channel, Response
from gateway.http_client.client import TooLarge, read_body
from gateway.upstream import faults
from gateway.upstream.chat.api import ChatApi
from gateway.upstream.chat.text_calls import OPEN
from gateway.upstream.deadlines import Deadlines
from gateway.upstream.idle_timeout import IdleTimeout
from gateway.upstream.model_api import BrokenReply, Decoder, ModelApi
from gateway.upstream.sse import EventParser

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_STREAM_BYTES = 128 * 1024 * 1024
_MODELS_TIMEOUT = 10.0
_RELAYED_HEADERS = ("Content-Type", "Content-Disposition", "X-Request-Id")

OnAttempt = Callable[[str, str, float], None]  # upstream, status, seconds


class Client:
    def __init__(self, name: str, settings: Upstream, redactor: Redactor, on_attempt: OnAttempt) -> None:
        self.name = name
        self.settings = settings
        self.redactor = redactor
        self.on_attempt = on_attempt
        authorization = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        self.channel = Channel(settings.base_url, authorization | settings.headers, ca_file=settings.ca_file)
        self._deadlines = Deadlines(settings.timeout)
        self._api: ModelApi = ChatApi(name, settings)
        self._url = functools.lru_cache(64)(self._url_of)
        self._hinted = settings.recover_text_calls

    async def close(self) -> None:
        await self.channel.close()

    async def ask(self, prompt: Prompt, tell: Tell | None) -> Reply:
        body, decoder = self._api.encode(prompt)
        with _Attempt(self, {"Content-Type": "application/json", **prompt.headers}) as attempt:
            with self._deadlines:
                response = await attempt.send("POST", self._url(self._api.path), dumps(body))
                kind = response.headers.get("Content-Type", "")
                # Goes by what came, since some servers ignore `stream`.
                is_whole = "event-stream" not in kind and (tell is None or "json" in kind)
                said = decoder.read_body(await _read_json(response)) if is_whole else ()
            if not is_whole:
                await self._read_stream(response, decoder, attempt, tell)
            reply, held_back = decoder.finish()
        if tell is not None:
            for delta in (*said, *held_back):
                await tell(delta)
        if not self._hinted:
            self._hint(reply.message)
        return reply

    async def relay(self, request: RelayRequest, recipient: Recipient) -> None:
        with _Attempt(self, request.headers) as attempt:
            with self._deadlines:
                response = await attempt.send("POST", self._url(request.path), request.data)
            with closing(IdleTimeout(response.content, self.settings.timeout)) as reader:
                piece = await reader.read(progressed=True)
                if not piece and "json" in response.headers.get("Content-Type", ""):
                    raise BrokenReply("its answer is empty")
                attempt.has_reached_client = True
                headers = response.headers
                await recipient.begin({name: headers[name] for name in _RELAYED_HEADERS if name in headers})
                while piece:
                    await recipient.write(piece)
                    piece = await reader.read(progressed=True)

    async def list_models(self, forwarded: Mapping[str, str]) -> list[Json]:
        with _Attempt(self, forwarded) as attempt:
            async with asyncio.timeout(_MODELS_TIMEOUT):
                body = await _read_json(await attempt.send("GET", self._url("models"), None))
            listed = body if isinstance(body, list) else body["data"]  # Together sends a bare list
            return [model for model in listed if isinstance(model["id"], str)]

    async def _read_stream(
        self, response: Response, decoder: Decoder, attempt: "_Attempt", tell: Tell | None
    ) -> None:
        parser, events, size, piece = EventParser(), [b""], 0, b"..."
        with closing(IdleTimeout(response.content, self.settings.timeout)) as reader:
            while piece:
                piece = await reader.read(progressed=bool(events))
                if (size := size + len(piece)) > MAX_STREAM_BYTES:
                    raise TooLarge(MAX_STREAM_BYTES)
                for data in (events := parser.feed(piece) if piece else parser.finish()):
                    for delta in decoder.read_event(data):
                        if tell is not None:
                            attempt.has_reached_client = True
                            try:
                                await tell(delta)
                            except ConnectionError:
                                raise ClientGone from None
                    if decoder.is_done:
                        return

    def _url_of(self, path: str) -> URL:
        base = URL(self.settings.base_url)
        return (base / path).with_query(base.query).update_query(self.settings.query)

    def _hint(self, message: Json) -> None:
        for text in message.values():
            if type(text) is str and OPEN in text and "tool_calls" not in message:
                self._hinted, remedy = True, "check its tool parser, or set recover_text_calls"
                log.warning("The upstream %s sent a tool call as text or as reasoning; %s", self.name, remedy)


class _Attempt:
    """Turns what fails within it into a Fault, frees the connection, and counts the attempt."""

    def __init__(self, client: Client, headers: Mapping[str, str]) -> None:
        self.has_reached_client = False  # after that, it can't be tried again
        self._client = client
        self._headers = headers
        self._began = time.perf_counter()
        self._response: Response | None = None

    def __enter__(self) -> Self:
        return self

    async def send(self, method: str, url: URL, data: bytes | None) -> Response:
        self._response = response = await self._client.channel.send(method, url, data, self._headers)
        if not 200 <= response.status < 300:
            raise await faults.from_refusal(self._client.name, response, self._redact)
        if "html" in response.headers.get("Content-Type", ""):
            raise BrokenReply("it answered with an HTML page; check its base_url")
        return response

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if (response := self._response) is not None:
            if error is None and not response.content.is_eof():
                # Releasing now would close the connection, so the end that follows `[DONE]` gets a moment.
                asyncio.get_running_loop().call_later(1, response.release)
            else:
                response.release()
        fault = (
            faults.from_failure(self._client.name, error, self._redact)
            if isinstance(error, faults.FAILURES)
            else error
        )
        status = "200" if fault is None else fault.label if isinstance(fault, faults.Fault) else "cancelled"
        self._client.on_attempt(self._client.name, status, time.perf_counter() - self._began)
        if isinstance(fault, faults.Fault) and self.has_reached_client:
            fault.again = fault.elsewhere = False
        if fault is not None and fault is not error:
            raise fault from None

    def _redact(self, text: str) -> str:
        """A client's forwarded key is not among the configured credentials, so it is added here."""
        forwarded = in_request_fields({"Authorization": self._headers.get("Authorization", "")})
        return Redactor(forwarded).error(self._client.redactor.error(text))


async def _read_json(response: Response) -> Any:
    data = await read_body(response.content, MAX_BODY_BYTES)
    if not data or (body := loads(data)) is None:
        raise BrokenReply("its answer is empty")
    return body
