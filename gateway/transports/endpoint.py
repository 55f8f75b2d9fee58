"""The HTTP side that the `http` and `openapi` transports share: one request, read as a tool's result."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
from msgspec import Struct
from yarl import URL

from gateway.config.servers import RestServer
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import check_numbers, loads_exactly
from gateway.core.tool_server import MAX_REPLY_BYTES, Blob, Part, part_of
from gateway.http_client.channel import Channel
from gateway.http_client.client import NOT_CONNECTED, TooLarge, explain, read_body

_BINARY = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


Token = Callable[[], Awaitable[str]]  # gives a bearer token, or "" for none


class Unauthorized(ToolFailure):
    """The server answered 401."""


class Answer(Struct, frozen=True):
    status: int
    data: bytes
    headers: Mapping[str, str]

    def part(self) -> Part:
        """The body as JSON, text or bytes, by what it says it is and what it holds."""
        media_type, _, parameters = self.headers.get("Content-Type", "").lower().partition(";")
        if media_type.endswith("json"):
            with contextlib.suppress(ValueError):
                check_numbers(value := loads_exactly(self.data))
                return part_of(value)
        charset = parameters.partition("charset=")[2].split(";")[0].strip('" ')
        if not media_type.startswith(_BINARY):
            with contextlib.suppress(UnicodeDecodeError, LookupError):
                errors = "replace" if media_type.startswith("text/") else "strict"
                if "\0" not in (text := self.data.decode(charset or "utf-8-sig", errors)):
                    return text
        return Blob(media_type or None, self.data)


class Endpoint:
    def __init__(self, name: str, url: str, settings: RestServer) -> None:
        self._name = name
        self._base = URL(url).with_fragment(None).update_query(settings.query)
        self._channel = Channel(url, settings.headers, ca_file=settings.ca_file)
        self._unreachable = False

    async def close(self) -> None:
        await self._channel.close()

    def url(self, encoded_path: str) -> URL:
        path = self._base.raw_path.rstrip("/") + encoded_path
        return self._base.with_path(path, encoded=True, keep_query=True)

    async def confirm_health(self) -> None:
        """For servers with no list to ask for: once a call has failed to connect, knock until one does."""
        if self._unreachable:
            try:
                await self.send("HEAD", self._base)
            except ToolFailure as failure:
                if failure.outcome is Outcome.UNAVAILABLE:
                    raise
            self._unreachable = False

    async def send(
        self,
        method: str,
        url: URL,
        data: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        also_ok: int | None = None,
    ) -> Answer:
        """Redirects are not followed: that would send the call twice, and its credentials elsewhere."""
        try:
            response = await self._channel.send(method, url, data, headers or {})
            try:
                answer = Answer(
                    response.status, await read_body(response.content, MAX_REPLY_BYTES), response.headers
                )
            finally:
                response.release()
        except NOT_CONNECTED as error:
            self._unreachable = True
            message = f"The tool server `{self._name}` can't be reached: {explain(error)}."
            raise ToolFailure(Outcome.UNAVAILABLE, message) from None
        except TooLarge as error:
            raise ToolFailure(Outcome.EXECUTION_FAILED, f"The tool answered, but {error}.") from None
        except (aiohttp.ClientError, OSError) as error:
            message = (
                f"The tool server `{self._name}` gave no answer: {explain(error)}. The call may have run."
            )
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, message) from None
        if not (200 <= response.status < 300 or response.status == also_ok):
            message = f"The tool server answered {response.status}: {answer.data.decode(errors='replace')}"
            kind = Unauthorized if response.status == 401 else ToolFailure
            raise kind(Outcome.EXECUTION_FAILED, message, had_no_effect=400 <= response.status < 500)
        return answer
