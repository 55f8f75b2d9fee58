"""A spec's schemas as JSON Schema 2020-12 that stands alone."""

import re
from collections import deque
from collections.abc import Iterator, Set
from typing import Any

from gateway.core.jsontext import Json, to_text
from gateway.core.schemas.compiled import NAMED_SUBSCHEMAS, SUBSCHEMAS
from gateway.transports.openapi.spec import Spec

_OPENAPI_ONLY = frozenset(
    {"nullable", "discriminator", "xml", "externalDocs", "example", "collectionFormat"}
    | {"$id", "$schema", "$defs", "definitions"}
)


class Converter:
    """Converts the schemas of one spec. One that is referred to is converted once for all its tools."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._names: dict[str, str] = {}  # in `$defs`, by reference
        self._references: dict[str, str] = {}  # by name
        self._converted: dict[str, tuple[Any, set[str]]] = {}  # each, and the names that it uses

    def definitions(self, used: set[str]) -> Json:
        """The `$defs` of a tool whose own schemas use these names."""
        definitions, pending = {}, list(used)
        while pending:
            if (name := pending.pop()) not in definitions:
                if name not in self._converted:
                    uses = set[str]()
                    self._converted[name] = (
                        self.convert(self._spec.target(self._references[name]), uses),
                        uses,
                    )
                definitions[name], uses = self._converted[name]
                pending += uses
        return dict(sorted(definitions.items()))

    def convert(self, node: Any, used: set[str], read_only: Set[str] = frozenset()) -> Any:
        """Convert one of the spec's schemas to JSON Schema, without its read-only properties.

        The names of the definitions that it refers to are added to `used`. `read_only` names the properties
        that other branches of an enclosing `allOf` declare to be read-only.
        """
        if isinstance(node, list):
            return [self.convert(inner, used, read_only) for inner in node]
        if not isinstance(node, dict):
            return node
        schema: Json = {}
        if "allOf" in node or ("$ref" in node and "required" in node):
            read_only = read_only | self._read_only_in(node)
        for key, value in _without_slips(node).items():
            if key == "allOf":
                schema[key] = self.convert(value, used, read_only)
            elif key == "$ref":
                used.add(name := self._name_of(value))
                schema[key] = f"#/$defs/{name}"
            elif key in NAMED_SUBSCHEMAS:
                writable = {name: inner for name, inner in value.items() if not self._is_read_only(inner)}
                schema[key] = {name: self.convert(inner, used) for name, inner in writable.items()}
            elif key not in _OPENAPI_ONLY and not key.startswith("x-"):
                schema[key] = self.convert(value, used) if key in SUBSCHEMAS else value
        _mend_required(schema, node, read_only)
        _modernise_bounds(schema)
        if schema.get("type") == "file":  # Swagger's
            schema |= {"type": "string", "format": "binary"}
        return _or_null(schema) if node.get("nullable", node.get("x-nullable")) is True else schema

    def _name_of(self, reference: str) -> str:
        if reference not in self._names:
            self._spec.follow({"$ref": reference})
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2].partition("?")[0], flags=re.ASCII)
            if name in self._references:
                name = f"{name}:{len(self._names)}"
            self._names[reference], self._references[name] = name, reference
        return self._names[reference]

    def _is_read_only(self, declared: Any) -> bool:
        """Whether a property is `readOnly`. The nearest of its schemas that has the keyword decides."""
        said = (branch["readOnly"] for branch in self._branches(declared) if "readOnly" in branch)
        return bool(next(said, False))

    def _read_only_in(self, node: Json) -> set[str]:
        declared = (
            pair for branch in self._branches(node) for pair in (branch.get("properties") or {}).items()
        )
        return {name for name, schema in declared if self._is_read_only(schema)}

    def _branches(self, node: Any) -> Iterator[Json]:
        """The schema, and all that it takes in by `$ref` and `allOf`, the nearest first and each once."""
        followed, pending = set[str](), deque([node])
        while pending:
            if not isinstance(branch := pending.popleft(), dict):
                continue
            yield branch
            if isinstance(reference := branch.get("$ref"), str) and reference not in followed:
                followed.add(reference)
                pending.append(self._spec.target(reference))
            pending += branch.get("allOf") or ()


def _without_slips(node: Json) -> Json:
    """A copy of a schema without the common mistakes of hand-written specs, whose meaning is plain."""
    schema = {key: value for key, value in node.items() if value is not None or key in ("default", "const")}
    if not isinstance(schema.get("description", ""), str):
        del schema["description"]
    if not isinstance(schema.get("examples", []), list):
        del schema["examples"]
    if isinstance(schema.get("items"), list):  # a tuple, as older drafts spell it
        schema["prefixItems"] = schema.pop("items")
    if schema.get("type") == "string" and isinstance(schema.get("enum"), list):  # unquoted in YAML
        schema["enum"] = [to_text(one) if isinstance(one, int | float) else one for one in schema["enum"]]
    return schema


def _mend_required(schema: Json, original: Json, read_only: Set[str]) -> None:
    """Remove the read-only properties from `required`, in place, since the server fills those in."""
    if isinstance(required := schema.get("required"), list):
        left_out = {
            *read_only,
            *(original.get("properties") or {}).keys() - schema.get("properties", {}).keys(),
        }
        schema["required"] = [name for name in dict.fromkeys(required) if name not in left_out]
    elif isinstance(required, bool):  # as a parameter has it; in a schema it means nothing
        del schema["required"]


def _modernise_bounds(schema: Json) -> None:
    """Rewrite the older boolean `exclusiveMinimum` and `exclusiveMaximum` as numbers, in place."""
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
