"""Turns what happens in one run into metrics, and into its line in the log."""

import time
from collections.abc import Mapping

from gateway.core.errors import excerpt
from gateway.core.journal.call import Call
from gateway.core.jsontext import Json
from gateway.core.model import Reply, Spending
from gateway.core.policy.callers import Caller
from gateway.core.policy.patterns import Names
from gateway.core.usage.ledger import OTHER, Ledger
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics

_NOBODY = Caller()
_NO_HEADERS: Mapping[str, str] = {}


class RunWatcher:
    def __init__(
        self, metrics: Metrics, log: Log, ledger: Ledger, api: str, headers: Mapping[str, str]
    ) -> None:
        self._metrics = metrics
        self._log = log
        self._ledger = ledger
        self._api = api
        self._began = time.perf_counter()
        self._caller = _NOBODY
        self._model = ""
        self._rounds = 0
        self._tokens = 0
        self._has_spent = False
        self._was_refused = False
        self._calls: list[str] = []
        self._ended_run: str | None = None
        metrics.in_flight.inc()

    def identified(self, caller: Caller, model: str) -> None:
        self._caller, self._model = caller, model

    def recognised(self, matches: Mapping[str, int]) -> None:
        for match, count in matches.items():
            self._metrics.earlier_answers(self._caller.agent_id, match).inc(count)

    def round_began(self) -> Mapping[str, str]:
        self._rounds += 1
        return _NO_HEADERS

    def round_ended(self, reply: Reply) -> None:
        if reply.usage:
            self._count_tokens(reply.upstream, reply.usage)

    def reached_round_limit(self) -> None:
        self._metrics.round_limits(self._caller.agent_id).inc()

    def spent(self, spending: Spending) -> None:
        self._has_spent = True
        self._ledger.add_spending(self._caller, self._model, spending)
        if spending.cost is not None:
            self._metrics.cost(spending.upstream, self._caller.agent_id).inc(spending.cost)

    def over_quota(self, measure: str) -> None:
        self._was_refused = measure not in ("calls", "sum")
        self._metrics.quota_refusals(self._caller.key_name, measure).inc()

    def guard_stopped(self, tool: Names, check: str) -> None:
        self._metrics.guard_stops(tool.server, tool.offered, check).inc()

    def call_began(self, call: Call) -> Mapping[str, str]:
        return _NO_HEADERS

    def first_token(self) -> None:
        self._metrics.first_token(self._caller.agent_id).observe(time.perf_counter() - self._began)

    def call_ended(self, call: Call) -> None:
        server, tool = (call.report.server, call.name) if call.report.server else (OTHER, OTHER)
        self._calls.append(f"{tool}:{call.outcome}")
        self._metrics.calls(server, tool, call.outcome).inc()
        if call.seconds is not None:
            self._metrics.call_seconds(server, tool).observe(call.seconds)
        if self._ended_run is not None:
            self._log_calls("late call", self._ended_run, self._calls[-1:])

    def ended(self, run_id: str, status: int, error: str | None) -> None:
        metrics, caller, seconds = self._metrics, self._caller, time.perf_counter() - self._began
        self._ended_run = run_id
        metrics.in_flight.dec()
        metrics.requests(self._api, caller.agent_id, status).inc()
        metrics.request_seconds(self._api, caller.agent_id).observe(seconds)
        if self._rounds:
            metrics.rounds(caller.agent_id).observe(self._rounds)
        if (self._model or self._calls or self._has_spent) and not self._was_refused:
            self._ledger.add_request(caller, self._model if self._has_spent else None)
        self._log.run(
            {
                "id": run_id,
                "api": self._api,
                "status": status,
                "key": caller.key_name,
                "agent": caller.agent_id,
                "user": excerpt(caller.user),
                "model": excerpt(self._model, 100),
                "rounds": self._rounds,
                "calls": self._calls,
                "tokens": self._tokens,
                "seconds": round(seconds, 3),
                "error": error and excerpt(self._log.redactor.error(error), 500),
            }
        )

    def left(self, run_id: str) -> None:
        self._metrics.in_flight.dec()
        if self._calls:
            self._log_calls("deferred call", run_id, self._calls)

    def _log_calls(self, message: str, run_id: str, calls: list[str]) -> None:
        """For calls that are in no request's line."""
        caller = self._caller
        who = {"key": caller.key_name, "agent": caller.agent_id, "user": excerpt(caller.user)}
        self._log.run({"message": message, "id": run_id, **who, "calls": calls})

    def _count_tokens(self, upstream: str, usage: Json) -> None:
        details = usage.get("prompt_tokens_details")
        cached = details.get("cached_tokens") if isinstance(details, dict) else None
        counts = {
            "prompt": usage.get("prompt_tokens"),
            "completion": usage.get("completion_tokens"),
            "cached": cached or usage.get("prompt_cache_hit_tokens"),  # the latter is DeepSeek's
        }
        for kind, count in counts.items():
            if type(count) is int and 0 < count < 2**53:
                self._metrics.tokens(upstream, self._caller.agent_id, kind).inc(count)
                self._tokens += 0 if kind == "cached" else count
