"""One client request, decoded. Whichever API it came by, the loop sees a Chat Completions body."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.messages import detail_of
from gateway.core.native import NativeRequest
from gateway.core.own_words import Unwrap
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.settings import Agent, Quota


class Consent(NamedTuple):
    """The user's reply to the question that a direct call has asked."""

    approval_id: str
    approved: bool | None  # None: there is no reply yet, so the question stands


class RunRequest(Struct, frozen=True):
    id: str
    api: str
    caller: Caller
    scope: Scope
    body: Json
    headers: Mapping[str, str]  # for the upstream
    agent: Agent | None = None
    can_ask_user: bool = False  # a question in the answer would reach someone who can reply
    can_wait: bool = False  # the request may be held until an operator decides
    thread: str = ""  # the client's name for the conversation
    counts_last_hour: bool = False  # with no thread, `called` is this caller's like calls of the last hour
    wants_fresh_reads: bool = False  # a call that changes nothing is sent again, and never resumed
    consent: Consent | None = None
    cancel_id: str | None = None  # by which the client can give up without hanging up
    sdk_retries: int | None = None  # how often an SDK says that it has sent this request before
    refusal_key: str | None = None  # for an SDK's retry: of the mark that its refused first try has left
    unwrap: Unwrap | None = None
    traced: bool = False  # the answer is to list the calls
    follows_calls: bool = False  # a stream is to be told of each call's steps
    sums_usage: bool = True
    idempotency_key: str | None = None
    also: tuple[Json, ...] = ()  # what else tells it from another request, where the body is a translation
    native: NativeRequest | None = None
    on_headers: Callable[[Mapping[str, str]], None] | None = None  # given each round's, for the client
    quotas: tuple[Quota, ...] = ()
    pinned: Mapping[int, str] = {}  # the run that gave a message, by its index

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))


def wants_json(body: Json) -> bool:
    return (body.get("response_format") or {}).get("type") in ("json_object", "json_schema")


def takes_prose(body: Json) -> bool:
    """Whether the client can take a question in plain words as its answer."""
    choice = body.get("tool_choice")
    mode = detail_of(choice).get("mode") if isinstance(choice, dict) else choice
    return not wants_json(body) and mode not in ("required", "any")
