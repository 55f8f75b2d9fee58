"""The settings of each kind of tool server."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo, model_validator

from gateway.config.fields import Headers, LocalPath, Url, check_url, is_private, resolve_path
from gateway.config.oauth import OAuth
from gateway.core.policy.labels import Label
from gateway.core.policy.settings import (
    Patterns,
    ScriptOptions,
    Seconds,
    Section,
    ServerOptions,
    Text,
    mistake,
)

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


class RemoteServer(ServerOptions):
    headers: Headers = Field(default_factory=dict)
    ca_file: LocalPath | None = None
    oauth: OAuth | None = None

    @property
    def is_per_user(self) -> bool:
        return self.oauth is not None and self.oauth.acts_as == "user"


class RestServer(RemoteServer):
    url: Url | None = None
    query: dict[Text, str] = Field(default_factory=dict)
    forward_token: bool = False

    @property
    def needs_callers_token(self) -> bool:
        return self.forward_token

    @property
    def sends_a_bearer(self) -> bool:
        return self.forward_token or self.oauth is not None

    @model_validator(mode="after")
    def _check_authorization(self) -> Self:
        is_fixed = "authorization" in map(str.lower, self.headers) or "@" in urlsplit(self.url or "").netloc
        if is_fixed + self.forward_token + bool(self.oauth) > 1:
            problem = (
                "has several things for its Authorization; keep one of `oauth`, `forward_token` and your own"
            )
            raise mistake((), problem)
        if self.oauth and not (self.url and is_private(self.url)):
            raise mistake("oauth", "needs a `url` that is https, or on loopback")
        if self.oauth and not (self.oauth.issuer or self.oauth.token_url):
            raise mistake("oauth", "needs `issuer`, or else `token_url`")
        return self


class HttpServer(RestServer):
    type: Literal["http"]
    url: Url
    tools: tuple[DeclaredTool, ...] = ()


def _url_or_path(value: str, info: ValidationInfo) -> str:
    return check_url(value) if "://" in value else str(resolve_path(Path(value), info))


class SelfDefaultingServer(ServerOptions):
    """A server that applies its own defaults. Sent, they would overwrite: a PATCH of one field sets all."""

    send_defaults: bool = False

    @property
    def sends_defaults(self) -> bool:
        return self.send_defaults


class OpenApiServer(RestServer, SelfDefaultingServer):
    type: Literal["openapi"]
    spec: Annotated[Text, AfterValidator(_url_or_path)]
    include: Patterns = ("*",)
    exclude: Patterns = ()
    refresh: Seconds = 60


class McpServer(RemoteServer, SelfDefaultingServer):
    type: Literal["mcp"]
    command: Text | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    cwd: Folder = Path()
    url: Url | None = None
    transport: Literal["auto", "http", "sse"] = "auto"
    include: Patterns = ("*",)
    exclude: Patterns = ()
    refresh: Seconds = 30
    session: Literal["shared", "user"] | None = None  # None: one for each key, and for each verified user
    idle_timeout: Seconds = 600
    max_sessions: PositiveInt = 50
    resources: bool = False  # offer `list_resources` and `read_resource` too
    trust_hints: bool = False

    @property
    def believes_hints(self) -> bool:
        return self.trust_hints

    @property
    def is_per_user(self) -> bool:
        return self.session == "user" or super().is_per_user

    @model_validator(mode="after")
    def _check_oauth(self) -> Self:
        if self.oauth and not (self.url and is_private(self.url)):
            raise mistake("oauth", "needs a `url` that is https, or on loopback")
        if self.session == "shared" and self.is_per_user:
            raise mistake("session", "can't be `shared` under `oauth: {as: user}`")
        return self

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise mistake((), "needs either `command` or `url`, and not both")
        return self


def _file_or_module(value: str, info: ValidationInfo) -> str:
    path = resolve_path(Path(value), info)
    return str(path) if value.endswith(".py") or "/" in value or path.exists() else value


class PythonServer(ServerOptions):
    type: Literal["python"]
    module: Annotated[Text, AfterValidator(_file_or_module)]


class Builtin(ServerOptions):
    type: Literal["builtin"]


class NeutralBuiltin(Builtin):
    @property
    def default_label(self) -> Label:
        return Label.NEUTRAL


class Calculator(NeutralBuiltin):
    name: Literal["calculator"]


class Weather(NeutralBuiltin):
    name: Literal["weather"]
    geocoding_url: Url | None = None
    forecast_url: Url | None = None


class Http(Builtin):
    name: Literal["http"]
    allowed_hosts: tuple[Text, ...] | None = None

    @property
    def default_label(self) -> Label:
        return Label.UNTRUSTED


class Filesystem(Builtin):
    name: Literal["filesystem"]
    root: LocalPath
    protected: tuple[LocalPath, ...] = ()  # the gateway adds its own files


class Shell(Builtin):
    name: Literal["shell"]
    allowed_commands: tuple[Text, ...]
    cwd: Folder = Path()


class Code(Builtin, ScriptOptions):
    name: Literal["code"]
    max_concurrent_calls: PositiveInt = 16  # scripts, each in a process of its own


AnyBuiltin = Annotated[Calculator | Weather | Http | Filesystem | Shell | Code, Field(discriminator="name")]
Server = Annotated[
    HttpServer | McpServer | OpenApiServer | PythonServer | AnyBuiltin, Field(discriminator="type")
]
