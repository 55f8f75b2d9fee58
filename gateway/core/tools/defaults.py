"""A schema's defaults: filled in so that rules can judge them, and left out again of what is sent."""

import copy
from collections.abc import Set

from gateway.core.jsontext import Json
from gateway.core.tools.schemas import Path, Schema, parent_of, parts


def fill_defaults(arguments: Json, schema: Schema) -> set[Path]:
    """Give each absent property its default, in place. Returns the places that were filled.

    A default that the schema itself refuses (often a null) is not the model's mistake, and stays out.
    """
    filled: set[Path] = set()
    for path, value, properties in schema.objects_in(arguments):
        for name, declared in properties.items():
            defaults = (part["default"] for part in parts(schema.source, declared) if "default" in part)
            for default in defaults:
                if name not in value:
                    value[name] = copy.deepcopy(default)
                    filled.add((*path, name))
    if not filled or schema.validator.is_valid(arguments):
        return filled
    faulty = {path[:end] for path, _ in schema.faults(arguments) for end in range(len(path) + 1)}
    _remove(arguments, filled & faulty)
    filled -= faulty
    if not schema.validator.is_valid(arguments) and schema.validator.is_valid(_without(arguments, filled)):
        _remove(arguments, filled)  # each is valid alone, but not beside what the model gave
        return set()
    return filled


def without_optional_defaults(arguments: Json, defaulted: Set[Path], schema: Schema) -> Json:
    """The arguments as the model gave them, with only those defaults that the schema requires."""
    while defaulted:
        bare = _without(arguments, defaulted)
        missing = {(*path, kind.property) for path, kind in schema.faults(bare) if kind.name == "required"}
        if missing.isdisjoint(defaulted):
            return bare
        defaulted -= missing
    return arguments


def _without(arguments: Json, paths: Set[Path]) -> Json:
    _remove(bare := copy.deepcopy(arguments), paths)
    return bare


def _remove(arguments: Json, paths: Set[Path]) -> None:
    for path in sorted(paths, key=len, reverse=True):  # a default may lie within another
        parent_of(arguments, path).pop(path[-1], None)
