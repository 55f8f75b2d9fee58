"""A tool's JSON Schema: compiled once, and then used on every call."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, dumps

Path = tuple[str | int, ...]  # the keys and indexes that lead to a place in a value

SUBSCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
NAMED_SUBSCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas"})

# Plain patterns match in linear time. Only look-around and back-references backtrack, and this bounds them.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_MAX_PROBLEMS = 20


class Schema:
    def __init__(self, source: Json) -> None:
        """Compile, or raise a ValueError that says what is broken. No `$ref` is ever fetched."""
        if not isinstance(source, dict):
            raise ValueError("a schema must be a JSON object")
        self.skipped_patterns: list[str] = []  # JavaScript takes more than any other engine does
        try:
            self.validator = _compile(source)
        except ValueError:
            source = _without_unusable_patterns(source, self.skipped_patterns)
            self.validator = _compile(source)
        self.source = source
        self.has_defaults = b'"default"' in dumps(source)
        self.properties = frozenset(source.get("properties", ()))

    def problems(self, value: Any) -> list[str]:
        """Each way in which the value breaks the schema, with the field that does."""
        try:
            errors = [] if self.validator.is_valid(value) else list(self.validator.iter_errors(value))
        except ValueError as error:  # half a surrogate pair
            return [excerpt(str(error))]
        found = [_describe(error) for error in errors[:_MAX_PROBLEMS]]
        return [*found, f"and {len(errors) - len(found)} more"] if len(errors) > len(found) else found

    def faults(self, value: Any) -> Iterator[tuple[Path, Any]]:
        """Where the value fails and the validator's kind of error, inside the branches of an `anyOf` too."""
        pending = list(self.validator.iter_errors(value))
        while pending:
            error = pending.pop()
            yield tuple(error.instance_path), error.kind
            pending += (inner for branch in getattr(error.kind, "context", ()) for inner in branch)

    def objects_in(self, value: Any, *, possible: bool = False) -> Iterator[tuple[Path, Json, Json]]:
        """Each object within the value, with its path and the properties that are declared for it."""
        return self._objects_in(value, [self.source], (), possible)

    def _objects_in(
        self, value: Any, nodes: list[Any], path: Path, possible: bool
    ) -> Iterator[tuple[Path, Json, Json]]:
        applying = [part for node in nodes for part in parts(self.source, node, possible=possible)]
        if not applying:
            return
        children: Iterable[tuple[Any, Any]] = enumerate(value)
        if isinstance(value, dict):
            children = list(value.items())
            declared = [pair for part in applying for pair in part.get("properties", {}).items()]
            yield path, value, dict(declared)
        for key, child in children:
            if isinstance(child, dict | list):
                below = [_child_schema(part, key) for part in applying]
                yield from self._objects_in(child, below, (*path, key), possible)


def parent_of(value: Any, path: Path) -> Any:
    """The object or array that holds the place which a path leads to."""
    for key in path[:-1]:
        value = value[key]
    return value


def _child_schema(part: Json, key: str | int) -> Any:
    if isinstance(key, str):
        return part.get("properties", {}).get(key, part.get("additionalProperties"))
    leading = part.get("prefixItems", part.get("items"))
    return leading[key] if isinstance(leading, list) and key < len(leading) else part.get("items")


def parts(document: Json, node: Any, *, possible: bool = False) -> Iterator[Json]:
    """The subschemas that surely apply wherever `node` does; with `possible`, also those that may."""
    seen: set[int] = set()
    pending = [node]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if "$ref" in part:
            pending.append(resolve(document, part["$ref"]))
        pending += part.get("allOf", ())
        for keyword in ("anyOf", "oneOf"):
            branches = [branch for branch in part.get(keyword, ()) if branch != {"type": "null"}]
            if possible or len(branches) == 1:
                pending += branches
        if possible:
            pending += (part.get("then"), part.get("else"))


def resolve(document: Any, reference: Any) -> Any:
    """What a local `$ref` points at, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        try:
            document = document[int(key) if isinstance(document, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return document


def _compile(source: Json) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            source, offline=True, validate_formats=False, pattern_options=_PATTERNS
        )
    except jsonschema_rs.ValidationError as error:
        raise ValueError(excerpt(_describe(error), 400)) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(excerpt(str(error).partition("\n")[0])) from None


def _without_unusable_patterns(node: Any, skipped: list[str]) -> Any:
    if isinstance(node, list):
        return [_without_unusable_patterns(inner, skipped) for inner in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in SUBSCHEMAS:
            copy[key] = _without_unusable_patterns(value, skipped)
        elif key in (*NAMED_SUBSCHEMAS, "$defs", "definitions") and isinstance(value, dict):
            copy[key] = {name: _without_unusable_patterns(inner, skipped) for name, inner in value.items()}
    if isinstance(node.get("pattern"), str) and not _is_usable(node["pattern"]):
        skipped.append(copy.pop("pattern"))
    named = copy.get("patternProperties")
    for pattern in (
        [pattern for pattern in named if not _is_usable(pattern)] if isinstance(named, dict) else ()
    ):
        skipped.append(pattern)
        del copy["patternProperties"][pattern]
        copy.pop("additionalProperties", None)  # which would now cover what the pattern did
    return copy


def _is_usable(pattern: str) -> bool:
    with contextlib.suppress(ValueError):
        return _compile({"pattern": pattern}) is not None
    return False


def _describe(error: jsonschema_rs.ValidationError) -> str:
    # The message starts with the value, which may be long, and ends with what is wrong with it.
    message = (
        error.message if len(error.message) <= 400 else f"{error.message[:100]}...{error.message[-300:]}"
    )
    return f"`{'.'.join(map(str, error.instance_path))}`: {message}" if error.instance_path else message
