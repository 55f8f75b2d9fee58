"""The claims of `once` rules: whether one is held, and releasing it so that its call may be made again."""

from collections.abc import Sequence
from typing import Any

from gateway.core.audit.changes import open_change
from gateway.core.catalog.catalog import Catalog
from gateway.core.journal import marks
from gateway.core.journal.call import run_of
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.policy import once
from gateway.core.policy.patterns import matches
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Once


async def of_call(facts: Facts, policy: Policy, journals: Journals) -> list[Json]:
    """What each rule would claim for a call, and whether another call holds that already."""
    limits = []
    for rule in policy.once_for(facts.tool):
        value = rule.per.evaluate(facts.variables())
        found = await journals.find(list(map(marks.once_key, once.names_of(rule, value, [facts.tool]))))
        claimed = None if found is None else bool(found)
        limits.append(
            {"tool": rule.tool, "per": rule.per.source, "value": once.canonical(value), "claimed": claimed}
        )
    return limits


async def release(
    rules: Sequence[Once], value: Any, catalog: Catalog, journals: Journals, by: str
) -> list[str]:
    """Release these rules' claims on a value, under all their names. Gives the runs that held them."""
    runs = []
    for rule in rules:
        tools = [tool.names for tool in catalog.tools.values()]
        matched = [tool for tool in tools if matches(rule.tool, tool, restricts=True)]
        for holder, names in (await _held(once.names_of(rule, value, matched), journals)).items():
            released = {"tool": rule.tool, "per": rule.per.source, "value": value, "run": run_of(holder)}
            removals = [Mark(marks.once_key(name), holder, None) for name in names]
            await open_change(journals, {"released": released}, by).commit([], marks=removals)
            runs.append(run_of(holder))
    return runs


async def _held(names: Sequence[str], journals: Journals) -> dict[str, set[str]]:
    """For each holder of a claim under one of these names, every name that the claim has."""
    found = await journals.store.lookup(list(map(marks.once_key, names)))
    held: dict[str, set[str]] = {}
    for name in names:
        for holder, all_names in found.get(marks.once_key(name), {}).items():
            held.setdefault(holder, set()).update([name, *all_names.split()])
    return held
