"""Settings whose defaults depend on the rest of the file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar, cast

from gateway.config.servers import Filesystem, Http, OpenApiServer, PythonServer
from gateway.config.settings import Settings, Upstream
from gateway.core.policy.patterns import has_wildcards
from gateway.core.policy.settings import ServerOptions

S = TypeVar("S", bound=ServerOptions)


def with_implied(settings: Settings, sources: Sequence[Path]) -> Settings:
    """The settings with those defaults filled in. `sources` are the files that they were read from."""
    own_files = (*sources, *_other_own_files(settings))

    def completed(server: S) -> S:
        if isinstance(server, Filesystem):
            return cast(S, server.model_copy(update={"protected": (*server.protected, *own_files)}))
        return server

    return settings.model_copy(
        update={
            "guard": settings.guard.model_copy(
                update={"known": (*settings.guard.known, *_named_hosts(settings))}
            ),
            "upstreams": _with_forwarding(settings.upstreams),
            "tool_servers": {name: completed(server) for name, server in settings.tool_servers.items()},
        }
    )


def _named_hosts(settings: Settings) -> Iterator[str]:
    """An operator who allows a host by its name knows it."""
    for server in settings.servers.values():
        if isinstance(server, Http):
            yield from (host for host in server.allowed_hosts or () if not has_wildcards(host))


def _with_forwarding(upstreams: dict[str, Upstream]) -> dict[str, Upstream]:
    """A client's key is for one provider. If several upstreams could be that one, the operator must say."""
    if sum(not upstream.api_key for upstream in upstreams.values()) <= 1:
        return upstreams
    return {
        name: upstream.model_copy(update={"forward_key": bool(upstream.forward_key)})
        for name, upstream in upstreams.items()
    }


def _other_own_files(settings: Settings) -> Iterator[Path]:
    """The store, and the files that decide which tools there are and what they do."""
    if "://" not in settings.store:
        yield Path(settings.store)
    yield from settings.mcp_files
    yield from settings.hooks
    for server in settings.servers.values():
        if isinstance(server, PythonServer) and server.module.startswith("/"):
            yield Path(server.module)
        elif isinstance(server, OpenApiServer) and "://" not in server.spec:
            yield Path(server.spec)
