"""`once` rules: what a call must claim in the store before it is sent."""

from typing import Any

from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.patterns import Names
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Once


def claims(policy: Policy, facts: Facts) -> list[str]:
    """The digest of each rule's value for this call. Undecidable if a rule finds no value in it."""
    digests = []
    for rule in policy.once_for(facts.tool):
        try:
            value = rule.per.evaluate(facts.variables(restricts=True))
        except Undecidable:
            value = None
        if value is None:
            raise Undecidable(
                f"This tool runs only once per `{rule.per.source}`, which this call doesn't give."
            )
        digests.append(claim(rule, value))
    return digests


def claim(rule: Once, value: Any) -> str:
    return digest([rule.tool, "".join(rule.per.source.split()), canonical(value)])


def repeat(policy: Policy, tool: Names) -> ToolFailure:
    per = " and ".join(f"`{rule.per.source}`" for rule in policy.once_for(tool))
    return ToolFailure(
        Outcome.DENIED, f"This tool runs only once per {per}, and has been called for this one."
    )


def canonical(value: Any) -> Any:
    """7, 7.0 and "7" name the same order to most servers."""
    if isinstance(value, dict):
        return {str(key): canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
