"""`once` rules: what a call must claim in the store before it is sent."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.patterns import Names
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Once

REPEAT = "This tool runs only once per"  # a replay knows such a refusal by these words


class Claim(NamedTuple):
    """One rule's hold on one value. It is stored under each of its names, and any of them stops a repeat."""

    names: tuple[str, ...]
    days: float | None  # None: until it is released


def claims(policy: Policy, facts: Facts) -> list[Claim]:
    """What each rule claims for this call. Raises Undecidable if a rule finds no value in it."""
    made = []
    for rule in policy.once_for(facts.tool):
        try:
            value = rule.per.evaluate(facts.variables())
        except Undecidable:
            value = None
        if value is None:
            raise Undecidable(
                f"This tool runs only once per `{rule.per.source}`, which this call doesn't give."
            )
        made.append(Claim(names_of(rule, value, [facts.tool]), rule.days))
    return made


def names_of(rule: Once, value: Any, tools: Iterable[Names]) -> tuple[str, ...]:
    """The digests under which a rule claims a value.

    One goes by the rule's pattern, so that it covers all the tools which that matches. The others go by
    each real tool, so that a claim outlives a rewriting of the pattern.
    """
    per, value = "".join(rule.per.source.split()), canonical(value)
    by_tool = (digest([[tool.server, tool.own], per, value]) for tool in tools)
    return digest([rule.tool, per, value]), *by_tool


def repeat(policy: Policy, tool: Names) -> ToolFailure:
    per = " and ".join(f"`{rule.per.source}`" for rule in policy.once_for(tool))
    return ToolFailure(Outcome.DENIED, f"{REPEAT} {per}, and has been called for this one.")


def canonical(value: Any) -> Any:
    """7, 7.0 and "7" name the same order to most servers."""
    if isinstance(value, dict):
        return {str(key): canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
