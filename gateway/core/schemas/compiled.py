"""A tool's JSON Schema: compiled once, and then used on every call."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any, NoReturn

import jsonschema_rs

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, dumps, given, loads_own, to_text
from gateway.core.schemas.faults import Fault, FaultFinder

SUBSCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
NAMED_SUBSCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas"})

# Plain patterns match in linear time. Only look-around and back-references backtrack, and this bounds them.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_MAX_PROBLEMS = 20
_WHOLE = "urn:tool-gateway:schema"


class Schema:
    """A compiled JSON Schema, which says whether a value is valid and where it is not."""

    def __init__(self, source: Json) -> None:
        """Compile, or raise a ValueError that says what is broken. No `$ref` is ever fetched."""
        if not isinstance(source, dict):
            raise ValueError("a schema must be a JSON object")
        # Patterns that don't compile here, and so are not checked. JavaScript accepts patterns that other
        # engines refuse.
        self.skipped_patterns: list[str] = []
        try:
            self.validator = _compile(source)
        except ValueError:
            source = _without_unusable_patterns(source, self.skipped_patterns)
            self.validator = _compile(source)
        self.source = source
        self._finder = FaultFinder(source, self.validator, self._compile_part)
        self.has_defaults = b'"default"' in dumps(source)
        self.properties = frozenset(source.get("properties", ()))

    def accepts(self, value: Any) -> bool:
        try:
            return self.validator.is_valid(value)
        except ValueError:  # half a surrogate pair
            return False

    def problems(self, value: Any) -> list[str]:
        """The first ways in which the value breaks the schema, each with the field that does."""
        try:
            faults = self._finder.faults(value, within_choices=False)
            found = list(map(str, itertools.islice(faults, _MAX_PROBLEMS + 1)))
        except ValueError as error:  # half a surrogate pair
            return [excerpt(str(error))]
        return [*found[:-1], "and more"] if len(found) > _MAX_PROBLEMS else found

    def faults(self, value: Any) -> Iterator[Fault]:
        """Every place where the value fails, inside the branches of an `anyOf` too."""
        return self._finder.faults(value, within_choices=True)

    @functools.cached_property
    def _registry(self) -> jsonschema_rs.Registry:
        return jsonschema_rs.Registry([(_WHOLE, self.source)], retriever=_refuse_to_fetch)

    def _compile_part(self, part: Any) -> jsonschema_rs.Validator:
        """A validator for one subschema, whose references still lead into the whole schema.

        If the subschema can't be compiled separately, the validator accepts any value.
        """
        written = dumps(part)
        with contextlib.suppress(ValueError, jsonschema_rs.ReferencingError):
            alone = {"allOf": [loads_own(written.replace(b'"$ref":"#', b'"$ref":"%b#' % _WHOLE.encode()))]}
            return _compile(
                alone | given(self.source, "$schema"), self._registry if b'"$ref"' in written else None
            )
        return _compile({})


class _UniqueItems:
    """Checks `uniqueItems` in linear time, in place of the validator's own check.

    That one is slow for integers that round to the same float, because it compares every pair of them.
    """

    def __init__(self, _schema: Json, is_required: bool, _path: Any) -> None:
        self._is_required = is_required

    def validate(self, items: Any) -> None:
        if self._is_required and isinstance(items, list):
            evened = _read_with_whole_floats_as_integers(to_text(items))
            spellings = {dumps(item, sort=True).decode() for item in evened}  # orjson's bytes each hold 4 kB
            if len(spellings) < len(items):
                raise ValueError(f"{excerpt(to_text(items), 100)} has non-unique elements")


_read_with_whole_floats_as_integers = json.JSONDecoder(
    parse_float=lambda text: int(number) if (number := float(text)).is_integer() else number
).decode


def _compile(source: Json, registry: jsonschema_rs.Registry | None = None) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            source,
            offline=True,
            registry=registry,
            validate_formats=False,
            pattern_options=_PATTERNS,
            keywords={"uniqueItems": _UniqueItems},
        )
    except jsonschema_rs.ValidationError as error:
        raise ValueError(excerpt(str(Fault.of(error)), 400)) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(excerpt(str(error).partition("\n")[0])) from None


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is not fetched")


def _without_unusable_patterns(node: Any, skipped: list[str]) -> Any:
    """A copy of a schema without the patterns that don't compile. Those are added to `skipped`."""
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
