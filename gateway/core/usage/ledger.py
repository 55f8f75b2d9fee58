"""Use and cost by minute, hour and day. A process sums its own, and stores it every few seconds."""

import asyncio
import heapq
import math
import time
from collections import Counter, defaultdict

from gateway.core.errors import excerpt
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Count
from gateway.core.jsontext import Json, loads, to_text
from gateway.core.model import Spending
from gateway.core.policy.callers import Caller
from gateway.core.usage.quotas import NANODOLLARS

DIMENSIONS = ("user", "key", "agent", "model", "tool")
FLUSH_EVERY = 2.0

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_KEPT_FOR = {_MINUTE: 2 * _HOUR, _HOUR: 35 * _DAY, _DAY: 400 * _DAY}
_ALL = "all"  # a dimension with one row
_BY_THE_MINUTE_TOO = (_ALL, "user", "tool")
_COUNTS_A_COMMIT = 500
_BUSIEST = 8

STEPS = {"minute": (_MINUTE, 60), "hour": (_HOUR, 24), "day": (_DAY, 30)}  # of an overview, and how many

Names = tuple[str, str, str, str | None, str | None]  # one for each dimension; None is no row there


class Ledger:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._pending: dict[tuple[Names, str], int] = defaultdict(int)  # by names and measure
        self._timed_calls = 0
        self._seconds = 0.0  # of those

    def add_request(self, caller: Caller, model: str | None) -> None:
        self._pending[(caller.user, caller.key_name, caller.agent_id, model, None), "requests"] += 1

    def add_spending(self, caller: Caller, model: str, spending: Spending) -> None:
        names = caller.user, caller.key_name, caller.agent_id, model, None
        if spending.cost is None:
            self._pending[names, "unpriced_tokens"] += spending.tokens
        else:
            self._pending[names, "priced_tokens"] += spending.tokens
            self._pending[names, "nanodollars"] += round(spending.cost * NANODOLLARS)

    def add_call(
        self, caller: Caller, model: str | None, tool: str, seconds: float | None, *, failed: bool
    ) -> None:
        if seconds is not None:
            self._timed_calls += 1
            self._seconds += seconds
        names = caller.user, caller.key_name, caller.agent_id, model, tool
        self._pending[names, "calls"] += 1
        self._pending[names, "failed_calls"] += int(failed)

    async def flush(self) -> None:
        pending, self._pending, now = self._pending, defaultdict(int), int(time.time())
        sums = Counter(
            {
                (_ALL, 'timed_calls ""'): self._timed_calls,
                (_ALL, 'microseconds ""'): round(self._seconds * 1e6),
            }
        )
        self._timed_calls, self._seconds = 0, 0.0
        for (names, measure), amount in pending.items():
            for by, name in zip((*DIMENSIONS, _ALL), (*names, ""), strict=True):
                if name is not None:
                    sums[by, f"{measure} {to_text(excerpt(name, 100))}"] += amount
        counts = [
            Count(marks.usage_key(by, span, now // span * span), field, amount, seconds)
            for (by, field), amount in sums.items()
            for span, seconds in _KEPT_FOR.items()
            if amount and (span != _MINUTE or by in _BY_THE_MINUTE_TOO)
        ]
        for at in range(0, len(counts), _COUNTS_A_COMMIT):
            await self._journals.add(counts[at : at + _COUNTS_A_COMMIT])

    async def rows(self, by: str, since: float, until: float) -> list[Json]:
        """For every hour that the range touches, the heaviest users first."""
        await self.flush()
        rows = [
            _row(name, used)
            for name, used in (await self._sums(by, _buckets(since, until, time.time()))).items()
        ]
        return sorted(rows, key=lambda row: (-row["tokens"], -row["calls"], -row["requests"], row["name"]))

    async def overview(self, step: str) -> Json:
        """The last hour by `minute`, day by `hour` or month by `day`, with its busiest tools and users."""
        await self.flush()
        span, count = STEPS[step]
        latest = int(time.time()) // span * span
        buckets = [(span, latest - back * span) for back in reversed(range(count))]
        series = [_point(bucket[1], (await self._sums(_ALL, [bucket]))[""]) for bucket in buckets]
        busiest = {}
        for by in ("tool", "user"):
            rows = [_row(name, used) for name, used in (await self._sums(by, buckets)).items()]
            busiest[f"{by}s"] = heapq.nlargest(_BUSIEST, rows, key=lambda row: (row["calls"], row["tokens"]))
        return {"since": buckets[0][1], "step": span, "series": series, **busiest}

    async def _sums(self, by: str, buckets: list[tuple[int, int]]) -> dict[str, Counter[str]]:
        sums: dict[str, Counter[str]] = defaultdict(Counter)
        for span, began in buckets:
            found = await self._journals.store.lookup([key := marks.usage_key(by, span, began)])
            for field, amount in found.get(key, {}).items():
                measure, _, name = field.partition(" ")
                sums[loads(name)][measure] += int(amount)
            await asyncio.sleep(0)
        return sums


def _buckets(since: float, until: float, now: float) -> list[tuple[int, int]]:
    """Whole days as days, and the rest as hours for as long as those are kept."""
    start, end = max(since, now - _KEPT_FOR[_DAY]), min(until, now + 1)
    first, last = int(start) // _HOUR * _HOUR, math.ceil(end / _HOUR) * _HOUR
    buckets: list[tuple[int, int]] = []
    for day in range(first // _DAY * _DAY, last, _DAY) if start < end else ():
        hours = range(max(first, day), min(last, day + _DAY), _HOUR)
        is_whole = len(hours) == 24 or day < now - _KEPT_FOR[_HOUR]
        buckets += [(_DAY, day)] if is_whole else [(_HOUR, hour) for hour in hours]
    return buckets


def _row(name: str, used: Counter[str]) -> Json:
    """An unknown cost is not zero. Where only a part is known, `unpriced_tokens` says so."""
    return {
        "name": name,
        "requests": used["requests"],
        "tokens": used["priced_tokens"] + used["unpriced_tokens"],
        "cost_usd": used["nanodollars"] / NANODOLLARS if used["priced_tokens"] else None,
        "unpriced_tokens": used["unpriced_tokens"],
        "calls": used["calls"],
        "failed_calls": used["failed_calls"],
    }


def _point(began: int, used: Counter[str]) -> Json:
    measures = {name: value for name, value in _row("", used).items() if name != "name"}
    return {
        "time": began,
        **measures,
        "timed_calls": used["timed_calls"],
        "call_seconds": used["microseconds"] / 1e6,
    }
