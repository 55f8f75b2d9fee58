"""Tool servers that speak the gateway's own two-route protocol."""

import functools
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from gateway.config.servers import HttpServer
from gateway.core.errors import SetupError, ToolFailure
from gateway.core.jsontext import dumps, loads
from gateway.core.redaction import Credential, Redactor
from gateway.core.tool_server import Invocation, Listing, Output, ToolSpec
from gateway.transports.endpoint import Endpoint, Token

_STATE = "X-Gateway-State"


class HttpTools:
    def __init__(self, name: str, settings: HttpServer, token: Token | None = None) -> None:
        """`token` is for reading the list. A call brings its own."""
        self._token = token
        self._endpoint = Endpoint(name, settings.url, settings)
        self._url_of = functools.lru_cache(4096)(
            lambda tool: self._endpoint.url("/tools/" + quote(tool, safe=""))
        )
        self._listed: tuple[bytes, Listing] | None = None

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        token = await self._token() if self._token else ""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            answer = await self._endpoint.send("GET", self._endpoint.url("/tools"), headers=headers)
        except ToolFailure as failure:
            said = Redactor([Credential(token)] if token else []).error(failure.message)
            failure.message = f"GET /tools failed. {said}"
            raise
        if self._listed is None or self._listed[0] != answer.data:
            self._listed = answer.data, _read_listing(answer.data)
        return self._listed[1]

    async def call(self, invocation: Invocation) -> Output:
        headers = invocation.headers() | {"Content-Type": "application/json"}
        if invocation.state:
            headers[_STATE] = quote(dumps(invocation.state))
        answer = await self._endpoint.send(
            "POST", self._url_of(invocation.tool), dumps(invocation.arguments), headers
        )
        state = loads(unquote(answer.headers[_STATE])) if _STATE in answer.headers else None
        return Output([answer.part()], state=state if isinstance(state, dict) else None)

    async def close(self) -> None:
        await self._endpoint.close()


def _read_listing(data: bytes) -> Listing:
    try:
        entries = loads(data)["tools"]
    except (ValueError, LookupError, TypeError):
        entries = None
    if not isinstance(entries, list):
        raise SetupError('GET /tools did not answer with JSON of the form {"tools": [...]}')
    problems = [
        f"tools[{at}] is left out, as it has no name"
        for at, entry in enumerate(entries)
        if not _is_named(entry)
    ]
    return Listing([ToolSpec.from_json(entry) for entry in entries if _is_named(entry)], problems)


def _is_named(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("name"), str)
        and entry["name"] not in ("", ".", "..")
    )
