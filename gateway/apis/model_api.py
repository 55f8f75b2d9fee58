"""What a model API must provide: one round's request in its terms, and its answer in the loop's."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from gateway.apis.openai_errors import OPENAI
from gateway.config.settings import Upstream
from gateway.core.digests import digest
from gateway.core.errors import UpstreamRefusal
from gateway.core.jsontext import Json
from gateway.core.messages.events import Delta
from gateway.core.model import Prompt, Reply

_FOR_THE_CLIENT = re.compile("x-request-id|x-ratelimit-", re.IGNORECASE).match


class Decoder(Protocol):
    """Reads one round's answer, which is one body or a stream of events.

    What the upstream got wrong is a BrokenReply. Any other exception is a bug of ours.
    """

    is_done: bool  # the stream has said that it is over

    def read_body(self, body: Json) -> Sequence[Delta]:
        """Gives what a client that asked for a stream is to be shown."""

    def read_event(self, data: bytes) -> Sequence[Delta]:
        """Gives what of the event the client is to be shown. A gateway call is never among it."""

    def finish(self) -> tuple[Reply, Sequence[Delta]]:
        """The whole reply, and what is still to be shown."""


class Encoded(Struct, frozen=True):
    """One round's request, ready to be sent."""

    path: str  # below the upstream's base URL
    body: Json
    decoder: Decoder
    headers: Mapping[str, str] = {}
    dropped: Sequence[str] = ()  # what the client asked for that was left out


class ModelApi:
    """One API at one upstream. The defaults are OpenAI's ways."""

    is_lasting = False  # once this has served a model in place of another, it serves its later rounds
    standing_headers: ClassVar[dict[str, str]] = {}  # title-cased, for each request that has no such header
    next_page_param = "after"  # of its list of models

    def __init__(self, name: str, settings: Upstream) -> None:
        self.name = name
        self.settings = settings
        self.issuer = digest([name, settings.base_url])

    def encode(self, prompt: Prompt) -> Encoded:
        """Raises Unservable if the prompt holds something that this API can't be sent."""
        raise NotImplementedError

    def counting(self, request: Encoded) -> Encoded | None:
        """The request for the number of tokens in a prompt, if the API has one."""
        return None

    def after_refusal(self, prompt: Prompt, message: str) -> "ModelApi | None":
        """Another way to ask, where the message of a 400 or 404 shows that there is one."""
        return None

    def key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def read_refusal(self, body: Any) -> UpstreamRefusal | None:
        """What the client is to be told of a refusal's JSON body. With None, it gets the gateway's words."""
        return None if body is None else UpstreamRefusal(OPENAI, body)

    def headers_for_client(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The request's id and the rate limits, under OpenAI's names."""
        return {name: headers[name] for name in filter(_FOR_THE_CLIENT, headers)}

    def models_for_client(self, listed: list[Json]) -> list[Json]:
        return listed
