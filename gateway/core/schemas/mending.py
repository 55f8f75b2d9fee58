"""The copy of a schema that is offered to the model. Calls are validated against the original.

Providers refuse schemas that are legal: references (Gemini), an object without `properties`, an
array without `items`, or a choice at the top level (OpenAI). One such tool would fail every request.
And with its references written out, one schema can fill a model's context. So the copy is made a level
at a time, and what there is no more room for keeps only its type and description.
"""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, dumps
from gateway.core.schemas.compiled import NAMED_SUBSCHEMAS, SUBSCHEMAS
from gateway.core.schemas.walk import parts, resolve

MAX_BYTES = 20_000

_DROPPED = frozenset({"$ref", "$defs", "definitions", "$schema", "$id", "$anchor", "$comment"})
_NOT_AT_THE_TOP = frozenset({"allOf", "anyOf", "oneOf", "not", "enum", "const"})
_MAX_LEVELS = 40
_MAX_CHAINED_REFERENCES = 12


class _Outline(NamedTuple):
    """A subschema of which the copy has only the type and description so far."""

    copy: Json
    whole: Json  # with what it refers to merged in
    trail: tuple[str, ...]  # the references that led to it


def mend(source: Json) -> Json:
    """The copy of a tool's schema that the model is offered, with references written out as space allows.

    Raises a ValueError if the schema doesn't describe an object.
    """
    top, _ = _merged(source, source, ("#",))
    if "type" in top and "object" not in types_of(top):
        raise ValueError("its parameters are not an object")
    mended, level = _written_out(source, plain_top(source), ("#",))
    if len(dumps(mended)) > MAX_BYTES:
        _shorten_descriptions(mended, level)
    room = MAX_BYTES - len(dumps(mended))
    for _ in range(_MAX_LEVELS):
        below, is_whole = [], True
        for outline in level:
            copy, inner = _written_out(source, outline.whole, outline.trail)
            if (cost := len(dumps(copy)) - len(dumps(outline.copy))) > max(room, 0):
                is_whole = False
                continue
            outline.copy.clear()
            outline.copy.update(copy)
            room -= cost
            below += inner
        # One large part, such as a list of all time zones, doesn't keep the others from their room.
        if not below or (not is_whole and room < MAX_BYTES // 4):
            break
        level = below
    return mended


def plain_top(source: Json) -> Json:
    """The schema's top level as one plain object schema, which has the properties of all its branches."""
    merged, _ = _merged(source, source, ("#",))
    branches = (*parts(source, source, possible=True), merged)
    properties = {name: inner for part in branches for name, inner in part.get("properties", {}).items()}
    required = [name for part in parts(source, source) for name in _list(part.get("required"))]
    top = {key: value for key, value in merged.items() if key not in _NOT_AT_THE_TOP}
    top |= {"type": "object", "properties": properties}
    return top | ({"required": list(dict.fromkeys(required))} if required else {})


def _written_out(source: Json, node: Json, trail: tuple[str, ...]) -> tuple[Json, list[_Outline]]:
    """A copy of one level of a schema, and the outlines that stand for its subschemas in that copy."""
    outlines = []

    def outlined(inner: Json) -> Json:
        whole, longer_trail = _merged(source, inner, trail)
        outlines.append(_Outline(_acceptable(_summary(whole)), whole, longer_trail))
        return outlines[-1].copy

    return _acceptable(with_subschemas(node, outlined)), outlines


def with_subschemas(
    node: Json, change: Callable[[Json], Json], named: Container[str] = NAMED_SUBSCHEMAS
) -> Json:
    """A copy of one level, in which each subschema has been changed. `named` keywords hold them by name."""

    def changed(inner: Any) -> Any:
        if isinstance(inner, list):
            return list(map(changed, inner))
        return change(inner) if isinstance(inner, dict) else inner

    copy = dict(node)
    for key, value in node.items():
        if key in named and isinstance(value, dict):
            copy[key] = {name: changed(inner) for name, inner in value.items()}
        elif key in SUBSCHEMAS:
            copy[key] = changed(value)
    return copy


def _merged(source: Json, node: Json, trail: tuple[str, ...]) -> tuple[Json, tuple[str, ...]]:
    """The node merged with what its `$ref` leads to, and the trail with those references added.

    A reference that is already on the trail is recursive, so only its type and description are merged in.
    """
    merged = {key: value for key, value in node.items() if key not in _DROPPED}
    for _ in range(_MAX_CHAINED_REFERENCES):
        if not isinstance(target := resolve(source, reference := node.get("$ref")), dict):
            break
        node, trail = _summary(target) if reference in trail else target, (*trail, str(reference))
        named = {key: node[key] | merged[key] for key in NAMED_SUBSCHEMAS & node.keys() & merged.keys()}
        merged = {key: value for key, value in node.items() if key not in _DROPPED} | merged | named
    return merged, trail


def _shorten_descriptions(mended: Json, outlines: list[_Outline]) -> None:
    """Cut descriptions in place, for a schema whose top level alone is larger than `MAX_BYTES`.

    The arguments' descriptions share half of `MAX_BYTES` equally.
    """
    described = [outline for outline in outlines if isinstance(outline.copy.get("description"), str)]
    for outline in described:
        shorter = excerpt(outline.copy["description"], MAX_BYTES // 2 // len(described))
        outline.copy["description"] = outline.whole["description"] = shorter
    if isinstance(mended.get("description"), str):
        mended["description"] = excerpt(mended["description"], 1000)


def _summary(node: Json) -> Json:
    return {key: node[key] for key in ("type", "description") if key in node}


def _acceptable(copy: Json) -> Json:
    """Give an object schema its `properties` and an array schema its `items`, which providers insist on."""
    if "object" in types_of(copy):
        copy.setdefault("properties", {})
    if "array" in types_of(copy):
        copy.setdefault("items", {})
    return copy


def types_of(node: Json) -> list[Any]:
    return _list(node.get("type")) or [node.get("type")]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
