"""The claims of `once` rules: whether one is held, and releasing it so that its call may be made again."""

import contextlib
from collections.abc import Sequence
from typing import Any

from gateway.core.audit.changes import open_change
from gateway.core.errors import ToolFailure
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import run_of
from gateway.core.jsontext import Json
from gateway.core.policy import once
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Once
from gateway.core.tools.catalog import Catalog


async def of_call(facts: Facts, policy: Policy, journals: Journals) -> list[Json]:
    """What each rule would claim for a call, and whether another holds that already."""
    limits = []
    for rule in policy.once_for(facts.tool):
        value = rule.per.evaluate(facts.variables(restricts=True))
        found = await journals.find([marks.once_key(once.claim(rule, value))])
        claimed = None if found is None else bool(found)
        limits.append(
            {"tool": rule.tool, "per": rule.per.source, "value": once.canonical(value), "claimed": claimed}
        )
    return limits


async def release(
    rules: Sequence[Once], value: Any, catalog: Catalog, journals: Journals, by: str
) -> list[str]:
    """Gives the ids of the runs that held a claim of these rules on the value."""
    holders: list[str] = []
    for rule in rules:
        key = marks.once_key(claimed := once.claim(rule, value))
        for holder in (await journals.store.lookup([key])).get(key, {}):
            spellings = {claimed, *await _all_spellings(rule, holder, catalog, journals)}
            change = {
                "released": {"tool": rule.tool, "per": rule.per.source, "value": value, "run": run_of(holder)}
            }
            removals = [marks.once(spelling, holder, 0).removal() for spelling in spellings]
            await open_change(journals, change, by).commit([], marks=removals)
            holders.append(run_of(holder))
    return holders


async def _all_spellings(rule: Once, holder: str, catalog: Catalog, journals: Journals) -> list[str]:
    """A call claims a value both as it was written and in its canonical spelling."""
    for journal in (await journals.load([run_of(holder)])).values():
        call = journal.record.calls.get(holder.partition("/")[0])
        if call is not None and (tool := catalog.tools.get(call.name)):
            with contextlib.suppress(ToolFailure, Undecidable):
                arguments = tool.read_arguments(call.written)
                facts = (
                    Facts(tool.names, form, journal.record.caller)
                    for form in (arguments.filled, arguments.judged)
                )
                return [
                    once.claim(rule, rule.per.evaluate(known.variables(restricts=True))) for known in facts
                ]
    return []
