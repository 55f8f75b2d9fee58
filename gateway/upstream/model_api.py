"""What a model API must provide: one round's request in its terms, and its answer in the loop's."""

from collections.abc import Sequence
from typing import Protocol

from gateway.core.events import Delta
from gateway.core.jsontext import Json
from gateway.core.model import Prompt, Reply


class BrokenReply(Exception):
    """The upstream's answer can't be trusted to be whole."""


class Decoder(Protocol):
    """Reads one round's answer, which is one body or a stream of events. Raises BrokenReply."""

    is_done: bool  # the stream has said that it is over

    def read_body(self, body: Json) -> Sequence[Delta]:
        """Gives what a client that asked for a stream is to be shown."""

    def read_event(self, data: bytes) -> Sequence[Delta]:
        """Gives what of the event the client is to be shown. A gateway call is never among it."""

    def finish(self) -> tuple[Reply, Sequence[Delta]]:
        """The whole reply, and what is still to be shown."""


class ModelApi(Protocol):
    """One API at one upstream."""

    path: str  # below the upstream's base URL

    def encode(self, prompt: Prompt) -> tuple[Json, Decoder]:
        """A round's request, and the decoder for its answer."""
