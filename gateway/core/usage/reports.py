"""The ledger's sums as operators are shown them: a table by one dimension, and an overview over time."""

import asyncio
import operator
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gateway.core.jsontext import Json
from gateway.core.tasks import off_the_loop
from gateway.core.usage.ledger import Ledger
from gateway.core.usage.quotas import NANODOLLARS
from gateway.core.usage.sums import DAY, HOUR, MEASURES, MINUTE, Period, Rows

STEPS = {"minute": (MINUTE, 60), "hour": (HOUR, 24), "day": (DAY, 30)}  # of an overview, and how many
ORDERS: dict[str, Callable[[Json], Any]] = {
    "tokens": operator.itemgetter("tokens", "calls", "requests"),
    "cost": lambda row: (row["cost_usd"] or 0, row["tokens"], row["calls"]),
    "calls": operator.itemgetter("calls", "tokens"),
    "requests": operator.itemgetter("requests", "tokens"),
}
_BUSIEST = 8
_LATELY = 5  # minutes
_SLOW = 0.1  # seconds. A table that took longer to make is reused for so many times as long:
_REUSED_FOR = 30
_MAX_REUSED = 4


class Reports:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._reused: dict[object, tuple[float, list[Json]]] = {}
        self._making = asyncio.Lock()

    async def table(self, by: str, periods: Sequence[Period], order: str) -> list[Json]:
        """A row for each name, the heaviest first.

        However many consoles keep asking, the time spent on a large table is a small share of the clock's.
        """
        async with self._making:
            began, asked = time.monotonic(), (by, tuple(periods), order, self._ledger.erasures)
            self._reused = {key: kept for key, kept in self._reused.items() if kept[0] > began}
            if asked in self._reused:
                return self._reused[asked][1]
            await self._ledger.flush()
            sums = await self._ledger.sums.over(by, periods)
            rows = await off_the_loop(lambda: _sorted_rows(sums, order), size=100 * len(sums))
            if (took := time.monotonic() - began) > _SLOW and len(self._reused) < _MAX_REUSED:
                self._reused[asked] = time.monotonic() + took * _REUSED_FOR, rows
            return rows

    async def overview(self, step: str) -> Json:
        """The last hour by `minute`, day by `hour` or month by `day`, with its busiest tools and users."""
        periods = periods_of(step)
        tools, users = await self.table("tool", periods, "calls"), await self.table("user", periods, "cost")
        await self._ledger.flush()
        series = map(_point, periods, await self._ledger.sums.totals(periods))
        lately = periods_of("minute")[-_LATELY:]
        recent = list(map(_point, lately, await self._ledger.sums.totals(lately)))
        return {
            "recent": {"since": lately[0].began}
            | {name: sum(point[name] for point in recent) for name in ("requests", "failed_requests")},
            "since": periods[0].began,
            "step": periods[0].span,
            "series": list(series),
            "tools": tools[:_BUSIEST],
            "users": users[:_BUSIEST],
        }


def periods_of(step: str) -> list[Period]:
    span, count = STEPS[step]
    latest = int(time.time()) // span * span
    return [Period(span, latest - back * span) for back in reversed(range(count))]


def _sorted_rows(sums: Rows, order: str) -> list[Json]:
    rows = [{"name": name} | _figures(dict(zip(MEASURES, sums[name], strict=True))) for name in sorted(sums)]
    return sorted(rows, key=ORDERS[order], reverse=True)


def _figures(used: Mapping[str, int]) -> Json:
    """An unknown cost is not zero. Where only a part is known, `unpriced_tokens` says so."""
    return {
        "requests": used["requests"],
        "tokens": used["priced_tokens"] + used["unpriced_tokens"],
        "cost_usd": used["nanodollars"] / NANODOLLARS if used["priced_tokens"] else None,
        "unpriced_tokens": used["unpriced_tokens"],
        "calls": used["calls"],
        "failed_calls": used["failed_calls"],
    }


def _point(period: Period, amounts: list[int]) -> Json:
    used = dict(zip(MEASURES, amounts, strict=True))
    return {
        "time": period.began,
        **_figures(used),
        "failed_requests": used["failed_requests"],
        "timed_calls": used["timed_calls"],
        "call_seconds": used["microseconds"] / 1e6,
    }
