"""Turns what happens in one run into metrics, and into its line in the log."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from gateway.core.errors import excerpt
from gateway.core.journal.record import Call
from gateway.core.jsontext import Json
from gateway.core.model import Reply
from gateway.core.policy.callers import Caller
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics

OTHER = "other"  # in place of a name that the model made up
_NOBODY = Caller()
_NO_HEADERS: Mapping[str, str] = {}
_LONGEST_DELAY = 0.025


class Tally:
    """Does the bookkeeping of many runs together, which is cheaper than doing it run by run.

    It is done at once while the process has little to do, and before each scrape.
    """

    def __init__(self, log: Log) -> None:
        self.metrics = Metrics()
        self.log = log
        self.in_flight = 0
        self._chores: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self._timer: asyncio.TimerHandle | None = None

    def later(self, chore: Callable[..., None], *arguments: Any) -> None:
        self._chores.append((chore, arguments))
        if self.in_flight > 1:
            self.keep_up()
        else:
            self.catch_up()

    def keep_up(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_DELAY, self.catch_up)

    def catch_up(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        chores, self._chores, self._timer = self._chores, [], None
        for chore, arguments in chores:
            chore(*arguments)
        self.metrics.in_flight.set(self.in_flight)
        self.log.flush()

    def attempted(self, upstream: str, status: str, seconds: float) -> None:
        self.later(self.metrics.attempted, upstream, status, seconds)


class RunWatcher:
    def __init__(self, tally: Tally, api: str, headers: Mapping[str, str]) -> None:
        self._tally = tally
        self._api = api
        self._began = time.perf_counter()
        self._caller = _NOBODY
        self._model = ""
        self._rounds = 0
        self._tokens = 0
        self._calls: list[str] = []
        tally.in_flight += 1
        tally.keep_up()

    def identified(self, caller: Caller, model: str) -> None:
        self._caller, self._model = caller, model

    def round_began(self) -> Mapping[str, str]:
        self._rounds += 1
        return _NO_HEADERS

    def round_ended(self, reply: Reply) -> None:
        if reply.usage:
            self._tally.later(self._count_tokens, reply.upstream, reply.usage)

    def call_began(self, call: Call) -> Mapping[str, str]:
        return _NO_HEADERS

    def call_ended(self, call: Call) -> None:
        self._tally.later(self._count_call, call)

    def first_token(self) -> None:
        self._tally.metrics.first_token(self._caller.agent_id).observe(time.perf_counter() - self._began)

    def ended(self, run_id: str, status: int, error: str | None) -> None:
        self._tally.in_flight -= 1
        self._tally.later(self._count_run, run_id, status, error, time.perf_counter() - self._began)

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
                self._tally.metrics.tokens(upstream, self._caller.agent_id, kind).inc(count)
                self._tokens += 0 if kind == "cached" else count

    def _count_call(self, call: Call) -> None:
        server, tool = (call.findings.server, call.name) if call.findings.server else (OTHER, OTHER)
        self._calls.append(f"{tool}:{call.outcome}")
        self._tally.metrics.calls(server, tool, call.outcome).inc()
        if call.seconds is not None:
            self._tally.metrics.call_seconds(server, tool).observe(call.seconds)

    def _count_run(self, run_id: str, status: int, error: str | None, seconds: float) -> None:
        metrics, caller = self._tally.metrics, self._caller
        metrics.requests(self._api, caller.agent_id, status).inc()
        metrics.request_seconds(self._api, caller.agent_id).observe(seconds)
        if self._rounds:
            metrics.rounds(caller.agent_id).observe(self._rounds)
        self._tally.log.run(
            {
                "id": run_id,
                "api": self._api,
                "status": status,
                "key": caller.key_name,
                "agent": caller.agent_id,
                "model": excerpt(self._model, 100),
                "rounds": self._rounds,
                "calls": self._calls,
                "tokens": self._tokens,
                "seconds": round(seconds, 3),
                "error": error and excerpt(self._tally.log.redactor.error(error), 500),
            }
        )
