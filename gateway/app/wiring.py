"""Which class serves each kind of store, tool server and watcher."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from gateway.config import servers
from gateway.core.errors import SetupError
from gateway.core.journal.store import Store
from gateway.core.redaction import Redactor
from gateway.core.tools.supervisor import SupervisedServer
from gateway.core.tools.types import ToolServer
from gateway.core.watcher import Watcher
from gateway.store.sqlite import SqliteStore
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.watcher import RunWatcher
from gateway.transports.declared import DeclaredTools
from gateway.transports.http import HttpTools
from gateway.transports.openapi.tools import OpenApiTools
from gateway.transports.python import PythonTools
from tool_servers.loading import load_builtin, load_module


@contextlib.contextmanager
def watching(metrics: Metrics, log: Log) -> Iterator[Callable[[str, Mapping[str, str]], Watcher]]:
    watch: Callable[[str, Mapping[str, str]], Watcher] = partial(RunWatcher, metrics, log)
    with contextlib.ExitStack() as stack:
        if any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
            try:
                from gateway.telemetry.traces import TracingWatcher, make_provider
            except ImportError:
                logging.getLogger(__name__).warning(
                    "Tracing is off: install tool-gateway with its `otel` extra"
                )
            else:
                stack.callback((provider := make_provider()).shutdown)
                watch = partial(TracingWatcher, provider.get_tracer("tool-gateway"), metrics, log)
        yield watch


def make_store(location: str) -> Store:
    if "://" not in location:
        return SqliteStore(Path(location))
    try:
        from gateway.store.redis import RedisStore
    except ImportError:
        raise SetupError(
            "A Redis or Valkey `store` needs the `redis` extra: pip install '.[redis]'"
        ) from None
    return RedisStore(location)


def make_tool_server(name: str, settings: servers.Server, redactor: Redactor) -> SupervisedServer:
    return SupervisedServer(name, settings.type, settings, _transport(name, settings), redactor)


def _transport(name: str, settings: servers.Server) -> ToolServer:
    match settings:
        case servers.HttpServer():
            return DeclaredTools(name, settings) if settings.tools else HttpTools(name, settings)
        case servers.OpenApiServer():
            return OpenApiTools(name, settings)
        case servers.McpServer():
            from gateway.transports.mcp.tools import McpTools  # the SDK takes a second to import

            return McpTools(name, settings)
        case servers.PythonServer():
            return PythonTools(partial(load_module, settings.module), settings.timeout)
    options = settings.model_dump(exclude=set(servers.Builtin.model_fields), exclude_none=True)
    return PythonTools(partial(load_builtin, **options), settings.timeout)
