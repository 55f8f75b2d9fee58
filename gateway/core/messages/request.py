"""What a client asks of the model."""

from collections.abc import Sequence

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.messages.message import Message

MANY_MESSAGES = 2000  # a longer history is gone through off the event loop


class ChosenTool(Struct, frozen=True):
    name: str  # empty for a tool that has none, such as a provider's own search
    raw: Json  # as the codec read it


class ToolChoice(Struct, frozen=True):
    """Which tools the model may call, and whether it must call one."""

    mode: str  # `none`, `auto`, or a word for "it must"
    among: tuple[ChosenTool, ...] | None = None  # None: any tool
    names_one: bool = False  # it must call the one tool in `among`

    @property
    def forces_a_call(self) -> bool:
        return self.mode in ("required", "any")


class ModelRequest(Struct, frozen=True):
    """The conversation, and those of the client's wishes that the core acts on.

    The last three fields are for the codecs. The core only hashes them, to know a request when it comes
    again.
    """

    api: str
    model: str
    messages: list[Message]
    client_tools: Sequence[str] = ()  # the name of each tool that the client declared; empty if it has none
    choice: ToolChoice | None = None
    is_streamed: bool = False
    is_sequential: bool = False  # the calls of one reply must run in order
    wants_json: bool = False
    wants_several_answers: bool = False
    takes_gateway_tools: bool = True
    options: Json = {}  # every setting, in the one form that all codecs can read
    own_options: Json | None = None  # those that only an upstream of the same API can be sent
    raw: object = None  # whatever else its codec keeps

    @property
    def takes_prose(self) -> bool:
        """Whether the client can take a question in plain words as its answer."""
        must_call = self.choice is not None and self.choice.forces_a_call and not self.choice.names_one
        return not (self.wants_json or must_call)
