"""Use and cost by minute, hour and day. A process sums its own, and stores that every few seconds.

Calls, and the total of requests, are counted from the journals' news, under the time at which their run
began. So those figures are exactly the rows that the audit trail lists. Tokens and cost are counted as they
are spent, since a relayed request or a round that broke off costs money too.
"""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from gateway.core.errors import Outcome
from gateway.core.journal import marks
from gateway.core.journal.call import Call
from gateway.core.journal.entries import RunOpened
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import BEAT
from gateway.core.journal.news import Happened, News
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import time_of
from gateway.core.journal.store import Change, Conflict, Count, Mark
from gateway.core.model import Spending
from gateway.core.policy.callers import Caller
from gateway.core.usage.quotas import NANODOLLARS
from gateway.core.usage.sums import (
    ALL,
    DAY,
    KEPT_FOR,
    MEASURES,
    MINUTE,
    Period,
    Sums,
    counter_name,
    is_over,
    outdating,
)

DIMENSIONS = ("user", "key", "agent", "model", "tool")
FLUSH_EVERY = 2.0
OTHER = "other"  # in place of a name that the model made up
ERASED = "(erased)"  # in place of the names of users who have been erased
_COUNTS_A_COMMIT = 500

Names = tuple[str | None, ...]  # one for each dimension, and then for ALL. None is no row there.
_ONLY_IN_ALL: Names = (None, None, None, None, None, "")


class Ledger:
    def __init__(self, journals: Journals) -> None:
        self.sums = Sums(journals.store)
        self.erasures = 0  # so far, in this process
        self._journals = journals
        self._pending: dict[tuple[int, Names, str], int] = defaultdict(int)  # by minute, names and measure
        self._keys_used: set[str] = set()
        self._flushing = asyncio.Lock()
        journals.listeners.append(self._hear)

    def note_use(self, key_id: str) -> None:
        self._keys_used.add(key_id)

    def add_request(self, caller: Caller, model: str | None) -> None:
        self._add(time.time(), (caller.user, caller.key_name, caller.agent_id, model, None, None), "requests")

    def add_spending(self, caller: Caller, model: str, spending: Spending) -> None:
        names, now = (caller.user, caller.key_name, caller.agent_id, model, None, ""), time.time()
        if spending.cost is None:
            self._add(now, names, "unpriced_tokens", spending.tokens)
        else:
            self._add(now, names, "priced_tokens", spending.tokens)
            self._add(now, names, "nanodollars", round(spending.cost * NANODOLLARS))

    async def flush(self) -> None:
        async with self._flushing:
            pending, self._pending = self._pending, defaultdict(int)
            used, self._keys_used = self._keys_used - {""}, set()
            for change in _changes_for(pending):
                await self._journals.write_when_possible(change)
            if used:
                await self._journals.write_when_possible(
                    Change(marks=[marks.key_use(key, time.time()) for key in used])
                )

    async def close(self) -> None:
        await self._journals.work.wait(BEAT)  # requests that were cut off are recording that
        await self.flush()

    async def last_uses(self) -> dict[str, int]:
        """When each key was last used, by its id."""
        await self.flush()
        found = await self._journals.store.lookup([marks.KEY_USE])
        return {key_id: int(moment) for key_id, moment in found.get(marks.KEY_USE, {}).items()}

    async def forget(self, user: str, last_seen: float) -> None:
        """Move all that is counted under a user's name to ERASED."""
        await asyncio.sleep(
            min(last_seen + 1.5 * FLUSH_EVERY - time.time(), 1.5 * FLUSH_EVERY)
        )  # for other processes
        await self.flush()
        now, store = int(time.time()), self._journals.store
        for span, kept_for in KEPT_FOR.items():
            moments = range((now - kept_for) // span * span - span, now + span, span)
            for at in range(0, len(moments), _COUNTS_A_COMMIT // len(MEASURES)):
                some = moments[at : at + _COUNTS_A_COMMIT // len(MEASURES)]
                places = [
                    (marks.usage_key("user", span, began), counter_name(measure, user))
                    for began in some
                    for measure in MEASURES
                ]
                while user != ERASED and (counted := await store.pick(places)):
                    with contextlib.suppress(Conflict):  # it has just been added to
                        await store.commit(_moving_to_erased(counted))
                await asyncio.sleep(0)  # others get their turn
        await store.commit(Change(marks=outdating("user", range(now - KEPT_FOR[DAY] - DAY, now, DAY))))
        self.erasures += 1

    def _hear(self, record: Record, news: News) -> None:
        began, opened = time_of(record.id), record.opened
        match news:
            case News(Happened.RUN_OPENED) if opened.change is None:
                self._add(began, _ONLY_IN_ALL, "requests")
            case News(Happened.REQUEST_FAILED):
                self._add(began, _ONLY_IN_ALL, "failed_requests")
            case News(Happened.FAILURE_RETRIED):
                self._add(began, _ONLY_IN_ALL, "failed_requests", -1)
            case News(Happened.CALL_ENDED, Call() as call):
                self._add(began, names := _names_of(call, opened), "calls")
                if call.outcome != Outcome.OK:
                    self._add(began, names, "failed_calls")
                if call.seconds is not None:
                    self._add(began, _ONLY_IN_ALL, "timed_calls")
                    self._add(began, _ONLY_IN_ALL, "microseconds", round(call.seconds * 1e6))
            case News(Happened.LOST_RESULT_CAME, Call() as call):
                self._add(began, _names_of(call, opened), "failed_calls", -1)

    def _add(self, moment: float, names: Names, measure: str, amount: int = 1) -> None:
        self._pending[int(moment) // MINUTE * MINUTE, names, measure] += amount


def _names_of(call: Call, opened: RunOpened) -> Names:
    tool = call.name if call.report.server else OTHER
    return opened.user, opened.key_name, opened.agent_id, opened.model or None, tool, ""


def _changes_for(pending: Mapping[tuple[int, Names, str], int]) -> Iterator[Change]:
    sums: Counter[tuple[str, Period, str, str]] = Counter()
    for (minute, names, measure), amount in pending.items():
        for by, name in zip((*DIMENSIONS, ALL), names, strict=True):
            for span in KEPT_FOR if name is not None else ():
                sums[by, Period(span, minute // span * span), measure, name or ""] += amount
    items = [item for item in sums.items() if item[1]]
    for at in range(0, len(items), _COUNTS_A_COMMIT):
        counts, outdated = [], []
        for (by, period, measure, name), amount in items[at : at + _COUNTS_A_COMMIT]:
            counts.append(
                Count(
                    marks.usage_key(by, *period), counter_name(measure, name), amount, KEPT_FOR[period.span]
                )
            )
            if is_over(period):
                outdated += outdating(by, [period.began])
        yield Change(marks=outdated, counts=counts)


def _moving_to_erased(counted: list[Mark]) -> Change:
    moved = [
        Count(
            mark.key, counter_name(mark.field.partition(" ")[0], ERASED), int(mark.value or 0), mark.seconds
        )
        for mark in counted
    ]
    return Change(marks=[mark.removal() for mark in counted], counts=moved, expected=counted)
