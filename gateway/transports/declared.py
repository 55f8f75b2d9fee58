"""REST endpoints that the configuration describes one by one."""

import dataclasses
from collections.abc import Callable
from urllib.parse import quote

from gateway.config.servers import DeclaredTool, HttpServer
from gateway.core.tool_server import Invocation, Listing, Output, ToolSpec
from gateway.transports.endpoint import Endpoint
from gateway.transports.rest.bodies import Body
from gateway.transports.rest.operation import PLACEHOLDER, Operation
from gateway.transports.rest.styles import Parameter


class DeclaredTools:
    def __init__(self, name: str, settings: HttpServer) -> None:
        self._endpoint = Endpoint(name, settings.url, settings)
        self._operations = {tool.name: _operation(tool) for tool in reversed(settings.tools)}
        self._listing = Listing([_spec(tool, self._operations[tool.name]) for tool in settings.tools])

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        await self._endpoint.confirm_health()
        return self._listing

    async def call(self, invocation: Invocation) -> Output:
        return await self._operations[invocation.tool].send(self._endpoint, invocation)

    async def close(self) -> None:
        await self._endpoint.close()


def _spec(tool: DeclaredTool, operation: Operation) -> ToolSpec:
    spec = ToolSpec.from_json(tool.model_dump())
    return dataclasses.replace(spec, refine=operation.check)


def _operation(tool: DeclaredTool) -> Operation:
    path = tool.path or "/tools/" + quote(tool.name, safe="")
    in_path = {name: Parameter(name, "path") for name in PLACEHOLDER.findall(path)}
    has_body = tool.method not in ("GET", "DELETE")
    return Operation(tool.method, path, in_path, "body" if has_body else "query", Body(required=has_body))
