"""Keeps a spec's tools up to date with its files, and calls them."""

import asyncio
from collections.abc import Callable

from gateway.config.servers import OpenApiServer
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.tool_server import Invocation, Listing, Output
from gateway.transports.endpoint import Endpoint
from gateway.transports.openapi.files import SpecFiles
from gateway.transports.openapi.listing import Lister, Route
from gateway.transports.openapi.spec import Spec, has_changed


class OpenApiTools:
    def __init__(self, name: str, settings: OpenApiServer) -> None:
        self._name = name
        self._settings = settings
        self._files = SpecFiles(settings)
        self._digests: dict[str, bytes] = {}  # of the files that the listing was made of
        self._listing: Listing | None = None
        self._routes: dict[str, Route] = {}
        self._endpoints: dict[str, Endpoint] = {}  # by base URL
        self._reading: asyncio.Future[Listing] | None = None

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        # Reading a spec of many files may outlast the wait for a list. The next wait takes it up.
        self._reading = self._reading or asyncio.ensure_future(asyncio.to_thread(self._read))
        await asyncio.wait([reading := self._reading])
        self._reading = None
        listing = reading.result()
        for route in self._routes.values():
            self._endpoint_of(route)
        for endpoint in list(self._endpoints.values()):
            await endpoint.confirm_health()
        return listing

    async def call(self, invocation: Invocation) -> Output:
        if (route := self._routes.get(invocation.tool)) is None:
            raise ToolFailure(
                Outcome.UNAVAILABLE, f"The spec of `{self._name}` does not have this operation now."
            )
        return await route.operation.send(self._endpoint_of(route), invocation)

    async def close(self) -> None:
        if self._reading is not None:
            self._reading.cancel()
        await asyncio.gather(
            self._files.close(), *(endpoint.close() for endpoint in self._endpoints.values())
        )

    def _read(self) -> Listing:
        if self._listing is None or has_changed(self._files, self._digests):
            digests: dict[str, bytes] = {}
            lister = Lister(Spec(self._files, digests), self._files.url, self._settings)
            self._listing, self._routes, self._digests = lister.listing(), lister.routes, digests
        return self._listing

    def _endpoint_of(self, route: Route) -> Endpoint:
        if route.base_url not in self._endpoints:
            self._endpoints[route.base_url] = Endpoint(self._name, route.base_url, self._settings)
        return self._endpoints[route.base_url]
