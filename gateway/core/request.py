"""One client request, decoded: who sent it, what it asks for, and how the client can be answered."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from gateway.core.messages.own_words import Unwrap
from gateway.core.messages.request import ModelRequest
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.settings import Agent, Quota

NO_CONVERSATION = ModelRequest("", "", [])


class DirectCall(NamedTuple):
    """A call that the client makes itself, with no model."""

    name: str
    arguments: str


class Consent(NamedTuple):
    """The user's reply to the question that a direct call has asked."""

    approval_id: str
    approved: bool | None  # None: there is no reply yet, so the question stands


class RunRequest(Struct, frozen=True):
    """It asks for a model's answer (`ask`), or for one tool's result (`call`)."""

    id: str
    api: str  # as the audit trail and the metrics name it
    caller: Caller
    scope: Scope
    ask: ModelRequest = NO_CONVERSATION
    call: DirectCall | None = None
    agent: Agent | None = None
    quotas: tuple[Quota, ...] = ()
    headers: Mapping[str, str] = {}  # for the upstream

    # What ties it to other requests.
    thread: str = ""  # the client's name for the conversation
    counts_last_hour: bool = False  # with no thread, `called` is this caller's like calls of the last hour
    idempotency_key: str | None = None
    sdk_retries: int | None = None  # how often an SDK says that it has sent this request before
    refusal_key: str | None = None  # for an SDK's retry: of the mark that its refused first try has left
    wants_fresh_reads: bool = False  # a call that changes nothing is sent again, and never resumed
    cancel_id: str | None = None  # by which the client can give up without hanging up
    consent: Consent | None = None
    pinned: Mapping[int, str] = {}  # by a message's index, the run that is known to have given it
    unwrap: Unwrap | None = None
    steady: Callable[[str], str] | None = None  # takes out of a system prompt what changes from turn to turn
    branch: str = ""  # which of several agents is asking, where they share the thread

    # How its client can be answered.
    can_ask_user: bool = False  # a question in the answer would reach someone who can reply
    can_wait: bool = False  # the request may be held until an operator decides
    traced: bool = False  # the answer is to list the calls
    follows_calls: bool = False  # a stream is to be told of each call's steps
    sums_usage: bool = True
    on_headers: Callable[[Mapping[str, str]], None] | None = None  # given each round's, for the client

    @property
    def model(self) -> str:
        """The model that is to be asked. It is empty for a direct call."""
        return self.agent.model_id if self.agent else self.ask.model
