"""Reads a spec from its file or URL, and calls its operations."""

import asyncio
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from gateway.config.document import Document
from gateway.config.servers import OpenApiServer
from gateway.core.errors import Outcome, SetupError, ToolFailure
from gateway.core.jsontext import Json, loads
from gateway.core.tools.types import Invocation, Listing, Output, ToolSpec
from gateway.http_client.client import TooLarge, explain, open_session, read_body
from gateway.transports.endpoint import Endpoint
from gateway.transports.openapi.operations import ToolBuilder, default_name
from gateway.transports.openapi.schemas import follow
from gateway.transports.rest import PLACEHOLDER, Operation

MAX_SPEC_BYTES = 32 * 1024 * 1024
_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class OpenApiTools:
    def __init__(self, name: str, settings: OpenApiServer) -> None:
        self._name = name
        self._settings = settings
        self._spec_url = URL(settings.spec) if "://" in settings.spec else None
        self._label = (
            str(self._spec_url.with_query(None).with_user(None)) if self._spec_url else settings.spec
        )
        self._endpoint: Endpoint | None = None
        self._operations: dict[str, Operation] = {}
        self._listed: tuple[bytes, Listing] | None = None

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        data = await self._fetch(self._spec_url) if self._spec_url else await asyncio.to_thread(self._read)
        if self._listed is None or self._listed[0] != data:
            spec = await asyncio.to_thread(self._parse, data)
            self._endpoint = self._endpoint or Endpoint(
                self._name, self._base_url(spec), self._settings.headers
            )
            listing, self._operations = await asyncio.to_thread(self._convert, spec)
            self._listed = data, listing
        if self._endpoint is not None:
            await self._endpoint.confirm_health()
        return self._listed[1]

    async def call(self, invocation: Invocation) -> Output:
        if self._endpoint is None or invocation.tool not in self._operations:
            raise ToolFailure(
                Outcome.UNAVAILABLE, f"The spec of `{self._name}` does not have this operation now."
            )
        return await self._operations[invocation.tool].send(self._endpoint, invocation)

    async def close(self) -> None:
        if self._endpoint is not None:
            await self._endpoint.close()

    def _read(self) -> bytes:
        try:
            with Path(self._settings.spec).open("rb") as file:
                data = file.read(MAX_SPEC_BYTES + 1)
        except OSError as error:
            raise SetupError(f"{self._label} can't be read: {error.strerror}") from None
        if len(data) > MAX_SPEC_BYTES:
            raise SetupError(f"{self._label} is larger than {MAX_SPEC_BYTES >> 20} MiB")
        return data

    async def _fetch(self, url: URL) -> bytes:
        is_the_api = self._settings.url is None or URL(self._settings.url).origin() == url.origin()
        headers = self._settings.headers if is_the_api else {}
        try:
            async with (
                open_session(str(url)) as session,
                session.get(url, headers=headers, allow_redirects=not headers) as response,
            ):
                if response.status != 200:
                    raise SetupError(f"{self._label} answered {response.status}")
                return await read_body(response.content, MAX_SPEC_BYTES)
        except (aiohttp.ClientError, TooLarge) as error:
            raise SetupError(f"{self._label} can't be read: {explain(error)}") from None

    def _parse(self, data: bytes) -> Json:
        try:
            spec: Any = loads(data)
        except ValueError:
            spec = Document(self._label, data).value
        if not isinstance(spec, dict) or not str(spec.get("openapi")).startswith("3."):
            remedy = "; convert it from Swagger 2" if isinstance(spec, dict) and "swagger" in spec else ""
            raise SetupError(f"{self._label} is not an OpenAPI 3 document{remedy}")
        if not isinstance(spec.get("paths"), dict):
            raise SetupError(f"{self._label} has no `paths`")
        return spec

    def _base_url(self, spec: Json) -> str:
        if self._settings.url:
            return self._settings.url
        server = (spec.get("servers") or [{"url": "/"}])[0]
        url = URL(PLACEHOLDER.sub(lambda found: str(server["variables"][found[1]]["default"]), server["url"]))
        url = self._spec_url.join(url) if self._spec_url else url
        if url.scheme not in ("http", "https"):
            raise SetupError(f"{self._label} names no server; give the tool server a `url`")
        if self._spec_url and self._settings.headers and url.origin() != self._spec_url.origin():
            raise SetupError(f"{self._label} names another host, which would get your headers; set `url`")
        return str(url)

    def _convert(self, spec: Json) -> tuple[Listing, dict[str, Operation]]:
        tools: list[ToolSpec] = []
        problems: list[str] = []
        operations: dict[str, Operation] = {}
        headers = {name.lower() for name in self._settings.headers}
        for path, method, item in _operations(spec, problems):
            try:
                name = str(item[method].get("operationId") or default_name(method, path))
                if self._is_wanted(name, f"{method.upper()} {path}", item[method].get("tags", ())):
                    while name in operations:
                        name = f"{name}_{method}"
                    tool, operations[name] = ToolBuilder(spec, headers).build(name, method, path, item)
                    tools.append(tool)
            except _MALFORMED as error:
                called = item[method].get("operationId") if isinstance(item[method], dict) else None
                label = f"{method.upper()} {path}" + (f" (`{called}`)" if called else "")
                problems.append(f"{label} is left out: {_cause(error)}")
        return Listing(tools, problems), operations

    def _is_wanted(self, name: str, route: str, tags: list[str]) -> bool:
        labels = [name, route, route.partition(" ")[2], *(f"tag:{tag}" for tag in tags)]

        def any_matches(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(label, pattern) for label in labels for pattern in patterns)

        return any_matches(self._settings.include) and not any_matches(self._settings.exclude)


def _operations(spec: Json, problems: list[str]) -> Iterator[tuple[str, str, Json]]:
    for path, item in spec["paths"].items():
        try:
            item = follow(spec, item) if not path.startswith("x-") else {}
            yield from ((path, method, item) for method in _METHODS if method in item)
        except _MALFORMED as error:
            problems.append(f"{path} is left out: {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else "it is not shaped as OpenAPI requires"
