"""One request to one upstream. Whatever the upstream does wrong leaves here as a Fault that names it."""

import asyncio
import functools
import time
from collections.abc import Callable, Mapping
from typing import Self

from yarl import URL

from gateway.apis.faults import Fault
from gateway.apis.model_api import ModelApi
from gateway.apis.reading import BrokenReply
from gateway.config.credentials import in_request_fields
from gateway.core.jsontext import Json
from gateway.core.model import ACCOUNT_HEADERS, UpstreamHealth
from gateway.core.redaction import Redactor
from gateway.http_client.channel import Channel, Response
from gateway.http_client.client import NOT_CONNECTED
from gateway.upstream import faults

OnAttempt = Callable[[str, str, float], None]  # upstream, status, seconds


class Link:
    """The connections to one upstream, and the key that goes with them."""

    def __init__(self, api: ModelApi, redactor: Redactor, on_attempt: OnAttempt) -> None:
        self.api = api
        self.redactor = redactor
        self.on_attempt = on_attempt
        settings = api.settings
        own_key = api.key_headers(settings.api_key) if settings.api_key else {}
        self.channel = Channel(settings.base_url, own_key | settings.headers, ca_file=settings.ca_file)
        self.url = functools.lru_cache(64)(self._url_of)
        self._has_own_key = not self.channel.headers.keys().isdisjoint(api.key_headers(""))
        self.health = UpstreamHealth(api.name)

    def note(self, fault: Fault | None) -> None:
        """A fault of the request's own, or of a key that the client brought, says nothing of the upstream."""
        if fault is None:
            self.health = self.health if self.health.up else self.health._replace(up=True)
        elif fault.status >= 500 or (self._has_own_key and fault.status in (401, 402, 429)):
            self.health = UpstreamHealth(self.api.name, False, fault.message, time.time())

    def headers_for(self, forwarded: Mapping[str, str]) -> Mapping[str, str]:
        """What of a client's headers goes to this upstream. Its account's go only with its key."""
        if self.api.standing_headers:
            forwarded = {**self.api.standing_headers, **forwarded}
        if "Authorization" not in forwarded:
            return forwarded
        headers = {name: value for name, value in forwarded.items() if name not in ACCOUNT_HEADERS}
        if self._has_own_key or self.api.settings.forward_key is False:
            return headers
        own_way = self.api.key_headers(forwarded["Authorization"].rpartition(" ")[2])
        return forwarded if "Authorization" in own_way else headers | own_way

    def _url_of(self, path: str) -> URL:
        base = URL(self.api.settings.base_url)
        return (base / path).with_query(base.query).update_query(self.api.settings.query)


class UpstreamAttempt:
    """Turns what fails within it into a Fault, frees the connection, and counts the attempt."""

    def __init__(self, link: Link, headers: Mapping[str, str]) -> None:
        self.has_reached_client = False  # after that, it can't be tried again
        self.answer_bytes = self.events = 0  # of a stream, so far
        self._link = link
        self._headers = headers
        self._began = time.perf_counter()
        self._response: Response | None = None
        self._asks_a_model = False  # listing the models may work while they don't

    def __enter__(self) -> Self:
        return self

    def may_be_billed(self, error: BaseException) -> bool:
        """Whether the model may have been at work before this cut the attempt short."""
        if self._response is None:  # an answer that is not streamed begins when the work is done
            return isinstance(error, asyncio.CancelledError | TimeoutError) and not isinstance(
                error, NOT_CONNECTED
            )
        return self._response.status < 300

    async def send(self, method: str, path: str, data: bytes | None, query: Json | None = None) -> Response:
        headers, url = self._link.headers_for(self._headers), self._link.url(path)
        url, self._asks_a_model = url.update_query(query) if query else url, method == "POST"
        self._response = response = await self._link.channel.send(method, url, data, headers)
        if not 200 <= response.status < 300:
            raise await faults.from_refusal(self._link.api, response, self._redact)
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
            faults.from_failure(self._link.api.name, error, self._redact)
            if isinstance(error, faults.FAILURES)
            else error
        )
        status = "200" if fault is None else fault.label if isinstance(fault, Fault) else "cancelled"
        self._link.on_attempt(self._link.api.name, status, time.perf_counter() - self._began)
        if self._asks_a_model and (fault is None or isinstance(fault, Fault)):
            self._link.note(fault)
        if isinstance(fault, Fault) and self.has_reached_client:
            fault.again = fault.elsewhere = fault.can_be_reworded = fault.prompt_is_too_long = False
        if fault is not None and fault is not error:
            raise fault from None

    def _redact(self, text: str) -> str:
        """A client's forwarded key is not among the configured credentials, so it is added here."""
        forwarded = in_request_fields({"Authorization": self._headers.get("Authorization", "")})
        return Redactor(forwarded).error(self._link.redactor.error(text))
