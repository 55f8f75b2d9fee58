"""What a codec must provide for its API to be served: a run's events and its answer, in that API's terms."""

from typing import Protocol

from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.messages.events import Answered, Delta, ReplyMissed


class AnswerEncoder(Protocol):
    """Encodes one run. However many rounds it takes, the client sees one answer."""

    run_id: str  # set again once the run is open, since a retry takes on the id of the run that it resumes

    async def whole(self, answer: Answered) -> Json:
        """The answer for a client that didn't ask for a stream."""

    def piece(self, event: Delta | ReplyMissed) -> bytes:
        """The frames for something that the model said. There may be none yet."""

    def aside(self, fields: Json) -> bytes:
        """Fields of the gateway's own, on an ordinary event. Some clients refuse a type they don't know."""

    def keep_alive(self) -> bytes:
        """What breaks a long silence."""

    async def ending(self, answer: Answered) -> bytes:
        """The frames that end a stream."""

    def failure(self, error: GatewayError) -> bytes:
        """How a stream that has begun ends in an error."""
