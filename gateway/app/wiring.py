"""Which class serves each kind of store, tool server and watcher."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config import Settings, servers
from gateway.config.access import Jwt
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import SetupError
from gateway.core.journal.encryption import EncryptedValues
from gateway.core.journal.store import Store
from gateway.core.redaction import Redactor
from gateway.core.sign_in.links import Links, Person
from gateway.core.sign_in.sign_ins import Provider
from gateway.core.tool_server import ToolServer
from gateway.core.usage.ledger import Ledger
from gateway.core.watcher import Watcher
from gateway.store.sqlite import SqliteStore
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.watcher import RunWatcher
from gateway.transports.bearer import WithBearer
from gateway.transports.declared import DeclaredTools
from gateway.transports.endpoint import Token
from gateway.transports.http import HttpTools

if TYPE_CHECKING:
    from gateway.server.shared.tokens import TokenChecker
    from gateway.transports.hooks import PythonHooks


@contextlib.contextmanager
def watching(
    metrics: Metrics, log: Log, ledger: Ledger
) -> Iterator[Callable[[str, Mapping[str, str]], Watcher]]:
    watch: Callable[[str, Mapping[str, str]], Watcher] = partial(RunWatcher, metrics, log, ledger)
    with contextlib.ExitStack() as stack:
        if _is_tracing_wanted():
            try:
                from gateway.telemetry.traces import TracingWatcher, make_provider
            except ImportError:
                logging.getLogger(__name__).warning(
                    "Tracing is off: install tool-gateway with its `otel` extra"
                )
            else:
                stack.callback((provider := make_provider()).shutdown)
                watch = partial(TracingWatcher, provider.get_tracer("tool-gateway"), metrics, log, ledger)
        yield watch


def _is_tracing_wanted() -> bool:
    if os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return False
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT"))


def make_store(location: str) -> Store:
    if "://" not in location:
        return SqliteStore(Path(location))
    extra = "postgres" if location.startswith("postgres") else "redis"
    try:
        if extra == "postgres":
            from gateway.store.postgres import PostgresStore

            return PostgresStore(location)
        from gateway.store.redis import RedisStore

        return RedisStore(location)
    except ImportError:
        raise SetupError(f"This `store` needs the `{extra}` extra: pip install '.[{extra}]'") from None


def make_links(settings: Settings, store: Store) -> Links | None:
    """None if no server has a sign-in."""
    if not any(getattr(server, "oauth", None) for server in settings.servers.values()):
        return None
    return Links(EncryptedValues(store, settings.secret_key), settings.address)


def make_hooks(files: Sequence[Path]) -> "PythonHooks":
    from gateway.transports.hooks import PythonHooks

    return PythonHooks(files)


def make_token_checker(settings: Jwt) -> "TokenChecker":
    from gateway.server.shared.tokens import TokenChecker

    return TokenChecker(settings)


def make_tool_server(
    name: str, settings: servers.Server, redactor: Redactor, links: Links | None, has_one_caller: bool
) -> SupervisedServer:
    transport = _transport(name, settings, links, has_one_caller)
    return SupervisedServer(name, settings.type, settings, transport, redactor)


def sign_in_of(server: SupervisedServer) -> Provider | None:
    provider: Provider | None = getattr(server.transport, "provider", None)
    return provider


def _transport(name: str, settings: servers.Server, links: Links | None, has_one_caller: bool) -> ToolServer:
    """Each is imported only where it is used, for a quick start."""
    match settings:
        case servers.HttpServer() | servers.OpenApiServer() if settings.oauth and links:
            from gateway.transports.oauth.rest import AuthorizedRest
            from gateway.transports.oauth.tools import OAuthTools

            make = partial(_rest_transport, name, settings)
            return OAuthTools(name, settings, links, lambda client: AuthorizedRest(settings, client, make))
        case servers.HttpServer() | servers.OpenApiServer():
            server = _rest_transport(name, settings)
            return WithBearer(server) if settings.forward_token else server
        case servers.Code():
            from gateway.transports.sandbox.pool import MontySandbox

            return MontySandbox(settings)
        case servers.McpServer():
            return _mcp_transport(name, settings, links, has_one_caller)
    return _python_transport(settings)


def _rest_transport(
    name: str, settings: servers.HttpServer | servers.OpenApiServer, token: Token | None = None
) -> ToolServer:
    if isinstance(settings, servers.HttpServer):
        return DeclaredTools(name, settings) if settings.tools else HttpTools(name, settings, token)
    from gateway.transports.openapi.tools import OpenApiTools

    return OpenApiTools(name, settings)


def _python_transport(settings: servers.Server) -> ToolServer:
    from gateway.transports.python import PythonTools
    from tool_servers.loading import load_builtin, load_module

    if isinstance(settings, servers.PythonServer):
        return PythonTools(partial(load_module, settings.module), settings.timeout)
    options = settings.model_dump(exclude=set(servers.Builtin.model_fields), exclude_none=True)
    return PythonTools(partial(load_builtin, **options), settings.timeout)


def _mcp_transport(
    name: str, settings: servers.McpServer, links: Links | None, has_one_caller: bool
) -> ToolServer:
    """The SDK takes a second to import."""
    from gateway.transports.mcp.sessions import UserSessions, settings_for
    from gateway.transports.mcp.tools import McpTools

    def sessions(make: Callable[[Person | None], ToolServer]) -> ToolServer:
        return (
            make(None) if settings.session == "shared" else UserSessions(name, settings, make, has_one_caller)
        )

    if settings.oauth is None or links is None:
        return sessions(lambda person: McpTools(name, settings_for(person, settings)))
    from gateway.transports.oauth.mcp import AuthorizedSession
    from gateway.transports.oauth.tools import OAuthTools

    return OAuthTools(
        name, settings, links, lambda client: sessions(partial(AuthorizedSession, name, settings, client))
    )
