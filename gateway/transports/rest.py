"""A REST operation: how a tool's flat arguments become one request."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json, dumps, to_text
from gateway.core.tools.types import Invocation, Output
from gateway.transports.endpoint import Endpoint

Place = Literal["path", "query", "header", "cookie", "body", "whole body"]

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    place: Place
    style: str = "form"
    explode: bool = True


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    parameters: Mapping[str, Parameter] = field(default_factory=dict)  # by argument
    others: Place = "body"  # where the arguments go that `parameters` doesn't name
    media_type: str = "application/json"
    needs_body: bool = False

    def check(self, arguments: Json) -> Json:
        """Refuse values that would change the route or the headers, before any rule or approver sees them."""
        self._fill_path(arguments)
        for argument, parameter in self.parameters.items():
            if parameter.place == "header" and not _plain(arguments.get(argument, "")).isprintable():
                raise ToolFailure(Outcome.INVALID_ARGUMENTS, f"`{argument}` can't hold a line break.")
        return arguments

    async def send(self, endpoint: Endpoint, invocation: Invocation) -> Output:
        placed: dict[Place, list[tuple[Parameter, Any]]] = {}
        for argument, value in invocation.arguments.items():
            parameter = self.parameters.get(argument) or Parameter(argument, self.others)
            if value is not None or parameter.place in ("body", "whole body"):
                placed.setdefault(parameter.place, []).append((parameter, value))
        headers = {parameter.name.title(): _plain(value) for parameter, value in placed.get("header", ())}
        if cookies := placed.get("cookie"):
            headers["Cookie"] = "; ".join(
                f"{parameter.name}={quote(_plain(value), safe='')}" for parameter, value in cookies
            )
        data = self._body(placed)
        if isinstance(data, bytes):
            headers["Content-Type"] = self.media_type
        url = self._url(endpoint, invocation.arguments, placed.get("query", []))
        answer = await endpoint.send(self.method, url, data, headers | invocation.headers())
        return Output([answer.part()])

    def _url(self, endpoint: Endpoint, arguments: Json, query: list[tuple[Parameter, Any]]) -> URL:
        path, _, fixed = self._fill_path(arguments).partition("?")
        url = endpoint.url(path)
        if fixed:
            url = url.extend_query(fixed)
        # What the operator wrote into the URL is not the model's to override.
        return url.extend_query(
            [pair for placed in query for pair in _pairs(*placed) if pair[0] not in url.query]
        )

    def _fill_path(self, arguments: Json) -> str:
        by_name = {
            parameter.name: argument
            for argument, parameter in self.parameters.items()
            if parameter.place == "path"
        }
        pieces = PLACEHOLDER.split("/" + self.path.removeprefix("/"))
        for at, piece in enumerate(pieces):
            if at % 2 == 0:
                pieces[at] = quote(piece, safe="/%?=&:@!$'()*+,;")
                continue
            value = arguments.get(by_name[piece])
            if value is None or (text := _plain(value)) in ("", ".", ".."):
                message = f"`{by_name[piece]}` is part of a path, so it can't be absent, empty, `.` or `..`."
                raise ToolFailure(Outcome.INVALID_ARGUMENTS, message)
            pieces[at] = quote(text, safe=",")
        return "".join(pieces)

    def _body(self, placed: dict[Place, list[tuple[Parameter, Any]]]) -> bytes | aiohttp.FormData | None:
        if "whole body" in placed:
            body = placed["whole body"][0][1]
        elif "body" in placed or self.needs_body:
            body = {parameter.name: value for parameter, value in placed.get("body", ())}
        else:
            return None
        if self.media_type in (FORM, MULTIPART) and isinstance(body, dict):
            pairs = [
                pair
                for k, v in body.items()
                if v is not None
                for pair in _pairs(Parameter(k, "body", "deepObject"), v)
            ]
            return (
                urlencode(pairs).encode()
                if self.media_type == FORM
                else aiohttp.FormData(pairs, default_to_multipart=True)
            )
        return body.encode() if isinstance(body, str) and "json" not in self.media_type else dumps(body)


def _pairs(parameter: Parameter, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and parameter.explode:
        yield from ((parameter.name, _plain(item)) for item in value)
    elif isinstance(value, list):
        yield parameter.name, _DELIMITERS.get(parameter.style, ",").join(map(_plain, value))
    elif isinstance(value, dict) and parameter.style == "deepObject":
        yield from ((f"{parameter.name}[{key}]", _plain(item)) for key, item in value.items())
    elif isinstance(value, dict) and parameter.style == "spread":
        yield from ((key, _plain(item)) for key, item in value.items())
    else:
        yield parameter.name, _plain(value)


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_plain, value))
    return value if isinstance(value, str) else to_text(value)
