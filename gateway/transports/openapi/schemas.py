"""A spec's schemas as JSON Schema 2020-12 that stands alone."""

from typing import Any

from gateway.core.jsontext import Json
from gateway.core.tools.mending import NAMED_SUBSCHEMAS, SUBSCHEMAS
from gateway.core.tools.schemas import resolve

_OPENAPI_ONLY = frozenset({"nullable", "discriminator", "xml", "externalDocs", "example", "$id", "$schema"})


def follow(spec: Json, node: Any) -> Any:
    """What a chain of references leads to. Other files are never read."""
    for _ in range(32):
        if not isinstance(node, dict) or "$ref" not in node:
            return node
        if (target := resolve(spec, node["$ref"])) is None:
            raise ValueError(f"`{node['$ref']}` is not in this file")
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        node = target | siblings if isinstance(target, dict) else target
    raise ValueError("its references go round in a circle")


class Converter:
    """Converts the schemas of one tool, and gathers all that they refer to in `definitions`."""

    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self._names: dict[str, str] = {}
        self._pending: list[str] = []

    def definitions(self) -> Json:
        converted: Json = {}
        while self._pending:
            reference = self._pending.pop()
            converted[self._names[reference]] = self.convert(resolve(self._spec, reference))
        return converted

    def convert(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.convert(inner) for inner in node]
        if not isinstance(node, dict):
            return node
        schema: Json = {}
        for key, value in node.items():
            if key == "$ref":
                schema[key] = self._refer(value)
            elif key in NAMED_SUBSCHEMAS:
                schema[key] = {name: self.convert(inner) for name, inner in value.items()}
            elif key not in _OPENAPI_ONLY and not key.startswith("x-"):
                schema[key] = self.convert(value) if key in SUBSCHEMAS else value
        self._drop_read_only(schema, node)
        _modernise_bounds(schema)
        return _or_null(schema) if node.get("nullable") is True else schema

    def _refer(self, reference: str) -> str:
        if reference not in self._names:
            follow(self._spec, {"$ref": reference})
            self._names[reference] = f"d{len(self._names)}"
            self._pending.append(reference)
        return "#/$defs/" + self._names[reference]

    def _drop_read_only(self, schema: Json, node: Json) -> None:
        """The server fills these in, so a request need not have them even if they are `required`."""
        for name, declared in node.get("properties", {}).items():
            if isinstance(target := follow(self._spec, declared), dict) and target.get("readOnly"):
                del schema["properties"][name]
                schema["required"] = [needed for needed in schema.get("required", ()) if needed != name]


def _modernise_bounds(schema: Json) -> None:
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)


def _or_null(schema: Json) -> Json:
    if not isinstance(schema.get("type"), str) or not schema.keys().isdisjoint(
        {"$ref", "allOf", "anyOf", "oneOf"}
    ):
        return {"anyOf": [schema, {"type": "null"}]}
    nullable = schema | {"type": [schema["type"], "null"]}
    return (
        nullable | {"enum": [*schema["enum"], None]} if None not in schema.get("enum", [None]) else nullable
    )
