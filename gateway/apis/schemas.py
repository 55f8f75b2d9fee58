"""A JSON Schema in the form that an API takes.

One schema that a provider refuses fails every request, so this is the one place that knows what they refuse.
The forms here are only for the model to read: calls are validated against the original.

    for_a_tool    draft 2020-12, with a plain object at the top. Every API takes this.
    as_a_grammar  the small subset that Anthropic compiles, for a strict tool or an answer's format
"""

import itertools
import re
from typing import Any

from gateway.apis.reading import text_of
from gateway.core.jsontext import Json, given, to_text
from gateway.core.messages.message import paragraphs
from gateway.core.schemas.compiled import NAMED_SUBSCHEMAS
from gateway.core.schemas.mending import plain_top, types_of, with_subschemas
from gateway.core.schemas.walk import resolve

_DEFINITIONS = ("$defs", "definitions")
_NAMED = NAMED_SUBSCHEMAS | {*_DEFINITIONS}
_CHOICES = frozenset({"allOf", "anyOf", "oneOf", "not", "enum", "const", "$ref"})
_MAX_DEPTH = 40
_MAX_GRAMMAR_NODES = 5000

_IN_A_GRAMMAR = frozenset(
    {"type", "title", "description", "default", "enum", "const"}
    | {"properties", "required", "items", "anyOf", "allOf"}
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_BEYOND_A_GRAMMAR = re.compile(r"\(\?<?[=!]|\\[1-9bBk]")  # look-around, back-references and word boundaries


class _NoGrammar(Exception):
    """The schema is recursive, too large, or has a part that a grammar would narrow."""


def for_a_tool(schema: object) -> Json:
    """A tool's parameters, in a form that every API takes."""
    if not isinstance(schema, dict):
        return {"type": "object", "properties": {}}
    if not _CHOICES.isdisjoint(schema):
        schema = plain_top(schema) | given(schema, *_DEFINITIONS)
    return {"properties": {}} | modern(schema) | {"type": "object"}


def modern(node: Json, depth: int = 0) -> Json:
    """The schema in draft 2020-12, with `items` on every array, which OpenAI insists on."""
    if depth > _MAX_DEPTH:
        return {}
    node = with_subschemas(node, lambda inner: modern(inner, depth + 1), _NAMED)
    node.pop("$schema", None)
    if isinstance(node.get("items"), list):  # a tuple, as draft 7 spells it
        leading, node["items"] = node["items"], node.get("additionalItems", {})
        node |= {"prefixItems": leading} if leading else {}
    node.pop("additionalItems", None)
    if node.get("items") is False:
        node["maxItems"] = len(node.get("prefixItems", ()))
    if "array" in types_of(node) and not isinstance(node.get("items"), dict):
        node["items"] = {}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:  # as draft 4 spells it
            node[flag] = node.pop(bound)
    if not isinstance(node.get("required", []), list):
        del node["required"]
    return node


def as_a_grammar(schema: Json) -> Json | None:
    """The schema with closed objects, and with what can't be enforced moved into its descriptions.

    None if a grammar can't hold it.
    """
    document, nodes = modern(schema), itertools.count()

    def written_out(node: Json, depth: int = 0) -> Json:
        if depth > _MAX_DEPTH or next(nodes) > _MAX_GRAMMAR_NODES:
            raise _NoGrammar
        if "$ref" in node:
            if not isinstance(target := resolve(document, node["$ref"]), dict):
                raise _NoGrammar
            return written_out(target | {key: node[key] for key in node if key != "$ref"}, depth + 1)
        return with_subschemas(_enforceable(node), lambda inner: written_out(inner, depth + 1))

    try:
        return written_out(document)
    except _NoGrammar:
        return None


def _enforceable(node: Json) -> Json:
    """One level of a grammar."""
    node = {key: value for key, value in node.items() if key not in _DEFINITIONS and key[:1] != "$"}
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    others = node.pop("additionalProperties", None)
    is_object = "object" in types_of(node) or "properties" in node
    is_a_map = is_object and (bool(others) or (others is not False and not node.get("properties")))
    is_anything = node.keys().isdisjoint(("type", "properties", "anyOf", "allOf", "enum", "const"))
    if is_a_map or is_anything or "prefixItems" in node or "patternProperties" in node:
        raise _NoGrammar
    if "allOf" in node and (is_object or len(node["allOf"]) > 1):  # closed objects can't be combined
        raise _NoGrammar

    kept = {key: value for key, value in node.items() if _can_enforce(key, value)}
    if rest := {key: value for key, value in node.items() if key not in kept}:
        kept["description"] = paragraphs(
            text_of(node.get("description")), f"It must also fit {to_text(rest)}"
        )
    return kept | {"additionalProperties": False} if is_object else kept


def _can_enforce(keyword: str, value: Any) -> bool:
    match keyword:
        case "format":
            return value in _FORMATS
        case "minItems":
            return value in (0, 1)
        case "pattern":
            return isinstance(value, str) and not _BEYOND_A_GRAMMAR.search(value)
        case "enum":
            return isinstance(value, list) and not any(isinstance(one, dict | list) for one in value)
    return keyword in _IN_A_GRAMMAR
