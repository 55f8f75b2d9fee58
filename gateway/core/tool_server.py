"""What a tool server lists, what it is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.policy.callers import key_id

MAX_REPLY_BYTES = 16 * 1024 * 1024


def _unchanged(arguments: Json) -> Json:
    return arguments


def _never(_argument: str) -> bool:
    return False


class Hint(StrEnum):
    """What a server says of its own tool. Only a hint that restricts is believed without being asked to."""

    DESTRUCTIVE = "destructive"
    READ_ONLY = "read_only"
    OPEN_WORLD = "open_world"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json
    output_schema: Json | None = None
    read_only: bool | Callable[[Json], bool] = False  # a function says it of each call's arguments
    requires_confirmation: bool | Callable[[Json], bool] = False
    stateful: bool = False
    # Gives the valid arguments their final form before rules see them, or raises a ToolFailure.
    refine: Callable[[Json], Json] = _unchanged
    # Spells refined arguments as the values that the gateway will convert them to, or raises a ToolFailure.
    canonical: Callable[[Json], Json] = _unchanged
    hints: frozenset[str] = frozenset()
    # Whether a null within this argument means "remove it", as in a merge patch, and not "I give none".
    null_removes: Callable[[str], bool] = _never

    @classmethod
    def from_json(cls, entry: Json) -> "ToolSpec":
        """From an entry of the `http` protocol. A flag that isn't plainly set takes its safer value."""
        return cls(
            name=entry["name"],
            description=str(entry.get("description") or ""),
            parameters=entry.get("parameters") or {"type": "object"},
            output_schema=entry.get("output_schema"),
            read_only=entry.get("read_only") is True,
            requires_confirmation=bool(entry.get("requires_confirmation")),
            stateful=entry.get("stateful") is True,
            hints=frozenset(hint for hint in Hint if hint in _as_list(entry.get("hints"))),
        )

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
            "output_schema": self.output_schema,
            "read_only": self.read_only is True,
            "requires_confirmation": bool(self.requires_confirmation),
            "stateful": self.stateful,
            "hints": sorted(self.hints),
        }


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@dataclass(frozen=True, slots=True)
class Listing:
    tools: Sequence[ToolSpec]
    problems: Sequence[str] = ()  # such as a tool that had to be left out


class Invocation(Struct, frozen=True):
    tool: str
    arguments: Json
    idempotency_key: str
    run_id: str
    key: str
    user: str
    progress: Callable[[Json], None]
    state: Json
    trace: Mapping[str, str]
    is_verified: bool = False  # of the user
    key_serial: str = ""  # as in `Caller`
    bearer: str = ""  # a token to send with this one call

    @property
    def key_id(self) -> str:
        return key_id(self.key, self.key_serial)

    def headers(self) -> dict[str, str]:
        """What every transport tells a tool about a call. The client's key is not among it."""
        return {
            "Idempotency-Key": self.idempotency_key,
            "X-Gateway-Run-Id": self.run_id,
            "X-Gateway-Key": self.key and quote(self.key, safe=""),
            "X-Gateway-User": self.user and quote(self.user, safe="", errors="replace"),
            **self.trace,
            **({"Authorization": f"Bearer {self.bearer}"} if self.bearer else {}),
        }


class Data(NamedTuple):
    """A JSON value that a tool gave."""

    value: Any


class Blob(NamedTuple):
    """An image, or other bytes that are not text."""

    media_type: str | None
    content: bytes


class Resource(NamedTuple):
    """Says that the next part is the content of a named resource."""

    uri: str
    media_type: str | None


Part = str | Data | Blob | Resource


def part_of(value: Any) -> Part:
    """A JSON string counts as text."""
    return value if isinstance(value, str) else Data(value)


class Output(Struct, frozen=True):
    """What a tool answered, before any check."""

    parts: Sequence[Part]
    structured: Any = None  # what the output schema describes, where that is not among the parts
    state: Json | None = None
    notes: Sequence[str] = ()  # what the model is told besides, and a direct call's body leaves out


class ToolServer(Protocol):
    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        """Connect if need be, and list. The server calls `changed` when it should be asked again."""

    async def call(self, invocation: Invocation) -> Output:
        """Send one call at most once. A ToolFailure says whether it may have run."""

    async def close(self) -> None: ...
