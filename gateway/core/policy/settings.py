"""The settings that the core acts on. `gateway.config` holds the rest, and reads the file."""

import functools
import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    model_validator,
)
from pydantic_core import PydanticCustomError, PydanticKnownError

from gateway.core.policy.conditions import Expression
from gateway.core.policy.labels import Label
from gateway.core.policy.regexes import Regex

ADMIN = "admin"  # the admin key's name, as a caller and as an approver

Action = Literal["allow", "ask", "deny"]
Approver = Literal["user", "operator"]
Text = Annotated[str, Field(min_length=1)]
Patterns = tuple[Text, ...]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[int, Field(ge=0, le=10**15)]

_MEASURES = ("requests", "tokens", "usd", "calls", "sum")


def _compile(source: object) -> Expression:
    if not isinstance(source, str):
        raise PydanticKnownError("string_type")
    return Expression(source)


def _compile_regex(source: object) -> Regex:
    if not isinstance(source, str):
        raise PydanticKnownError("string_type")
    return Regex(source)


_AS_WRITTEN = PlainSerializer(lambda compiled: compiled.source)
Cel = Annotated[Expression, PlainValidator(_compile, json_schema_input_type=str), _AS_WRITTEN]


class Section(BaseModel):
    """A frozen group of settings. A null is an absent key; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in valid:
                if (name := str(key).partition(":")[0]) != str(key):  # the rest may be a secret
                    raise mistake((), f"needs a space after `{name}:`")
                nearest = get_close_matches(str(key), valid, n=1, cutoff=0)[0]
                raise mistake(key, f"is an unknown key; the nearest valid one is `{nearest}`")
        return {key: value for key, value in data.items() if value is not None}


def mistake(key: str | tuple[str | int, ...], problem: str) -> PydanticCustomError:
    """A validation error that points below the section being checked, so that its line can be found."""
    below = key if isinstance(key, tuple) else (key,)
    return PydanticCustomError("mistake", "{problem}", {"below": below, "problem": problem})


class Limits(Section):
    max_rounds: PositiveInt = 25
    max_calls_per_round: PositiveInt = 64
    max_result_chars: PositiveInt = 40_000
    max_kept_bytes: NonNegativeInt = 64 * 1024 * 1024
    file_link_hours: float = Field(default=24, ge=0, le=876_000)
    max_restored_chars: NonNegativeInt = 200_000
    max_request_bytes: PositiveInt = 32 * 1024 * 1024
    max_runs_in_flight: PositiveInt = 4096
    keepalive: Seconds = 10
    approval_timeout: Seconds = 300
    retention_days: float = Field(default=7, gt=0, le=36_500)

    @property
    def retention(self) -> float:
        return self.retention_days * 86400


class Audit(Section):
    transcripts: bool = False  # a run keeps its question and its answer
    retention_days: float | None = Field(default=None, gt=0, le=36_500)  # None: as in `limits`


class Rule(Section):
    tool: Text
    action: Action
    when: Cel | None = None
    approver: Approver | None = None
    approvers: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None  # None: every operator
    wait: bool = True  # the request is held for the operator
    timeout: Seconds | None = None  # None: the limit `approval_timeout`
    reason: str | None = None
    confirm: bool | None = None  # false: the tool's own need for confirmation is waived
    guard: bool | None = None  # false: the guard leaves the calls that it matches alone

    @model_validator(mode="after")
    def _check_approver(self) -> Self:
        if self.action == "ask" and self.approver is None:
            raise mistake("action", "is `ask`, so the rule needs `approver: user` or `approver: operator`")
        for name in ("approver", "timeout"):
            if self.action != "ask" and name in self.model_fields_set:
                raise mistake(name, "only goes with `action: ask`")
        for name in ("confirm", "guard"):
            if self.action != "allow" and name in self.model_fields_set:
                raise mistake(name, "only goes with `action: allow`")
        for name in ("approvers", "wait"):
            if self.approver != "operator" and name in self.model_fields_set:
                raise mistake(name, "only goes with `approver: operator`")
        return self


class Once(Section):
    tool: Text
    per: Cel
    days: float | None = Field(default=None, gt=0, le=36_500)  # None: a claim lasts until it is released


class Bind(Section):
    """An argument that the gateway sets, whatever the caller wrote."""

    tool: Text
    argument: Text
    value: Cel


class GuardSettings(Section):
    action: Literal["ask", "deny", "record", "off"] = "ask"
    approver: Approver = "user"
    known: Patterns = ()
    follow_links: bool = True


class Permissions(Section):
    default: Action = "allow"
    rules: tuple[Rule, ...] = ()
    once: tuple[Once, ...] = ()
    bind: tuple[Bind, ...] = ()


class Redact(Section):
    tool: Text = "*"
    pattern: Annotated[Regex, PlainValidator(_compile_regex, json_schema_input_type=str), _AS_WRITTEN]


class QuestionWording(Section):
    """How the user is asked for approval, and what counts as a yes besides the usual words."""

    accept: tuple[Text, ...] = ()
    question: Text = "Reply `yes` to go ahead, or `no` to decline."


class ServerOptions(Section):
    """What every kind of tool server takes."""

    timeout: Seconds = 30  # without an answer or any progress
    max_timeout: Seconds = 600
    max_result_chars: PositiveInt | None = None  # None: as in `limits`
    prefix: str = ""
    plugin: bool = False
    pin: bool = False
    read_only: Patterns = ()
    requires_confirmation: Patterns = ()
    untrusted: Patterns = ()
    trusted: Patterns = ()
    targets: dict[Text, tuple[Text, ...]] = Field(
        default_factory=dict
    )  # by a pattern of tools: their arguments
    max_concurrent_calls: PositiveInt = 64
    refresh: Seconds = 5

    @property
    def default_label(self) -> Label:
        """Of its tools that the operator has not labelled."""
        return Label.UNLABELLED

    @property
    def believes_hints(self) -> bool:
        return False

    @property
    def longest_call(self) -> float:
        return max(self.timeout, self.max_timeout)

    @property
    def sends_defaults(self) -> bool:
        """Whether an optional argument that the model left out is sent with its schema's default."""
        return True

    @property
    def needs_callers_token(self) -> bool:
        return False

    @property
    def is_per_user(self) -> bool:
        """Whether a call goes out in its user's own session, or under their own sign-in."""
        return False


class ScriptOptions(ServerOptions):
    """Of the server that runs the model's scripts."""

    only: Patterns = ()  # the tools that are left out of the model's list, to be called from scripts
    max_calls: PositiveInt = 1000
    cpu_seconds: Seconds = 10
    memory_mb: int = Field(default=256, ge=16)

    @property
    def default_label(self) -> Label:
        return Label.NEUTRAL


class Quota(Section):
    per: Literal["user", "key"]
    every: Literal["minute", "hour", "day", "month"]
    requests: Amount | None = None
    tokens: Amount | None = None
    usd: Annotated[float, Field(ge=0, le=1e6)] | None = None
    calls: Amount | None = None
    sum: Cel | None = None  # each call's amount
    max: Annotated[float, Field(ge=0, le=1e9)] | None = None  # of those amounts
    tool: Text = "*"

    @functools.cached_property
    def measure(self) -> str:
        return next(name for name in _MEASURES if getattr(self, name) is not None)

    @model_validator(mode="after")
    def _check_measure(self) -> Self:
        if sum(getattr(self, name) is not None for name in _MEASURES) != 1:
            raise mistake((), "needs exactly one of `requests`, `tokens`, `usd`, `calls` and `sum`")
        if (self.sum is None) != (self.max is None):
            raise mistake((), "needs both `sum` and `max`, or neither")
        if "tool" in self.model_fields_set and self.calls is None and self.sum is None:
            raise mistake("tool", "only goes with `calls` or `sum`")
        return self


class ToolLists(Section):
    allowed_tools: Patterns | None = None  # None: all
    excluded_tools: Patterns = ()


class KeyGrants(ToolLists):
    """What a client key may use."""

    name: Text
    agents: tuple[Text, ...] | None = None  # None: every agent and model
    require_user: bool = False
    quotas: tuple[Quota, ...] = ()


class Agent(ToolLists):
    model_id: Text
    system_prompt: str = ""
    plugins: tuple[Text, ...] = ()
    max_rounds: PositiveInt | None = Field(default=None, exclude_if=lambda rounds: rounds is None)


def check_agent_id(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.:@/ -]{0,127}", value):
        raise ValueError(
            "must be up to 128 letters, digits, spaces or `_.:@/-`, and begin with a letter or digit"
        )
    return value


AgentId = Annotated[str, AfterValidator(check_agent_id)]
