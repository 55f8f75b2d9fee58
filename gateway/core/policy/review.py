"""What is wrong with rules that are well formed."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gateway.core.policy.conditions import Expression
from gateway.core.policy.patterns import Names, has_wildcards, matches
from gateway.core.policy.settings import Permissions


class _Entry(NamedTuple):
    label: str
    pattern: str
    restricts: bool
    expression: Expression | None


def broken_rules(permissions: Permissions) -> Iterator[str]:
    """Those that can't be evaluated for any call."""
    for entry in _entries(permissions):
        if entry.expression and entry.expression.flaw:
            yield f"{entry.label} {entry.expression.flaw}, so it fails closed"


def misspelt_restrictions(permissions: Permissions, tools: Collection[Names]) -> Iterator[str]:
    """The `deny`, `ask` and `once` rules that name one tool, which doesn't exist. They protect nothing."""
    for label, pattern, restricts, _ in _entries(permissions):
        is_matched = any(matches(pattern, tool, restricts=True) for tool in tools)
        if restricts and not has_wildcards(pattern) and not is_matched:
            yield f"{label}: `{pattern}` matches no tool"


def rules_without_a_tool(permissions: Permissions, tools: Collection[Names]) -> Iterator[str]:
    for label, pattern, restricts, _ in _entries(permissions):
        if not any(matches(pattern, tool, restricts=restricts) for tool in tools):
            yield f"{label}: `{pattern}` matches no tool"


def idle_rules(permissions: Permissions, tools: Mapping[Names, set[str]]) -> Iterator[str]:
    """Those that can't do what they seem to, given each tool's argument names."""
    yield from rules_without_a_tool(permissions, tools)
    for label, pattern, restricts, expression in _entries(permissions):
        for tool in (tool for tool in tools if matches(pattern, tool, restricts=restricts)):
            for name in sorted(expression.arguments - tools[tool]) if expression else ():
                yield f"{label}: `{tool.offered}` has no argument `{name}`"


def idle_binds(permissions: Permissions, tools: Mapping[Names, set[str]]) -> tuple[list[str], list[str]]:
    """An error for each `bind` that sets no argument, and a warning for the matching tools that lack it."""
    errors, warnings = [], []
    for at, bind in enumerate(permissions.bind):
        matched = [tool for tool in tools if matches(bind.tool, tool, restricts=True)]
        lacking = [f"`{tool.offered}`" for tool in matched if bind.argument not in tools[tool]]
        if len(lacking) == len(matched):
            errors.append(f"permissions.bind[{at}]: no tool that matches `{bind.tool}` has `{bind.argument}`")
        elif lacking:
            warnings.append(
                f"permissions.bind[{at}]: these tools have no `{bind.argument}`: {', '.join(lacking)}"
            )
    return errors, warnings


def _entries(permissions: Permissions) -> Iterator[_Entry]:
    for at, rule in enumerate(permissions.rules):
        yield _Entry(f"permissions.rules[{at}]", rule.tool, rule.action != "allow", rule.when)
    for at, limit in enumerate(permissions.once):
        yield _Entry(f"permissions.once[{at}]", limit.tool, True, limit.per)
