"""A whole spec as tools. An operation that can't be used is left out, and named with its cause."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from yarl import URL

from gateway.config.servers import OpenApiServer
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json
from gateway.core.tool_server import Listing, ToolSpec
from gateway.transports.openapi import swagger
from gateway.transports.openapi.configured import Configured
from gateway.transports.openapi.operations import ToolBuilder, default_name
from gateway.transports.openapi.schemas import Converter
from gateway.transports.openapi.spec import Spec
from gateway.transports.rest.operation import PLACEHOLDER, Operation

_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Route(NamedTuple):
    """Where and how the calls of one tool are sent."""

    base_url: str
    operation: Operation


class Lister:
    """Turns the operations of one spec into tools, and collects each tool's route in `routes`."""

    def __init__(self, spec: Spec, spec_url: URL | None, settings: OpenApiServer) -> None:
        self.routes: dict[str, Route] = {}  # by the tool's name
        self._spec = spec
        self._spec_url = spec_url
        self._settings = settings
        self._converter = Converter(spec)
        self._problems: list[str] = []
        self._without_credentials: dict[str, list[str]] = defaultdict(list)  # tools, by what they lack

    def listing(self) -> Listing:
        """The spec's tools, and the problems found. Raises a SetupError if the whole spec is unusable."""
        tools = []
        for path, method, item in self._operations():
            label = f"{method.upper()} {path}"
            try:
                operation = self._spec.follow(item[method])
                name = str(operation.get("operationId") or default_name(method, path))
                is_wanted = self._is_wanted(name, label, operation.get("tags") or [])
                label += f" (`{name}`)" if operation.get("operationId") else ""
                if is_wanted:
                    tools.append(self._tool(name, method, path, item, operation))
            except (*_MALFORMED, SetupError) as error:
                self._problems.append(f"{label} is left out: {_cause(error)}")
        if self._problems and not tools:
            raise SetupError(f"no operation can be used; {self._problems[0]}")
        for missing, names in self._without_credentials.items():
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            self._problems.append(
                f"no credential is configured for `{names[0]}`{others}; `security` asks for {missing}"
            )
        return Listing(tools, self._problems)

    def _operations(self) -> Iterator[tuple[str, str, Json]]:
        try:
            paths = dict(self._spec.follow(self._spec.root["paths"]))
        except _MALFORMED as error:
            raise SetupError(f"{self._spec.label} has no `paths` that can be read: {_cause(error)}") from None
        for path, item in paths.items():
            try:
                item = self._spec.follow(item) if not path.startswith("x-") else {}
                yield from ((path, method, item) for method in _METHODS if method in item)
            except _MALFORMED as error:
                self._problems.append(f"{path} is left out: {_cause(error)}")

    def _is_wanted(self, name: str, route: str, tags: list[str]) -> bool:
        labels = [name, route, route.partition(" ")[2], *(f"tag:{tag}" for tag in tags)]

        def any_matches(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(label, pattern) for label in labels for pattern in patterns)

        return any_matches(self._settings.include) and not any_matches(self._settings.exclude)

    def _tool(self, name: str, method: str, path: str, item: Json, operation: Json) -> ToolSpec:
        while name in self.routes:
            name = f"{name}_{method}"
        base_url = self._settings.url or self._base_url(operation.get("servers") or item.get("servers"))
        configured = Configured(self._settings, base_url)
        builder = ToolBuilder(self._spec, self._converter, configured)
        tool, request = builder.build(name, method, path, item, operation)
        with contextlib.suppress(*_MALFORMED):  # it is only for a warning
            security = operation.get("security", self._spec.root.get("security")) or []
            if missing := configured.missing_credentials(security, self._security_schemes()):
                self._without_credentials[missing].append(name)
        self.routes[name] = Route(base_url, request)
        return tool

    def _security_schemes(self) -> Json:
        root, follow = self._spec.root, self._spec.follow
        schemes = root.get("securityDefinitions") or follow(root.get("components", {})).get(
            "securitySchemes", {}
        )
        return {name: follow(scheme) for name, scheme in follow(schemes).items()}

    def _base_url(self, own_servers: list[Json] | None) -> str:
        spec, spec_url = self._spec, self._spec_url
        servers = own_servers or spec.root.get("servers") or [{"url": "/"}]
        if spec.is_swagger:
            servers = swagger.servers_of(spec.root, spec_url.scheme if spec_url else "https")
        server = servers[0]
        url = URL(PLACEHOLDER.sub(lambda found: str(server["variables"][found[1]]["default"]), server["url"]))
        if spec_url:
            url = spec_url.join(url)
        elif own_servers and not url.absolute:
            url = URL(self._base_url(None)).join(url)
        if url.scheme not in ("http", "https"):
            raise SetupError(f"{spec.label} names no server; give the tool server a `url`")
        if (
            spec_url
            and (self._settings.headers or self._settings.query or self._settings.sends_a_bearer)
            and url.origin() != spec_url.origin()
        ):
            raise SetupError(f"{spec.label} names another host, which would get your credentials; set `url`")
        return str(url)


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return (
        str(error) if isinstance(error, ValueError | SetupError) else "it is not shaped as OpenAPI requires"
    )
