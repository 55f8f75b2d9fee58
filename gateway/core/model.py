"""The model port: what the loop asks of a model, whichever API serves it."""

from collections.abc import Awaitable, Container, Mapping
from typing import NamedTuple, Protocol

from gateway.core.events import Tell
from gateway.core.jsontext import Json


class Prompt(NamedTuple):
    """One round's request."""

    body: Json
    headers: Mapping[str, str]
    offered: Container[str]
    hold_text: bool = False  # stream no text: it may turn out not to be the answer


class Reply(NamedTuple):
    """One round's whole reply. Each call in the message has its own id, and text as its arguments."""

    message: Json
    finish: str
    usage: Json | None
    envelope: Json
    choice: Json
    upstream: str


class RelayRequest(NamedTuple):
    """A request that is only passed on."""

    path: str
    model: str | None
    data: bytes
    headers: Mapping[str, str]


class Recipient(Protocol):
    """Where the answer to a relayed request goes."""

    async def begin(self, headers: Mapping[str, str]) -> None: ...

    async def write(self, piece: bytes) -> None: ...


class Model(Protocol):
    def ask(self, prompt: Prompt, tell: Tell | None) -> Awaitable[Reply]:
        """The model's whole reply, or a GatewayError. `tell` is given what it says as it says it."""

    def relay(self, request: RelayRequest, recipient: Recipient) -> Awaitable[None]:
        """Pass a request on, and its answer back as it comes; or raise a GatewayError."""

    def max_tools(self, model: str) -> int: ...

    async def list_models(self, headers: Mapping[str, str]) -> list[Json]: ...
