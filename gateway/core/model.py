"""The model port: what the loop asks of a model, whichever API serves it."""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct
from orjson import Fragment

from gateway.core.jsontext import Json, dumps
from gateway.core.messages.events import Envelope, Tell
from gateway.core.messages.message import Message
from gateway.core.messages.request import ModelRequest, ToolChoice

ACCOUNT_HEADERS = ("Authorization", "Openai-Organization", "Openai-Project")  # they travel only together

_BYTES_AROUND_A_TOOL = 80  # the most that a model API adds in declaring one


class OfferedTool:
    """A gateway tool as the model is to see it."""

    def __init__(self, name: str, description: str, parameters: Json) -> None:
        self.name = name
        self.description = description
        self.parameters = parameters
        self.size = len(dumps([name, description, parameters])) + _BYTES_AROUND_A_TOOL
        self._encoded: dict[tuple[object, int | None], Fragment] = {}

    def encoded(
        self, declare: Callable[[str, str, Json], Json], max_description_chars: int | None
    ) -> Fragment:
        """The declaration that a model API makes of the name, description and parameters, serialised once."""
        if (encoded := self._encoded.get((declare, max_description_chars))) is None:
            declaration = declare(self.name, self.description[:max_description_chars], self.parameters)
            encoded = self._encoded[declare, max_description_chars] = Fragment(dumps(declaration))
        return encoded


class Spending(Struct):
    """What one request to an upstream has used: as reported or, with no report, by estimate."""

    upstream: str
    tokens: int
    cost: float | None  # in dollars, if all of it has a price
    least_cost: float = 0.0  # of the part that has one


class Surcharges(Struct, frozen=True):
    """What a round is billed for beyond the plain price of its tokens."""

    searches: int = 0
    long_cache_writes: int = 0  # tokens that are cached for an hour
    has_others: bool = False  # a dearer tier, or a hosted tool whose price we don't know


class Prompt(Struct):
    """One round's request."""

    request: ModelRequest  # the client's. The next three take the place of its own.
    model: str
    messages: list[Message]
    choice: ToolChoice | None = None
    headers: Mapping[str, str] = {}
    offered: Container[str] = ()  # the names of all the tools
    tools: Sequence[OfferedTool] = ()  # the gateway's
    system_prompt: str = ""  # the agent's, which goes before the client's messages
    hold_text: bool = False  # stream no text: it may turn out not to be the answer
    has_fallbacks: bool = False  # more than one upstream serves the model
    is_fallback: bool = False  # an upstream earlier in the list has been tried
    on_headers: Callable[[Mapping[str, str]], None] | None = None  # given those for the client's answer
    on_spent: Callable[[Spending], None] | None = None  # told also of a round that is cut short


class ToolBudget(Struct, frozen=True):
    """How many tools a request may hold, and how many bytes the gateway's may take."""

    tools: int
    size: int  # of the gateway's tools, in bytes


class ModelTraits(NamedTuple):
    budget: ToolBudget  # the least among the fallbacks, so that any of them can take a round
    takes_images: bool  # some upstream of the model is to be shown gateway tools' images


class Reply(Struct):
    """One round's whole reply. No two calls in its message have the same id."""

    message: Message
    finish: str  # `stop`, `tool_calls`, `length`, `content_filter`, or the upstream's own word
    usage: Json | None  # as the audit trail shows it: `prompt_tokens`, `completion_tokens` and their details
    envelope: Envelope
    upstream: str
    cost: float | None = None
    surcharges: Surcharges = Surcharges()


class RelayRequest(NamedTuple):
    """A request that is only passed on."""

    path: str
    model: str | None
    data: bytes
    headers: Mapping[str, str]
    on_spent: Callable[[Spending], None]


class Recipient(Protocol):
    """Where the answer to a relayed request goes."""

    async def begin(self, headers: Mapping[str, str]) -> None: ...

    async def write(self, piece: bytes) -> None: ...


class Model(Protocol):
    def ask(self, prompt: Prompt, tell: Tell | None) -> Awaitable[Reply]:
        """The model's whole reply, or a GatewayError. `tell` is given what it says as it says it."""

    async def count_tokens(self, prompt: Prompt) -> int:
        """How many tokens the prompt has: by the upstream's count if it gives one, or else by estimate."""

    def relay(self, request: RelayRequest, recipient: Recipient) -> Awaitable[None]:
        """Pass a request on, and its answer back as it comes; or raise a GatewayError."""

    def traits(self, model: str) -> ModelTraits:
        """Raises a GatewayError if no upstream serves the model."""

    async def upstream_without_price(self, model: str) -> str | None:
        """The name of an upstream that may serve the model, and has no price for it."""

    async def list_models(self, headers: Mapping[str, str]) -> list[Json]: ...


class UpstreamHealth(NamedTuple):
    """How an upstream has been answering this process."""

    name: str
    up: bool = True  # until it has failed to serve a request
    last_error: str | None = None
    last_error_time: float | None = None
