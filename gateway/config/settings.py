"""The whole file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from gateway.config.access import Approvals, ApproverKey, ClientKey, CorsOrigin
from gateway.config.fields import (
    Address,
    Headers,
    HeaderValue,
    Key,
    Keys,
    Listen,
    LocalPath,
    Url,
    is_loopback,
    is_private,
    resolve_path,
)
from gateway.config.servers import Code, McpServer, RemoteServer, Server
from gateway.core.policy.settings import (
    ADMIN,
    Agent,
    AgentId,
    Audit,
    GuardSettings,
    Limits,
    Patterns,
    Permissions,
    Redact,
    Seconds,
    Section,
    Text,
    mistake,
)

Dollars = Annotated[float, Field(ge=0, le=1e6)]


class Price(Section):
    """In dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None  # None: as `input`
    cache_write: Dollars | None = None  # None: 1.25 times `input`


class Upstream(Section):
    base_url: Url
    api_key: HeaderValue | None = None
    forward_key: bool | None = None  # None: the client's key goes here if no other upstream lacks a key
    api: Literal["auto", "chat", "responses", "messages"] = "auto"
    models: Patterns = ("*",)
    headers: Headers = Field(default_factory=dict)
    query: dict[Text, str] = Field(default_factory=dict)
    ca_file: LocalPath | None = None
    timeout: Seconds = 600
    retries: int = Field(default=2, ge=0, le=10)
    max_tools: int = Field(default=128, ge=2)
    max_tool_bytes: int = Field(default=131_072, ge=1024)
    drop_fields: tuple[Text, ...] = ()
    rename_fields: dict[Text, Text] = Field(default_factory=dict)
    fill_fields: dict[Text, str] = Field(default_factory=dict)
    recover_text_calls: bool = False
    body: dict[Text, Any] = Field(default_factory=dict)
    provider: Text | None = None  # whose published prices apply, where the address doesn't say
    prices: dict[Text, Price] = Field(default_factory=dict)  # by a glob over models; the first that matches
    tool_images: bool = False
    max_description_chars: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_body(self) -> Self:
        for name in self.body.keys() & {"model", "messages", "input", "stream", "tools", "n"}:
            raise mistake(("body", name), "is for the client and the gateway to set")
        return self

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if self.api_key and "@" in urlsplit(self.base_url).netloc:
            raise mistake(
                "api_key", "can't go with a user name in `base_url`; both would be the Authorization"
            )
        return self


def _locate_store(value: str, info: ValidationInfo) -> str:
    if "://" not in value:
        return str(resolve_path(Path(value), info))
    if value.partition("://")[0] not in (
        "postgresql",
        "postgres",
        "redis",
        "rediss",
        "valkey",
        "valkeys",
        "unix",
    ):
        raise ValueError(
            "must be the path of a file, or a URL that starts with postgresql://, redis:// or rediss://"
        )
    return value


class Settings(Section):
    listen: Listen = Address("127.0.0.1", 8080)
    store: Annotated[Text, AfterValidator(_locate_store)] = Field(
        ".tool-gateway/state.db", validate_default=True, repr=False
    )
    public_url: Url | None = None
    secret_key: Keys = Field(default=(), repr=False)
    admin_key: Key | None = None
    approvers: tuple[ApproverKey, ...] = ()
    approvals: Approvals = Field(default_factory=Approvals)
    upstreams: dict[Text, Upstream] = Field(default_factory=dict)
    tool_servers: dict[Text, Server] = Field(default_factory=dict)
    # These include the servers of `mcp_files`.
    pasted: dict[Text, McpServer] = Field(default_factory=dict, alias="mcpServers")
    mcp_files: tuple[LocalPath, ...] = ()
    permissions: Permissions = Field(default_factory=Permissions)
    guard: GuardSettings = Field(default_factory=GuardSettings)
    hooks: tuple[LocalPath, ...] = ()
    redact: tuple[Redact, ...] = ()
    agents: dict[AgentId, Agent] = Field(default_factory=dict)
    keys: tuple[ClientKey, ...] = ()
    require_keys: bool = False  # even if the file lists none
    allow_anonymous: bool = False
    cors_origins: tuple[CorsOrigin, ...] = ()
    limits: Limits = Field(default_factory=Limits)
    audit: Audit = Field(default_factory=Audit)

    _pasted_first: bool = False

    @property
    def servers(self) -> dict[str, Server]:
        """The tool servers of both sections, in the file's order."""
        pasted: dict[str, Server] = dict(self.pasted)
        return pasted | self.tool_servers if self._pasted_first else self.tool_servers | pasted

    @property
    def needs_key(self) -> bool:
        return bool(self.keys) or self.require_keys

    @property
    def has_one_caller(self) -> bool:
        """Whether the file knows of nobody to keep apart: it has at most one key, with no verified users."""
        return len(self.keys) <= 1 and not any(key.names_users for key in self.keys)

    @property
    def trail_retention(self) -> float:
        return (self.audit.retention_days or self.limits.retention_days) * 86400

    @property
    def address(self) -> str:
        """Where a browser reaches the gateway."""
        return (self.public_url or f"http://{self.listen}").rstrip("/")

    @model_validator(mode="wrap")
    @classmethod
    def _read_sections(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        settings = validate({key: None if value in ("", [], {}) else value for key, value in data.items()})
        settings._pasted_first = [key for key in data if key in ("mcpServers", "tool_servers")][:1] == [
            "mcpServers"
        ]
        for name in settings.pasted.keys() & settings.tool_servers.keys():
            raise mistake(("mcpServers", name), "is also in `tool_servers`; rename one of the two")
        runners = [name for name, server in settings.tool_servers.items() if isinstance(server, Code)]
        if len(runners) > 1:
            raise mistake(("tool_servers", runners[1]), "is a second `code` built-in; one serves all tools")
        settings = settings._within_the_trails_retention()
        settings._check_holders()
        settings._check_rules()
        settings._check_sign_ins()
        if "://" in settings.store and settings.admin_key is None:
            raise mistake("store", "is shared by replicas, so they need an `admin_key` in common")
        for name, agent in settings.agents.items():
            for at in (at for at, plugin in enumerate(agent.plugins) if plugin not in settings.servers):
                raise mistake(("agents", name, "plugins", at), "names no tool server")
        if not (settings.needs_key or settings.allow_anonymous or is_loopback(settings.listen.host)):
            raise mistake(
                "listen",
                "is open to other machines, so set `keys` or `require_keys`, or else `allow_anonymous: true`",
            )
        return settings

    def _within_the_trails_retention(self) -> Self:
        """A conversation's memory is read from its runs, so it can't outlast them."""
        if self.trail_retention >= self.limits.retention:
            return self
        if "retention_days" in self.limits.model_fields_set:
            raise mistake(
                ("audit", "retention_days"), "is shorter than `limits.retention_days`, which needs its runs"
            )
        limits = self.limits.model_copy(update={"retention_days": self.audit.retention_days})
        return self.model_copy(update={"limits": limits})

    def _check_rules(self) -> None:
        names = {ADMIN, *(approver.name for approver in self.approvers)}
        for at, rule in enumerate(self.permissions.rules):
            for name in set(rule.approvers or ()) - names:
                raise mistake(("permissions", "rules", at, "approvers"), f"has `{name}`, who is no approver")
            if (rule.timeout or 0) > self.limits.retention:
                problem = "is longer than `limits.retention_days`, for which the call is kept"
                raise mistake(("permissions", "rules", at, "timeout"), problem)

    def _check_sign_ins(self) -> None:
        if any(len(secret) < 32 for secret in self.secret_key):
            raise mistake("secret_key", "must have 32 characters or more; `openssl rand -hex 32` makes one")
        if set("?#{}") & set(self.public_url or ""):
            raise mistake("public_url", "can't have a query, a fragment or braces")
        for name, server in self.servers.items():
            if isinstance(server, RemoteServer) and server.oauth:
                place = ("tool_servers" if name in self.tool_servers else "mcpServers", name, "oauth")
                if not self.secret_key:
                    raise mistake(place, "needs a `secret_key` at the top of the file, to encrypt its tokens")
                if server.oauth.grant == "authorization_code" and not is_private(self.address):
                    raise mistake(place, "needs a `public_url` that is https, or on loopback")

    def _check_holders(self) -> None:
        """A key or a name that two holders share would let one pass for the other."""
        if self.approvals.secret and self.approvals.secret == self.admin_key:
            raise mistake(
                ("approvals", "secret"), "is the admin key, which the webhook's receiver must not hold"
            )
        secrets, names = {self.admin_key}, {("approvers", ADMIN), ("approvers", "user")}
        for section in ("approvers", "keys"):
            for at, holder in enumerate(getattr(self, section)):
                own = holder.key if section == "keys" else [holder.key]
                if not secrets.isdisjoint(own):
                    raise mistake((section, at, "key"), "is already another's key")
                if (section, holder.name) in names:
                    raise mistake((section, at, "name"), "is taken")
                secrets.update(own)
                names.add((section, holder.name))
