"""Aliases that the model is shown for tools and arguments whose real names some provider would refuse.

Rules, clients, tools and the audit trail know only the real names.
"""

import re
from collections.abc import Collection, Container, Mapping
from typing import Any

from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json

_MAX_LENGTH = 64
_ACCEPTABLE_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def tool_alias(name: str, taken: Container[str]) -> str:
    """The name under which a tool is offered to the model.

    Gemini refuses a name that starts with a digit, so such a name gets a leading underscore. If the alias
    would be too long or is `taken`, it is cut to fit and ends in a hash of the real name.
    """
    if not name[0].isdigit():
        return name
    alias = f"_{name}"
    return alias if len(alias) <= _MAX_LENGTH and alias not in taken else _with_hash(alias, name)


def argument_aliases(names: Collection[str]) -> dict[str, str]:
    """Maps each argument name that a provider would refuse to an alias.

    Anthropic, for example, refuses `filter[state]` and `$top`.
    """
    aliases, taken = {}, {name.casefold() for name in names}
    for name in sorted(names):
        if not _ACCEPTABLE_ARGUMENT.fullmatch(name):
            alias = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_")
            if not alias or len(alias) > _MAX_LENGTH or alias.casefold() in taken:
                alias = _with_hash(alias or "argument", name)
            aliases[name] = alias
            taken.add(alias.casefold())
    return aliases


def with_aliases(schema: Json, aliases: Mapping[str, str]) -> Json:
    """A copy of a tool's parameter schema, with its top-level arguments renamed to their aliases."""

    def renamed(value: Any) -> Any:
        if isinstance(value, list):
            return [aliases.get(name, name) for name in value]
        return value

    schema = dict(schema)
    for keyword in schema.keys() & {"properties", "dependentRequired", "dependentSchemas"}:
        schema[keyword] = {aliases.get(name, name): renamed(value) for name, value in schema[keyword].items()}
    if "required" in schema:
        schema["required"] = renamed(schema["required"])
    return schema


def named_back(arguments: Json, aliases: Mapping[str, str]) -> Json:
    """The arguments with each alias replaced by its real name.

    The model may use a real name too. Giving both a name and its alias raises a ToolFailure.
    """
    for name, alias in aliases.items():
        if name in arguments and alias in arguments:
            raise ToolFailure(
                Outcome.INVALID_ARGUMENTS, f"`{alias}` and `{name}` are one argument; give it once."
            )
    real = {alias: name for name, alias in aliases.items()}
    return {real.get(key, key): value for key, value in arguments.items()}


def explained(failure: ToolFailure, aliases: Mapping[str, str]) -> ToolFailure:
    """The failure, with a note that gives the alias of each renamed argument that its message mentions."""
    notes = [
        f" `{name}` is offered as `{alias}`." for name, alias in aliases.items() if name in failure.message
    ]
    return ToolFailure(failure.outcome, failure.message + "".join(notes))


def _with_hash(alias: str, name: str) -> str:
    return f"{alias[: _MAX_LENGTH - 9]}_{digest(name)[:8]}"
