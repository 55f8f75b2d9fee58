"""Reading the ledger's counters back, at a cost that doesn't grow with the number of days.

The ledger adds to one counter for each name, measure and minute, hour or day. Reading a month of those for
20,000 users would be millions of rows. But a day that is over no longer changes, so its counters are added up
once into one value, and such values into blocks of 4, 16 and 64 days. Any range is then a few blocks and
today.

A block is only a cache. Whatever changes a past day's counter removes the blocks over it and changes a
version, and a block is stored only if that version is as it was when its reading began.
"""

import asyncio
import contextlib
import math
import operator
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from gateway.core.errors import excerpt
from gateway.core.journal import marks
from gateway.core.journal.store import Change, Conflict, Mark, Store, StoreDown
from gateway.core.jsontext import loads, to_text

MINUTE, HOUR, DAY = 60, 3600, 86400
KEPT_FOR = {MINUTE: 2 * HOUR, HOUR: 35 * DAY, DAY: 400 * DAY}
ALL = "all"  # a dimension with one row
ADD_UP_EVERY = 900.0
MEASURES = (
    "requests",
    "failed_requests",
    "calls",
    "failed_calls",
    "timed_calls",
    "microseconds",
    "priced_tokens",
    "unpriced_tokens",
    "nanodollars",
)
_POSITIONS = {measure: at for at, measure in enumerate(MEASURES)}
_BLOCKS = (64 * DAY, 16 * DAY, 4 * DAY, DAY)
_OVER_AFTER = HOUR  # past its end, a day is taken to be over

Rows = dict[str, list[int]]  # by name, an amount for each measure


class Period(NamedTuple):
    span: int
    began: int


class Sums:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def over(self, by: str, periods: Sequence[Period]) -> Rows:
        """The periods are minutes, hours or days."""
        past_days = {period.began for period in periods if is_over(period)}
        total: Rows = {}
        for period in periods:
            if not is_over(period):
                await _add(total, await self._counters(by, period))
        used = await self._days_with_use(past_days)
        for block in _blocks_of(past_days):
            await _add(total, await self._block(by, block, used))
        return total

    async def totals(self, periods: Sequence[Period]) -> list[list[int]]:
        """Everyone's use in each period."""
        found = await self._store.lookup(keys := [marks.usage_key(ALL, *period) for period in periods])
        return [
            [int(found.get(key, {}).get(counter_name(measure, ""), 0)) for measure in MEASURES]
            for key in keys
        ]

    async def add_up_past_days(self) -> None:
        """In the background, so that the first page of the day doesn't have to."""
        with contextlib.suppress(StoreDown):
            await self.over("user", [period for period in periods_in(0, math.inf) if is_over(period)])

    async def _days_with_use(self, days: Collection[int]) -> set[int]:
        keys = {marks.usage_key(ALL, DAY, day): day for day in days}
        return {keys[key] for key in await self._store.lookup(list(keys))} if keys else set()

    async def _block(self, by: str, block: Period, used_days: set[int]) -> Rows:
        if not any(block.began <= day < block.began + block.span for day in used_days):
            return {}
        found = await self._store.lookup([key := marks.usage_sums(by, *block).key, marks.SUMS_VERSION])
        if key in found:
            stored: Rows = loads(found[key][""])
            return stored
        if block.span == DAY:
            rows = await self._counters(by, block)
        else:
            rows, quarter = {}, block.span // 4
            for began in range(block.began, block.began + block.span, quarter):
                await _add(rows, await self._block(by, Period(quarter, began), used_days))
        kept = marks.usage_sums(by, *block, to_text(rows), block.began + KEPT_FOR[DAY] - time.time())
        version = marks.sums_version(found.get(marks.SUMS_VERSION, {}).get(""))
        with contextlib.suppress(Conflict, StoreDown):
            await self._store.commit(Change(marks=[kept], expected=[version]))
        return rows

    async def _counters(self, by: str, period: Period) -> Rows:
        rows: Rows = defaultdict(lambda: [0] * len(MEASURES))
        async for page in self._store.scan(marks.usage_key(by, *period), exactly=True):
            for mark in page:
                measure, _, name = mark.field.partition(" ")
                if measure in _POSITIONS:
                    rows[loads(name)][_POSITIONS[measure]] = int(mark.value or 0)
        return dict(rows)


def counter_name(measure: str, name: str) -> str:
    return f"{measure} {to_text(excerpt(name, 100))}"


def is_over(period: Period) -> bool:
    return period.span == DAY and period.began + DAY + _OVER_AFTER < time.time()


def outdating(by: str, days: Iterable[int]) -> list[Mark]:
    """The marks to commit with a change to the counters of these past days."""
    blocks = {Period(span, day // span * span) for day in days for span in _BLOCKS}
    return [marks.sums_version(secrets.token_hex(8)), *(marks.usage_sums(by, *block) for block in blocks)]


def periods_in(since: float, until: float) -> list[Period]:
    """Every hour that the range touches: whole days as days, and the rest as hours while those are kept."""
    now = time.time()
    start, end = max(since, now - KEPT_FOR[DAY]), min(until, now + 1)
    first, last = int(start) // HOUR * HOUR, math.ceil(end / HOUR) * HOUR
    periods: list[Period] = []
    for day in range(first // DAY * DAY, last, DAY) if start < end else ():
        hours = range(max(first, day), min(last, day + DAY), HOUR)
        is_whole = (first <= day and (last >= day + DAY or until > now)) or day < now - KEPT_FOR[HOUR]
        periods += [Period(DAY, day)] if is_whole else [Period(HOUR, hour) for hour in hours]
    return periods


def _blocks_of(days: set[int]) -> Iterator[Period]:
    """The fewest blocks that hold exactly these days."""
    left = set(days)
    for span in _BLOCKS:
        for began in sorted(day for day in left if day % span == 0):
            if left.issuperset(within := range(began, began + span, DAY)):
                left.difference_update(within)
                yield Period(span, began)


async def _add(total: Rows, more: Rows) -> None:
    for at, (name, amounts) in enumerate(more.items()):
        total[name] = list(map(operator.add, total[name], amounts)) if name in total else amounts
        if at % 2000 == 1999:
            await asyncio.sleep(0)  # others get their turn
