"""A REST operation: how a tool's flat arguments become one request."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from yarl import URL

from gateway.core.errors import Outcome, ToolFailure, excerpt
from gateway.core.jsontext import Json, with_whole_numbers
from gateway.core.tool_server import Hint, Invocation, Output
from gateway.transports.endpoint import Endpoint
from gateway.transports.rest.bodies import MERGE_PATCH, Body, essence
from gateway.transports.rest.styles import Parameter, Place, as_query

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

_CREATED, _SEE_OTHER = 201, 303

Placed = Mapping[Place, list[tuple[Parameter, Any]]]


@dataclass(frozen=True, slots=True)
class Operation:
    """An HTTP method and a path template, with the place in the request where each argument goes."""

    method: str
    path: str
    parameters: Mapping[str, Parameter] = field(default_factory=dict)  # by argument
    others: Place = "body"  # where the arguments go that `parameters` doesn't name
    body: Body = field(default_factory=Body)

    @property
    def hints(self) -> frozenset[str]:
        return frozenset([Hint.DESTRUCTIVE] if self.method == "DELETE" else [])

    def is_in_a_merge_patch(self, argument: str) -> bool:
        """Whether the argument is sent in a JSON Merge Patch, where null means "remove this field"."""
        parameter = self.parameters.get(argument)
        place = parameter.place if parameter else self.others
        return place in ("body", "whole body") and essence(self.body.media_type) == MERGE_PATCH

    def check(self, arguments: Json) -> Json:
        """Refuse values that would change the route, a header or another argument, before rules see them."""
        self._fill_path(arguments)
        for argument, parameter in self.parameters.items():
            if (value := arguments.get(argument)) is None:
                continue
            if parameter.place == "header" and not parameter.in_header(value).isprintable():
                raise _invalid(f"`{argument}` can't hold a line break.")
            if isinstance(value, dict) and (name := self._other_field_in(parameter, value)):
                raise _invalid(f"`{argument}` can't hold `{excerpt(name)}`, which is an argument of its own.")
        return arguments

    async def send(self, endpoint: Endpoint, invocation: Invocation) -> Output:
        """Build the request from a call's arguments, send it, and return the answer as the tool's output."""
        # A schema takes `2.0` for an integer; servers don't.
        arguments = with_whole_numbers(invocation.arguments)
        placed: Placed = defaultdict(list)
        for argument, value in arguments.items():
            parameter = self.parameters.get(argument) or Parameter(argument, self.others)
            if value is not None or parameter.place in ("body", "whole body"):
                placed[parameter.place].append((parameter, value))
        headers = {
            parameter.name.title(): parameter.in_header(value) for parameter, value in placed["header"]
        }
        if cookies := _fields(placed["cookie"]):
            headers["Cookie"] = "; ".join(f"{quote(name, safe='')}={value}" for name, value in cookies)
        data = None
        if placed["whole body"]:
            data = self.body.encode(placed["whole body"][0][1])
        elif placed["body"] or self.body.required:
            data = self.body.encode({parameter.name: value for parameter, value in placed["body"]})
        if isinstance(data, bytes):
            headers["Content-Type"] = self.body.media_type
        url = self._url(endpoint, arguments, _fields(placed["query"]))
        answer = await endpoint.send(
            self.method, url, data, headers | invocation.headers(), also_ok=_SEE_OTHER
        )
        location = answer.headers.get("Location") if answer.status in (_CREATED, _SEE_OTHER) else None
        return Output([answer.part()], notes=[f"Location: {location}"] if location else ())

    def _url(self, endpoint: Endpoint, arguments: Json, fields: list[tuple[str, str]]) -> URL:
        path, _, fixed = self._fill_path(arguments).partition("?")
        url = _with_query(endpoint.url(path), fixed)
        # What the operator wrote into the URL is not the model's to override.
        return _with_query(url, as_query([pair for pair in fields if pair[0] not in url.query]))

    def _fill_path(self, arguments: Json) -> str:
        by_name = {one.name: argument for argument, one in self.parameters.items() if one.place == "path"}
        # Some specs tell the operations of one path apart by a fragment, which is never sent.
        pieces = PLACEHOLDER.split("/" + self.path.partition("#")[0].removeprefix("/"))
        for at, piece in enumerate(pieces):
            if at % 2 == 0:
                pieces[at] = quote(piece, safe="/%?=&:@!$'()*+,;")
                continue
            value = arguments.get(argument := by_name[piece])
            pieces[at] = "" if value is None else self.parameters[argument].in_path(value)
            if pieces[at] in ("", ".", ".."):
                raise _invalid(f"`{argument}` is part of a path, so it can't be absent, empty, `.` or `..`.")
        return "".join(pieces)

    def _other_field_in(self, parameter: Parameter, value: Json) -> str | None:
        """The name of another parameter that this object would set when it is sent, or None.

        The keys of an exploded object become fields of their own. Such a field would bypass the rules about
        the argument of the same name.
        """
        if parameter.place in ("query", "cookie"):
            fields = parameter.fields(value)
        elif parameter.name in self.body.encodings:
            fields = self.body.fields(parameter.name, value)
        else:
            return None
        others = {one.name for one in self.parameters.values() if one.place == parameter.place} - {
            parameter.name
        }
        return next((name for name, _ in fields if name in others), None)


def _with_query(url: URL, encoded: str) -> URL:
    return URL(f"{url}{'&' if url.raw_query_string else '?'}{encoded}", encoded=True) if encoded else url


def _fields(placed: list[tuple[Parameter, Any]]) -> list[tuple[str, str]]:
    return [pair for parameter, value in placed for pair in parameter.fields(value)]


def _invalid(message: str) -> ToolFailure:
    return ToolFailure(Outcome.INVALID_ARGUMENTS, message)
