"""The copy of a schema that is offered to the model. Calls are validated against the original.

Providers refuse schemas that are legal: references (Gemini), an object without `properties`, an
array without `items`, or a choice at the top level (OpenAI). One such tool would fail every request.
"""

from typing import Any

from gateway.core.jsontext import Json
from gateway.core.tools.schemas import Schema, parts, resolve

SUBSCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
NAMED_SUBSCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas"})

_DROPPED = frozenset({"$ref", "$defs", "definitions", "$schema", "$id", "$anchor", "$comment"})
_NOT_AT_THE_TOP = frozenset({"allOf", "anyOf", "oneOf", "not", "enum", "const"})
_MAX_NODES = 2000  # past this, references are summarised: inlining can grow without bound
_MAX_REFERENCE_DEPTH = 12


def mend(schema: Schema) -> Json:
    """Raises a ValueError if the schema doesn't describe an object."""
    mended = _Inliner(schema.source).copy(schema.source, ("#",))
    if "object" not in _types(mended) and "type" in mended:
        raise ValueError("its parameters are not an object")
    properties = {
        name: declared
        for part in parts(schema.source, mended, possible=True)
        for name, declared in _properties(part)
    }
    required = [name for part in parts(schema.source, mended) for name in part.get("required", ())]
    top = {key: value for key, value in mended.items() if key not in _NOT_AT_THE_TOP}
    top |= {"type": "object", "properties": properties | dict(_properties(mended))}
    return top | ({"required": list(dict.fromkeys(required))} if required else {})


class _Inliner:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def copy(self, node: Any, trail: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [self.copy(inner, trail) for inner in node]
        if not isinstance(node, dict):
            return node
        self._nodes += 1
        mended = self._follow(node["$ref"], trail) if "$ref" in node else {}
        for key, value in node.items():
            if key in NAMED_SUBSCHEMAS and isinstance(value, dict):
                mended[key] = mended.get(key, {}) | {
                    name: self.copy(inner, trail) for name, inner in value.items()
                }
            elif key not in _DROPPED:
                mended[key] = self.copy(value, trail) if key in SUBSCHEMAS else value
        if "object" in _types(mended):
            mended.setdefault("properties", {})
        if "array" in _types(mended):
            mended.setdefault("items", {})
        return mended

    def _follow(self, reference: str, trail: tuple[str, ...]) -> Json:
        target = resolve(self._root, reference)
        if not isinstance(target, dict):
            return {}
        if reference in trail or len(trail) > _MAX_REFERENCE_DEPTH or self._nodes > _MAX_NODES:
            return {key: target[key] for key in ("type", "description") if key in target}
        inlined: Json = self.copy(target, (*trail, reference))
        return inlined


def _types(node: Json) -> list[Any]:
    declared = node.get("type")
    return declared if isinstance(declared, list) else [declared]


def _properties(node: Json) -> Any:
    return node.get("properties", {}).items()
