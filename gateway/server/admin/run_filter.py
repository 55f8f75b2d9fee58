"""Which runs a query of the audit trail asks for.

A `figure` picks the rows that one of the overview's figures has counted. `usage.ledger` does the counting.
"""

from collections.abc import Mapping

from gateway.core.errors import Outcome, bad_request, excerpt
from gateway.core.jsontext import Json

_OF_THE_RUN = ("api", "key", "agent", "user", "thread", "model", "status")
_OF_A_CALL = {"tool": "name", "server": "server"}
FILTERS = (*_OF_THE_RUN, *_OF_A_CALL, "outcome", "since", "until", "failed", "figure")
_CHOICES = {
    "failed": ("true",),
    "outcome": (*Outcome, "failed"),
    "figure": ("requests", "failed_requests", "calls", "failed_calls"),
}


class RunFilter:
    def __init__(self, query: Mapping[str, str]) -> None:
        for name, choices in _CHOICES.items():
            if name in query and query[name] not in choices:
                raise bad_request(name, f"must be one of: {', '.join(choices)}")
        self._query = query
        self._figure = query.get("figure", "")
        self._is_about_calls = bool(query.keys() & {*_OF_A_CALL, "outcome"}) or self._figure.endswith("calls")

    def passes(self, run: Json) -> bool:
        query = self._query
        # A long thread's name is stored cut.
        if not all(
            str(run[name]) in (query[name], excerpt(query[name])) for name in _OF_THE_RUN if name in query
        ):
            return False
        if (self._figure and run["change"]) or (self._figure == "failed_requests" and not run["failed"]):
            return False
        if self._is_about_calls:
            return any(map(self.call_passes, run["calls"]))
        return "failed" not in query or (run["status"] or 0) >= 400 or any(map(has_failed, run["calls"]))

    def call_passes(self, call: Json) -> bool:
        """Beside a filter on calls, `failed` is about the same call."""
        query, outcome = self._query, self._query.get("outcome")
        if "failed" in query or outcome == "failed" or self._figure == "failed_calls":
            if not has_failed(call):
                return False
        elif self._figure == "calls" and call["outcome"] in (None, Outcome.PENDING):
            return False
        return outcome in (None, "failed", call["outcome"]) and all(
            call[field] == query[name] for name, field in _OF_A_CALL.items() if name in query
        )


def has_failed(call: Json) -> bool:
    return call["outcome"] not in (None, Outcome.OK, Outcome.PENDING)
