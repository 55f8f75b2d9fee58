"""A key's quotas, as counters in the store: one for each period of the calendar, in UTC."""

import functools
import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from gateway.core.digests import digest
from gateway.core.errors import GatewayError, Outcome, ToolFailure, excerpt
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, Count, LimitReached, StoreDown
from gateway.core.model import Model, Spending
from gateway.core.policy.callers import Caller
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.rules import Facts
from gateway.core.policy.settings import Quota

NANODOLLARS = 10**9  # to a dollar; counters hold whole numbers

_MILLIONTHS = 10**6  # to one unit of a `sum`
_SECONDS = {"minute": 60, "hour": 3600, "day": 86400}
_CLOCKS_DIFFER_BY = 60  # at most; a counter outlives its period by this


class OverQuota(GatewayError):
    def __init__(self, quota: Quota) -> None:
        wait = max(1, math.ceil(_period(quota.every, time.time())[1] - time.time()))
        # OpenAI's SDKs would try again at once after any wait of over a minute.
        headers = {"Retry-After": str(wait)} | ({"x-should-retry": "false"} if wait > 60 else {})
        super().__init__(429, spent(quota), code="quota_exceeded", headers=headers)
        self.measure = quota.measure


class Meter:
    """One caller's counters."""

    def __init__(self, quotas: Sequence[Quota], caller: Caller) -> None:
        self._quotas = quotas
        self._caller = caller

    @property
    def counts_dollars(self) -> bool:
        return any(quota.usd is not None for quota in self._quotas)

    async def admit(self, journals: Journals, models: Model, model: str | None) -> None:
        """Count a request, or raise a GatewayError. With no `model`, only `requests` quotas apply."""
        if not self._caller.is_verified and any(quota.per == "user" for quota in self._quotas):
            message = "This key has a quota for each user, so a token or its `user_header` must name one."
            raise GatewayError(400, message, code="user_required", param="user")
        needs_price = model is not None and self.counts_dollars
        if model is not None and needs_price and (upstream := await models.upstream_without_price(model)):
            message = (
                f"This key has a quota in dollars, and `{excerpt(model)}` has no known price at `{upstream}`."
            )
            raise GatewayError(
                403, f"{message} Give that upstream `prices`.", code="price_unknown", param="model"
            )
        amounts = {"requests": 1} | ({} if model is None else {"tokens": 0, "usd": 0})
        if not (
            counted := self._counted([quota for quota in self._quotas if quota.measure in amounts], amounts)
        ):
            return
        try:
            await journals.store.commit(Change(counts=list(counted)))
        except LimitReached as reached:
            raise OverQuota(list(counted.values())[reached.position]) from None
        except StoreDown:
            if needs_price:
                message = "The store is down, so this key's quota in dollars can't be checked."
                raise GatewayError(503, message, code="store_down") from None
            unchecked = Change(counts=[count._replace(limit=None) for count in counted])
            journals.work.spawn(journals.write_when_possible(unchecked))

    def charges(self, spending: Spending) -> list[Count]:
        """With no limit, since a run that has begun may finish."""
        amounts = {"tokens": spending.tokens, "usd": math.ceil(spending.least_cost * NANODOLLARS)}
        quotas = [quota for quota in self._quotas if amounts.get(quota.measure)]
        return [count._replace(limit=None) for count in self._counted(quotas, amounts)]

    def of_call(self, facts: Facts) -> dict[Count, Quota]:
        """What is to be committed with the intent to send a call.

        Raises a ToolFailure if it has no amount.
        """
        quotas = [one for one in self._quotas if matches(one.tool, facts.tool, restricts=True)]
        counted = self._counted([one for one in quotas if one.calls is not None], {"calls": 1})
        for count, quota in self._counted([one for one in quotas if one.sum], {"sum": 0}).items():
            amount = _amount_of(quota, facts)
            # A count is refused once its counter has reached the limit. This one must not pass `max`.
            counted[count._replace(amount=amount, limit=_limit_of(quota) - amount + 1)] = quota
        return counted

    def _counted(self, quotas: Sequence[Quota], amounts: dict[str, int]) -> dict[Count, Quota]:
        """A changed limit keeps its counter. Of two limits on one counter, the lower holds."""
        now, counts = time.time(), dict[str, tuple[Count, Quota]]()
        for quota in sorted(quotas, key=_limit_of):
            began, ends = _period(quota.every, now)
            measure = "".join(quota.sum.source.split()) if quota.sum else quota.measure
            key = marks.quota_key(
                self._caller.key_id, f"{quota.per} {quota.every} {measure} {quota.tool}", began
            )
            field = _field_of(self._caller.user) if quota.per == "user" else ""
            count = Count(
                key, field, amounts[quota.measure], ends - now + _CLOCKS_DIFFER_BY, _limit_of(quota)
            )
            counts.setdefault(key, (count, quota))
        return dict(counts.values())


def sums_for(quotas: Sequence[Quota], tool: Names) -> list[Quota]:
    return [quota for quota in quotas if quota.sum and matches(quota.tool, tool, restricts=True)]


def _amount_of(quota: Quota, facts: Facts) -> int:
    """In millionths, rounded up."""
    assert quota.sum is not None
    try:
        amount = quota.sum.evaluate(facts.variables())
    except Undecidable:
        amount = None
    if type(amount) not in (int, float) or not 0 <= amount < math.inf:
        message = f"A quota counts `{quota.sum.source}`, which must be a number and not negative."
        raise ToolFailure(Outcome.DENIED, message)
    return min(math.ceil(Decimal(repr(amount)) * _MILLIONTHS), _limit_of(quota) + 1)


def spent(quota: Quota) -> str:
    if quota.sum is not None:
        most = f"{quota.max:,.6f}".rstrip("0").rstrip(".")
        return f"This call would take `{quota.sum.source}` past this {quota.per}'s {most} each {quota.every}."
    amount = f"{quota.usd:g} usd" if quota.usd is not None else f"{_limit_of(quota)} {quota.measure}"
    of_tool = "" if quota.tool == "*" else f" of `{quota.tool}`"
    return f"This {quota.per}'s quota of {amount}{of_tool} each {quota.every} is spent."


def _limit_of(quota: Quota) -> int:
    if quota.max is not None:
        return round(quota.max * _MILLIONTHS)
    return round(quota.usd * NANODOLLARS) if quota.usd is not None else int(getattr(quota, quota.measure))


@functools.lru_cache(maxsize=4096)
def _field_of(user: str) -> str:
    return digest(user)


def _period(every: str, now: float) -> tuple[int, int]:
    """When the present one began, and when it ends."""
    if length := _SECONDS.get(every):
        began = int(now) // length * length
        return began, began + length
    first = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return int(first.timestamp()), int((first + timedelta(days=31)).replace(day=1).timestamp())
