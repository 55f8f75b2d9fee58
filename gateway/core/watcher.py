"""The port through which metrics, the log and traces observe a run."""

from collections.abc import Mapping
from typing import Protocol

from gateway.core.journal.call import Call
from gateway.core.model import Reply, Spending
from gateway.core.policy.callers import Caller
from gateway.core.policy.patterns import Names


class Watcher(Protocol):
    """Observes one run for metrics, logs and traces. The `began` methods return headers to pass on."""

    def identified(self, caller: Caller, model: str) -> None: ...

    def recognised(self, matches: Mapping[str, int]) -> None:
        """How many of the history's answers were known in each way."""

    def round_began(self) -> Mapping[str, str]: ...

    def round_ended(self, reply: Reply) -> None: ...

    def reached_round_limit(self) -> None: ...
    def spent(self, spending: Spending) -> None: ...

    def over_quota(self, measure: str) -> None: ...

    def guard_stopped(self, tool: Names, check: str) -> None: ...

    def call_began(self, call: Call) -> Mapping[str, str]: ...

    def call_ended(self, call: Call) -> None:
        """May come after `ended`: a call outlives a client that hangs up."""

    def first_token(self) -> None: ...

    def ended(self, run_id: str, status: int, error: str | None) -> None: ...

    def left(self, run_id: str) -> None:
        """In place of `ended`, after work on a run that no client asked for."""
