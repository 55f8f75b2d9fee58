"""Use and cost by hour and by day. A process sums its own, and adds it to the store every few seconds."""

import asyncio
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

_HOUR, _DAY = 3600, 86400
_KEPT_FOR = {_HOUR: 35 * _DAY, _DAY: 400 * _DAY}
_COUNTS_A_COMMIT = 500

Names = tuple[str, str, str, str | None, str | None]  # one for each dimension; None is no row there


class Ledger:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._pending: dict[tuple[Names, str], int] = defaultdict(int)  # by names and measure

    def add_request(self, caller: Caller, model: str | None) -> None:
        self._pending[(caller.user, caller.key_name, caller.agent_id, model, None), "requests"] += 1

    def add_spending(self, caller: Caller, model: str, spending: Spending) -> None:
        names = caller.user, caller.key_name, caller.agent_id, model, None
        if spending.cost is None:
            self._pending[names, "unpriced_tokens"] += spending.tokens
        else:
            self._pending[names, "priced_tokens"] += spending.tokens
            self._pending[names, "nanodollars"] += round(spending.cost * NANODOLLARS)

    def add_call(self, caller: Caller, model: str | None, tool: str, *, failed: bool) -> None:
        names = caller.user, caller.key_name, caller.agent_id, model, tool
        self._pending[names, "calls"] += 1
        self._pending[names, "failed_calls"] += int(failed)

    async def flush(self) -> None:
        pending, self._pending, now = self._pending, defaultdict(int), int(time.time())
        sums: Counter[tuple[str, str]] = Counter()
        for (names, measure), amount in pending.items():
            for by, name in zip(DIMENSIONS, names, strict=True):
                if name is not None and amount:
                    sums[by, f"{measure} {to_text(excerpt(name, 100))}"] += amount
        counts = [
            Count(marks.usage_key(by, span, now // span * span), field, amount, seconds)
            for (by, field), amount in sums.items()
            for span, seconds in _KEPT_FOR.items()
        ]
        for at in range(0, len(counts), _COUNTS_A_COMMIT):
            await self._journals.add(counts[at : at + _COUNTS_A_COMMIT])

    async def rows(self, by: str, since: float, until: float) -> list[Json]:
        """For every hour that the range touches, the heaviest users first."""
        await self.flush()
        sums: dict[str, Counter[str]] = defaultdict(Counter)
        for span, began in _buckets(since, until, time.time()):
            found = await self._journals.store.lookup([key := marks.usage_key(by, span, began)])
            for field, amount in found.get(key, {}).items():
                measure, _, name = field.partition(" ")
                sums[name][measure] += int(amount)
            await asyncio.sleep(0)
        rows = [_row(loads(name), used) for name, used in sums.items()]
        return sorted(rows, key=lambda row: (-row["tokens"], -row["calls"], -row["requests"], row["name"]))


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
