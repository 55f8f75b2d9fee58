"""The settings of each kind of tool server."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from gateway.config.fields import Headers, LocalPath, Url, check_url, resolve_path
from gateway.core.policy.settings import Patterns, Seconds, Section, ServerOptions, Text, mistake

Folder = Annotated[LocalPath, Field(validate_default=True)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda method: str(method).upper())
]


class DeclaredTool(Section):
    name: Text
    description: str = ""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    output_schema: dict[str, Any] | None = None
    read_only: bool = False
    requires_confirmation: bool = False
    method: Method = "POST"
    path: str | None = None  # by default /tools/{its name}

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        for name in re.findall(r"\{([^{}]*)\}", self.path or ""):
            if not isinstance(known := self.parameters.get("properties"), dict) or name not in known:
                raise mistake("path", f"has `{{{name}}}`, which is not among `parameters.properties`")
        return self


class HttpServer(ServerOptions):
    type: Literal["http"]
    url: Url
    headers: Headers = Field(default_factory=dict)
    tools: tuple[DeclaredTool, ...] = ()


def _url_or_path(value: str, info: ValidationInfo) -> str:
    return check_url(value) if "://" in value else str(resolve_path(Path(value), info))


class SelfDefaultingServer(ServerOptions):
    """A server that applies its own defaults. Sent, they would overwrite: a PATCH of one field sets all."""

    send_defaults: bool = False

    @property
    def sends_defaults(self) -> bool:
        return self.send_defaults


class OpenApiServer(SelfDefaultingServer):
    type: Literal["openapi"]
    spec: Annotated[Text, AfterValidator(_url_or_path)]
    url: Url | None = None
    headers: Headers = Field(default_factory=dict)
    include: Patterns = ("*",)
    exclude: Patterns = ()
    refresh: Seconds = 60


class McpServer(SelfDefaultingServer):
    type: Literal["mcp"]
    command: Text | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    cwd: Folder = Path()
    url: Url | None = None
    headers: Headers = Field(default_factory=dict)
    transport: Literal["auto", "http", "sse"] = "auto"
    include: Patterns = ("*",)
    exclude: Patterns = ()
    refresh: Seconds = 30

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise mistake((), "needs either `command` or `url`, and not both")
        return self


_PASTED_NAMES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
}


class PastedMcpServer(McpServer):
    """An entry from an MCP client's settings. Keys that only that client knows are passed over."""

    disabled: bool = False

    @model_validator(mode="before")
    @classmethod
    def _translate(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        entry = {_PASTED_NAMES.get(key, key): value for key, value in data.items()}
        is_sse = "sse" in (data.get("type"), data.get("transport"), data.get("transportType"))
        entry |= {"type": "mcp", "transport": "sse" if is_sse else "auto"}
        entry["disabled"] = data.get("disabled") or data.get("enabled") is False
        if isinstance(timeout := entry.get("timeout"), int) and timeout >= 5000:
            entry["timeout"] = timeout / 1000  # some clients count in milliseconds
        return {key: value for key, value in entry.items() if key in cls.model_fields}


def _file_or_module(value: str, info: ValidationInfo) -> str:
    path = resolve_path(Path(value), info)
    return str(path) if value.endswith(".py") or "/" in value or path.exists() else value


class PythonServer(ServerOptions):
    type: Literal["python"]
    module: Annotated[Text, AfterValidator(_file_or_module)]


class Builtin(ServerOptions):
    type: Literal["builtin"]


class Calculator(Builtin):
    name: Literal["calculator"]


class Weather(Builtin):
    name: Literal["weather"]
    geocoding_url: Url | None = None
    forecast_url: Url | None = None


class Http(Builtin):
    name: Literal["http"]
    allowed_hosts: tuple[Text, ...] | None = None


class Filesystem(Builtin):
    name: Literal["filesystem"]
    root: LocalPath


class Shell(Builtin):
    name: Literal["shell"]
    allowed_commands: tuple[Text, ...]
    cwd: Folder = Path()


AnyBuiltin = Annotated[Calculator | Weather | Http | Filesystem | Shell, Field(discriminator="name")]
Server = Annotated[
    HttpServer | McpServer | OpenApiServer | PythonServer | AnyBuiltin, Field(discriminator="type")
]
