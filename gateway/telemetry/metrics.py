"""The Prometheus metrics. Label values come from the configuration and the tool lists alone."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
    multiprocess,
    values,
)
from prometheus_client.core import GaugeMetricFamily, Metric

from gateway.core.catalog.supervisor import SupervisedServer

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_LAGS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ROUNDS = (1, 2, 3, 4, 6, 8, 11, 20, 50)


_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def share_between_workers(folder: str) -> None:
    """Call before forking. Each worker then counts in files there, and any of them can sum them all."""
    os.environ[_SHARED_FOLDER] = folder
    values.ValueClass = values.MultiProcessValue()  # type: ignore[no-untyped-call]


def forget_worker(pid: int) -> None:
    """Its counts stay, and its runs are no longer in flight."""
    multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


class Metrics:
    """Each labelled metric is a function from its label values to a cached child."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        if _SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return functools.cache(Counter(f"gateway_{name}", meaning, labels, registry=registry).labels)

        def histogram(
            name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _SECONDS
        ) -> Callable[..., Histogram]:
            metric = Histogram(f"gateway_{name}", meaning, labels, registry=registry, buckets=buckets)
            return functools.cache(metric.labels)

        self.requests = counter("requests_total", "Client requests.", "api", "agent", "status")
        self.request_seconds = histogram(
            "request_duration_seconds", "Time for a client request.", "api", "agent"
        )
        self.calls = counter("tool_calls_total", "Gateway tool calls.", "server", "tool", "outcome")
        self.call_seconds = histogram(
            "tool_duration_seconds", "Time for a call that was sent.", "server", "tool"
        )
        self.attempts = counter("upstream_requests_total", "Attempts at an upstream.", "upstream", "status")
        self.attempt_seconds = histogram("upstream_duration_seconds", "Time for an attempt.", "upstream")
        self.tokens = counter("tokens_total", "Tokens that upstreams reported.", "upstream", "agent", "kind")
        self.cost = counter(
            "cost_usd_total", "Dollars spent on models with a known price.", "upstream", "agent"
        )
        self.quota_refusals = counter(
            "quota_refusals_total", "Requests and calls over a quota.", "key", "quota"
        )
        self.earlier_answers = counter(
            "earlier_answers_total", "Answers in clients' histories, by how each was known.", "agent", "match"
        )
        self.guard_stops = counter(
            "guard_stops_total", "Calls that the guard stopped.", "server", "tool", "check"
        )
        self.round_limits = counter("round_limit_total", "Runs that used all their rounds.", "agent")
        self.rounds = histogram("rounds", "Requests to the model in one run.", "agent", buckets=_ROUNDS)
        self.first_token = histogram("first_token_seconds", "Time until a stream's first output.", "agent")
        self.reload_failures = Counter(
            "gateway_reload_failures_total",
            "Reloads that left the old configuration in force.",
            registry=registry,
        )
        self.log_lines_dropped = Counter(
            "gateway_log_lines_dropped_total",
            "Lines of the log that could not be written.",
            registry=registry,
        )
        self.loop_lag = Histogram(
            "gateway_event_loop_lag_seconds",
            "How late a timer fires, sampled five times a second.",
            registry=registry,
            buckets=_LAGS,
        )
        self.in_flight = Gauge(
            "gateway_runs_in_flight", "Requests being served.", registry=registry, multiprocess_mode="livesum"
        )

    def attempted(self, upstream: str, status: str, seconds: float) -> None:
        self.attempts(upstream, status).inc()
        self.attempt_seconds(upstream).observe(seconds)

    def render(
        self,
        servers: Sequence[SupervisedServer],
        logins: Mapping[str, bool],
        approvals: int,
        *,
        store_up: bool,
    ) -> bytes:
        """What is read at each scrape is the same for every worker, so it is not summed."""
        health = GaugeMetricFamily("gateway_tool_server_up", "1 if the server answers.", labels=["server"])
        withheld = GaugeMetricFamily(
            "gateway_tools_withheld", "Tools that differ from their pins.", labels=["server"]
        )
        for server in servers:
            health.add_metric([server.name], server.up)
            if server.options.pin:
                withheld.add_metric([server.name], len(server.withheld))
        needs_login = GaugeMetricFamily(
            "gateway_tool_server_needs_login", "1 if an operator must sign in.", labels=["server"]
        )
        for name, is_needed in logins.items():
            needs_login.add_metric([name], is_needed)
        waiting = GaugeMetricFamily(
            "gateway_approvals_pending", "Calls that wait for an operator.", approvals
        )
        store = GaugeMetricFamily("gateway_store_up", "1 if the store can be written.", store_up)
        return generate_latest(
            _Families([*self._registry.collect(), health, withheld, needs_login, waiting, store])
        )


@dataclass
class _Families:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families
