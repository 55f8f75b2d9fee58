"""Fills in a schema's defaults so that rules can judge them, and removes them before a call is sent."""

import copy
from collections.abc import Set

from gateway.core.jsontext import Json, dumps, loads_own
from gateway.core.schemas.compiled import Schema
from gateway.core.schemas.walk import Path, objects_in, parent_of


def fill_defaults(arguments: Json, schema: Schema) -> set[Path]:
    """Give each absent property its default, in place. Returns the places that were filled.

    A default that the schema itself refuses (often a null) is not the model's mistake, and stays out.
    """
    filled: set[Path] = set()
    for path, value, declared in objects_in(arguments, schema.source) if schema.has_defaults else ():
        for name, default in declared.defaults.items():
            if name not in value:
                value[name] = copy.deepcopy(default)
                filled.add((*path, name))
    if not filled or schema.validator.is_valid(arguments):
        return filled
    above_faults = (
        fault.path[:end] for fault in schema.faults(arguments) for end in range(len(fault.path) + 1)
    )
    _remove(arguments, faulty := filled.intersection(above_faults))
    filled -= faulty
    if not schema.validator.is_valid(arguments) and schema.validator.is_valid(_without(arguments, filled)):
        _remove(arguments, filled)  # each is valid alone, but not beside what the model gave
        return set()
    return filled


def without_optional_defaults(arguments: Json, defaulted: Set[Path], schema: Schema) -> Json:
    """The arguments as the model gave them, with only those defaults that the schema requires."""
    while defaulted:
        bare = _without(arguments, defaulted)
        missing = {(*fault.path, fault.missing) for fault in schema.faults(bare) if fault.missing is not None}
        if missing.isdisjoint(defaulted):
            return bare
        defaulted -= missing
    return arguments


def _without(arguments: Json, paths: Set[Path]) -> Json:
    bare: Json = loads_own(dumps(arguments))  # a deep copy
    _remove(bare, paths)
    return bare


def _remove(arguments: Json, paths: Set[Path]) -> None:
    for path in sorted(paths, key=len, reverse=True):  # a default may lie within another
        parent_of(arguments, path).pop(path[-1], None)
