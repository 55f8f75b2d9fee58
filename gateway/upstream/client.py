"""One upstream: asking it for a round in its API, relaying to it, and listing its models."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from gateway.apis.chat.text_calls import OPEN
from gateway.apis.faults import Fault
from gateway.apis.model_api import Decoder, Encoded, ModelApi
from gateway.apis.reading import BrokenReply, expect, field_of, objects_of, parse
from gateway.config.settings import Upstream
from gateway.core.errors import ClientGone
from gateway.core.jsontext import Json, dumps
from gateway.core.messages.events import Tell
from gateway.core.messages.message import Message, Reasoning, Text
from gateway.core.model import Prompt, Recipient, RelayRequest, Reply, Spending, Surcharges, UpstreamHealth
from gateway.core.redaction import Redactor
from gateway.http_client.channel import Response
from gateway.http_client.client import TooLarge, read_body
from gateway.upstream import tokens
from gateway.upstream.apis import APIS
from gateway.upstream.attempt import Link, OnAttempt, UpstreamAttempt
from gateway.upstream.idle_timeout import IdleTimeout
from gateway.upstream.prices import Prices, Tokens
from gateway.upstream.sse import EventParser

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_STREAM_BYTES = 128 * 1024 * 1024
_EVENTS_A_TURN = 200  # one read of a stream that came in a burst can hold thousands
_MODELS_TIMEOUT = 10.0
_MAX_PAGES_OF_MODELS = 100
_MAX_LEARNED = 1000
_AT_LIST_PRICE = (None, "auto", "default", "standard", "standard_only", "on_demand", "flex")  # service tiers
_NO_SURCHARGES = Surcharges()
_USAGE_IS_WITHIN = 4096  # bytes of either end of a relayed answer
_RELAYED_HEADERS = ("Content-Type", "Content-Disposition", "X-Request-Id")


class Client:
    def __init__(self, name: str, settings: Upstream, redactor: Redactor, on_attempt: OnAttempt) -> None:
        self.name = name
        self.settings = settings
        self._api = APIS[settings.api](name, settings)
        self._link = Link(self._api, redactor, on_attempt)
        self._learned: dict[str, ModelApi] = {}  # for each model whose refusal has shown a better way to ask

        self._hinted = settings.recover_text_calls
        self.prices = Prices(settings)

    @property
    def health(self) -> UpstreamHealth:
        return self._link.health

    async def close(self) -> None:
        await self._link.channel.close()

    async def ask(self, prompt: Prompt, tell: Tell | None) -> Reply:
        model = prompt.model
        if self.prices.may_know:
            await self.prices.load()
        api = first = self._learned.get(model, self._api)
        while True:
            try:
                reply = await self._ask_once(api.encode(prompt), prompt, tell)
                break
            except Fault as fault:
                is_refusal = fault.label in ("400", "404") and fault.can_be_reworded
                if not is_refusal or (other := api.after_refusal(prompt, fault.message)) is None:
                    raise
                api = other
        if api is not first and api.is_lasting and len(self._learned) < _MAX_LEARNED:
            self._learned[model] = api
        if not self._hinted:
            self._hint(reply.message)
        return reply

    async def _ask_once(self, request: Encoded, prompt: Prompt, tell: Tell | None) -> Reply:
        decoder, data = request.decoder, dumps(request.body)
        attempt = UpstreamAttempt(
            self._link, {"Content-Type": "application/json", **prompt.headers, **request.headers}
        )
        try:
            with attempt:
                async with asyncio.timeout(self.settings.timeout):
                    response = await attempt.send("POST", request.path, data)
                    kind = response.headers.get("Content-Type", "")
                    # Goes by what came, since some servers ignore `stream`.
                    is_whole = "event-stream" not in kind and (tell is None or "json" in kind)
                    said = (
                        decoder.read_body(expect(await _read_json(response), dict, "the body"))
                        if is_whole
                        else ()
                    )
                if prompt.on_headers is not None:
                    dropped = {"x-gateway-dropped": _listed(request.dropped)} if request.dropped else {}
                    prompt.on_headers(self._api.headers_for_client(response.headers) | dropped)
                if not is_whole:
                    await self._read_stream(response, decoder, attempt, tell)
                reply, held_back = decoder.finish()
        except BaseException as error:
            if prompt.on_spent and attempt.may_be_billed(error):
                prompt.on_spent(
                    self._spending(prompt.model, tokens.estimated(data, attempt.answer_bytes, attempt.events))
                )
            raise
        used = tokens.reported(reply.usage) or tokens.estimated(data, _size_of(reply.message))
        surcharges = reply.surcharges
        if (reply.envelope.service_tier or request.body.get("service_tier")) not in _AT_LIST_PRICE:
            surcharges = replace(surcharges, has_others=True)
        spending = self._spending(prompt.model, used, surcharges)
        reply.cost = spending.cost
        if prompt.on_spent:
            prompt.on_spent(spending)
        if tell is not None:
            for delta in (*said, *held_back):
                await tell(delta)
        return reply

    async def count_tokens(self, prompt: Prompt) -> int:
        api = self._learned.get(prompt.model, self._api)
        request = api.encode(prompt)
        if (counting := api.counting(request)) is not None:
            headers = {"Content-Type": "application/json", **prompt.headers, **counting.headers}
            try:
                with UpstreamAttempt(self._link, headers) as attempt:
                    async with asyncio.timeout(self.settings.timeout):
                        answer = await _read_json(
                            await attempt.send("POST", counting.path, dumps(counting.body))
                        )
                    return field_of(expect(answer, dict, "the body"), "input_tokens", int)
            except Fault as fault:
                has_no_such_route = fault.label in ("404", "405", "501")
                if not has_no_such_route and api.after_refusal(prompt, fault.message) is None:
                    raise
        return tokens.estimated(dumps(request.body)).prompt

    async def relay(self, request: RelayRequest, recipient: Recipient) -> None:
        await self.prices.load()
        attempt, start, end = UpstreamAttempt(self._link, request.headers), b"", b""

        def charge() -> None:
            used = tokens.reported_in(end) or tokens.reported_in(start) or _estimate(request, attempt)
            request.on_spent(self._spending(request.model or "", used))

        try:
            with attempt:
                async with asyncio.timeout(self.settings.timeout):
                    response = await attempt.send("POST", request.path, request.data)
                with closing(IdleTimeout(response.content, self.settings.timeout)) as reader:
                    piece = await reader.read(progressed=True)
                    if not piece and "json" in response.headers.get("Content-Type", ""):
                        raise BrokenReply("its answer is empty")
                    attempt.has_reached_client, start = True, piece[:_USAGE_IS_WITHIN]
                    headers = response.headers
                    await recipient.begin(
                        {name: headers[name] for name in _RELAYED_HEADERS if name in headers}
                    )
                    while piece:
                        attempt.answer_bytes += len(piece)
                        attempt.events += piece.count(b"data:")
                        end = (end + piece[-_USAGE_IS_WITHIN:])[-_USAGE_IS_WITHIN:]
                        await recipient.write(piece)
                        piece = await reader.read(progressed=True)
        except BaseException as error:
            if attempt.may_be_billed(error):
                charge()
            raise
        charge()

    async def list_models(self, forwarded: Mapping[str, str]) -> list[Json]:
        models: dict[str, Json] = {}
        query = None
        for _ in range(_MAX_PAGES_OF_MODELS):
            with UpstreamAttempt(self._link, forwarded) as attempt:
                async with asyncio.timeout(_MODELS_TIMEOUT):
                    body = await _read_json(await attempt.send("GET", "models", None, query))
                page = body if isinstance(body, dict) else {"data": body}  # Together's list is bare
                listed = {
                    one["id"]: one for one in objects_of(page, "data") if isinstance(one.get("id"), str)
                }
            is_last = not page.get("has_more") or listed.keys() <= models.keys()
            models |= listed
            if is_last:
                break
            query = {self._api.next_page_param: list(listed)[-1]}
        return self._api.models_for_client(list(models.values()))

    async def _read_stream(
        self, response: Response, decoder: Decoder, attempt: UpstreamAttempt, tell: Tell | None
    ) -> None:
        parser, events, piece = EventParser(), [b""], b"..."
        with closing(IdleTimeout(response.content, self.settings.timeout)) as reader:
            while piece:
                piece = await reader.read(progressed=bool(events))
                events = parser.feed(piece) if piece else parser.finish()
                attempt.answer_bytes += len(piece)
                attempt.events += len(events)
                if attempt.answer_bytes > MAX_STREAM_BYTES:
                    raise TooLarge(MAX_STREAM_BYTES)
                for number, data in enumerate(events, 1):
                    if number % _EVENTS_A_TURN == 0:
                        await asyncio.sleep(0)  # others get their turn
                    for delta in decoder.read_event(data):
                        if tell is not None:
                            attempt.has_reached_client = True
                            try:
                                await tell(delta)
                            except ConnectionError:
                                raise ClientGone from None
                    if decoder.is_done:
                        return

    def _spending(self, model: str, used: Tokens, surcharges: Surcharges = _NO_SURCHARGES) -> Spending:
        if (price := self.prices.of(model)) is None:
            return Spending(self.name, used.prompt + used.completion, None)
        least = price.of(used, surcharges)
        return Spending(
            self.name, used.prompt + used.completion, least if price.covers(surcharges) else None, least
        )

    def _hint(self, message: Message) -> None:
        """Tell the operator, once, of a server whose parser has missed a call."""
        for part in message.parts:
            if (
                isinstance(part, Text | Reasoning)
                and OPEN in part.text
                and not message.calls
                and not self._hinted
            ):
                self._hinted, remedy = True, "check its tool parser, or set recover_text_calls"
                log.warning("The upstream %s sent a tool call as text or as reasoning; %s", self.name, remedy)


def _listed(names: Sequence[str]) -> str:
    """Names of a client's choosing, as a header's value."""
    return ", ".join(quote(name[:64], errors="replace") for name in list(dict.fromkeys(names))[:32])


def _size_of(reply: Message) -> int:
    """About how many bytes the model wrote."""
    return len(dumps(msgspec.to_builtins(reply.parts, enc_hook=str)))


def _estimate(request: RelayRequest, attempt: UpstreamAttempt) -> Tokens:
    """Of the relayed routes, only one answers in text."""
    if request.path == "completions":
        return tokens.estimated(request.data, attempt.answer_bytes, attempt.events)
    is_json = request.headers["Content-Type"] == "application/json"
    return tokens.estimated(request.data) if is_json else tokens.estimated_for_a_file()


async def _read_json(response: Response) -> Any:
    data = await read_body(response.content, MAX_BODY_BYTES)
    if not data or (body := parse(data)) is None:
        raise BrokenReply("its answer is empty")
    return body
