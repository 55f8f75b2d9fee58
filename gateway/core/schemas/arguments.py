"""Turns the text that a model wrote as a call's arguments into one value.

That same value is validated, judged by the rules, shown to people and run. Nothing is completed or guessed: a
mistake is forgiven only if it can be read in exactly one way.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Set
from itertools import islice
from typing import Any, NamedTuple

from gateway.core.errors import Outcome, ToolFailure, excerpt
from gateway.core.jsontext import Json, is_spelled_by, parser, to_text
from gateway.core.schemas.compiled import Schema
from gateway.core.schemas.defaults import fill_defaults
from gateway.core.schemas.walk import Path, objects_in, parent_of

_FENCED = re.compile(r"```[A-Za-z]*(.*)```", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CONTAINERS = frozenset({dict, list})
_MAX_CLASHES = 20  # that are reported
_MAX_VALUES = 200_000
_REPAIR_PASSES = 4  # a string may spell an object that holds another such string


def parse(text: str) -> Json:
    """Read a call's arguments as a JSON object, or raise a ToolFailure that says what is wrong.

    A Markdown code fence and an object that was encoded twice are accepted. Empty text and null mean no
    arguments. Repeated keys, and numbers that a float would round, are refused.
    """
    source = text.strip()
    if fenced := _FENCED.fullmatch(source):
        source = fenced[1]
    try:
        value = _strict_loads(source or "null")
        if isinstance(value, str):
            value = _strict_loads(value.strip() or "null")
    except ValueError as error:
        raise _invalid(f"The arguments are not valid JSON ({error}). You sent: {excerpt(text)}") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise _invalid(f"The arguments must be a JSON object. You sent: {excerpt(text)}")
    return value


def replayable(text: str, *, has_been_parsed: bool = False) -> str:
    """The text of a call's arguments, as it is sent back to the model in later rounds.

    Model servers parse the calls in a history, so this is always a JSON object. Text that can't be parsed
    becomes `{}`.
    """
    is_bare = text.lstrip(" \t\r\n").startswith("{") and text.endswith("}")
    if is_bare and has_been_parsed:
        return text
    try:
        value = parse(text)
    except ToolFailure:
        return "{}"
    return text if is_bare else to_text(value)


class Normalised(NamedTuple):
    value: Json
    defaulted: Set[Path] = frozenset()  # the places in the value that hold a default of the schema's


def normalise(
    arguments: Json, schema: Schema, null_removes: Callable[[str], bool] = lambda _: False
) -> Normalised:
    """Fill in defaults and repair unambiguous mistakes, in place. Raise a ToolFailure if still invalid.

    Where the schema refuses a string that spells a number, boolean, list or object, it becomes that value.
    Models write null for "not given", so a null that the schema refuses is dropped. It is kept within an
    argument for which `null_removes` is true: null there asks to remove a field, so dropping it would report
    a change that was never made.
    """
    is_flat = _CONTAINERS.isdisjoint(map(type, arguments.values()))
    if (
        is_flat
        and not schema.has_defaults
        and arguments.keys() <= schema.properties
        and schema.validator.is_valid(arguments)
    ):
        return Normalised(arguments)  # the common case: nothing to fill in or repair
    defaulted = fill_defaults(arguments, schema)
    if not schema.validator.is_valid(arguments):
        for _ in range(_REPAIR_PASSES):
            if not _repair(arguments, schema, null_removes):
                break
        # Validate before filling in defaults again, so that a dropped null can't turn into a required
        # property's default.
        _refuse([*schema.problems(arguments), *islice(_case_clashes(arguments, schema), _MAX_CLASHES)])
        defaulted |= fill_defaults(arguments, schema)
    _refuse(list(islice(_case_clashes(arguments, schema), _MAX_CLASHES)))
    return Normalised(arguments, defaulted)


def refuse_undeclared(arguments: Json, schema: Schema) -> None:
    """Raise if an object has a key that its schema doesn't declare, which no rule's author would expect.

    An object is exempt if its schema declares no properties at all, or says that it takes more.
    """
    _refuse(list(islice(_undeclared(arguments, schema), _MAX_CLASHES)))


def _undeclared(arguments: Json, schema: Schema) -> Iterator[str]:
    for path, value, declared in objects_in(arguments, schema.source, possible=True):
        unknown = value.keys() - declared.properties.keys()
        if not unknown or not declared.properties or any(map(_takes_more, declared.parts)):
            continue
        required = {name for part in declared.parts for name in part.get("required", ())}
        for key in sorted(unknown - required):
            yield f"`{excerpt('.'.join(map(str, (*path, key))))}` is not one of its arguments"


def _takes_more(part: Json) -> bool:
    keywords = ("additionalProperties", "unevaluatedProperties", "patternProperties")
    return any(part.get(keyword, False) is not False for keyword in keywords)


def _invalid(message: str) -> ToolFailure:
    return ToolFailure(Outcome.INVALID_ARGUMENTS, message)


def _refuse(problems: list[str]) -> None:
    if problems:
        raise _invalid(f"The arguments do not fit the tool's schema: {'; '.join(problems)}.")


def _strict_loads(text: str) -> Any:
    if len(text) > _MAX_VALUES and _holds_too_many_values(text):
        raise ValueError(f"they hold more than {_MAX_VALUES:,} values, which is the limit")
    value = _parse_strictly(text)
    if _SURROGATE.search(text) or (_ESCAPED_SURROGATE.search(text) and _has_surrogate(value)):
        raise ValueError("a string holds half of a surrogate pair")
    return value


def _holds_too_many_values(text: str) -> bool:
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"', 4 * _MAX_VALUES)[::2])
    return sum(map(outside_strings.count, ",[{")) > _MAX_VALUES


def _has_surrogate(value: Any) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_has_surrogate, value))
    return isinstance(value, str) and _SURROGATE.search(value) is not None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    value: Json = {}
    for key, item in pairs:
        if key in value:
            raise ValueError(f"the key {excerpt(key, 50)!r} is repeated")
        value[key] = item
    return value


def _exact_float(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"{excerpt(text, 50)} is too large a number")
    if not is_spelled_by(number, text):
        raise ValueError(
            f"{excerpt(text, 50)} would be rounded; give at most 15 digits, or give it as a string"
        )
    return number


_parse_strictly = parser(object_pairs_hook=_without_repeats, parse_float=_exact_float)


def _repair(arguments: Json, schema: Schema, null_removes: Callable[[str], bool]) -> bool:
    """Make one pass of the repairs that `normalise` describes. Returns whether anything changed."""
    changed = False
    mistyped = {
        fault.path for fault in schema.faults(arguments) if fault.keyword in ("type", "enum", "const")
    }
    for path in mistyped - {()}:
        parent = parent_of(arguments, path)
        value = parent[path[-1]]
        if value is None and isinstance(parent, dict) and not null_removes(str(path[0])):
            del parent[path[-1]]
            changed = True
        elif isinstance(value, str) and value == value.strip():
            with contextlib.suppress(ValueError):
                if isinstance(spelled := _strict_loads(value), int | float | list | dict):
                    parent[path[-1]] = spelled
                    changed = True
    return changed


def _case_clashes(arguments: Json, schema: Schema) -> Iterator[str]:
    """Yields a problem for each undeclared key that differs from a declared one only in case.

    Go and .NET servers would read `Amount` as `amount`, although neither the schema nor the rules had checked
    it under that name.
    """
    for path, value, declared in objects_in(arguments, schema.source, possible=True):
        if undeclared := value.keys() - declared.properties.keys():
            folded = {name.casefold(): name for name in declared.properties}
            for key in undeclared:
                if name := folded.get(key.casefold()):
                    yield f"`{'.'.join(map(str, (*path, key)))}` must be spelled `{name}`"
