"""The model port: what the loop asks of a model, whichever API serves it."""

from collections.abc import AsyncGenerator, Container, Mapping
from typing import NamedTuple, Protocol

from gateway.core.events import ChunkReceived, TextAdded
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


class Model(Protocol):
    def ask(self, prompt: Prompt) -> AsyncGenerator[ChunkReceived | TextAdded | Reply]:
        """What the model says, if the prompt is streamed, and then its whole reply; or a GatewayError."""

    def relay(self, request: RelayRequest) -> AsyncGenerator[Mapping[str, str] | bytes]:
        """The answer's headers, and then its body as it comes; or a GatewayError."""

    def max_tools(self, model: str) -> int: ...

    async def list_models(self, headers: Mapping[str, str]) -> list[Json]: ...
