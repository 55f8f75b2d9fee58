"""What a client may do that the gateway must allow for."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.core.messages.message import ASSISTANT
from gateway.core.messages.own_words import Unwrap
from gateway.core.messages.request import ModelRequest
from gateway.core.policy.callers import Scope
from gateway.core.request import RunRequest
from gateway.server.clients.clock import without_the_clock


@dataclass(frozen=True, kw_only=True)
class Habits:
    # How the client is known: by its key's `client`, its User-Agent, or how its system prompt begins.
    setting: str | None = None
    user_agents: tuple[str, ...] = ()
    prompts: re.Pattern[str] | None = None

    # It takes `usage` for the size of its context, so a sum over rounds would make it compact too early.
    reads_usage_as_context: bool = False
    # Whether the user in its body is a person, and not something that changes with each session.
    names_its_user: bool = True
    # Whether a request is for a title or a summary, and not a turn of the conversation.
    is_a_chore: Callable[[ModelRequest], bool] | None = None
    # Takes off what it puts around the user's own words.
    unwrap: Unwrap | None = None
    # The part of its system prompt that changes from turn to turn, beside the date and the time.
    changing: re.Pattern[str] | None = None
    # The header that tells apart the agents which share one thread.
    branch_header: str | None = None
    # It can show the steps of calls, so a stream tells of them.
    follows_calls: bool = False

    def applied_to(self, request: RunRequest, headers: Mapping[str, str]) -> RunRequest:
        messages = request.ask.messages
        request = replace(
            request,
            unwrap=self.unwrap,
            steady=self._steady,
            branch=headers.get(self.branch_header, "") if self.branch_header else "",
        )
        if self.is_a_chore is not None and self.is_a_chore(request.ask):
            # Without the thread's answers, it would look like the thread after a compaction.
            has_answers = any(message.role == ASSISTANT for message in messages)
            return replace(request, scope=Scope(narrowed=()), thread=request.thread if has_answers else "")
        return replace(request, follows_calls=True) if self.follows_calls else request

    def _steady(self, text: str) -> str:
        return without_the_clock(self.changing.sub("", text) if self.changing else text)
