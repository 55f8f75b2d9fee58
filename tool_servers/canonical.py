"""One JSON spelling for each Python value that an argument can become.

This is not pydantic's own dump: that applies a model's serialisers and exclusions, and masks secrets, so
rules would not see the value that the tool gets.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python


def canonical(value: Any, given: Any = None) -> Any:
    """The one JSON spelling of a Python value.

    `given` is the JSON that the value was made from. It is used wherever the value has no JSON spelling.
    """
    if isinstance(value, RootModel):
        return canonical(value.root, given)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return canonical(value.get_secret_value(), given)
    if (fields := _fields(value, given)) is not None:
        known = given if isinstance(given, dict) else {}
        return {str(canonical(key)): canonical(item, known.get(key)) for key, item in fields.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(canonical, value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        sources = given if isinstance(given, list) and len(given) == len(value) else [None] * len(value)
        return list(map(canonical, value, sources))
    return _scalar(value, given)


def _fields(value: Any, given: Any) -> Mapping[Any, Any] | None:
    """The fields of a model, a dataclass or a mapping by their names in JSON, or None for any other value.

    A field that was not given is left out, since a default factory may have filled it with a random value.
    """
    if isinstance(value, BaseModel):
        fields, named = type(value).model_fields, {}
        for name, item in value:
            if name in value.model_fields_set:
                alias = fields[name].validation_alias if name in fields else None
                choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
                named[next((choice for choice in choices if isinstance(choice, str)), name)] = item
        return named
    if dataclasses.is_dataclass(value):
        declared = [field.name for field in dataclasses.fields(value)]
        return {
            name: getattr(value, name) for name in declared if not isinstance(given, dict) or name in given
        }
    return value if isinstance(value, Mapping) else None


def _scalar(value: Any, given: Any) -> Any:
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else format(value, "f").rstrip("0")
    if isinstance(value, PurePath):
        return "/" + str(value).lstrip("/") if value.is_absolute() else str(value)  # pathlib keeps `//`
    if isinstance(value, bytes):
        return (
            given if isinstance(given, str) else value.hex()
        )  # the given text's encoding is the hint's affair
    if isinstance(value, float) and value == given:
        return given  # 5 stays 5, which CEL can add to an integer
    return to_jsonable_python(value, inf_nan_mode="strings", fallback=lambda _: given)
