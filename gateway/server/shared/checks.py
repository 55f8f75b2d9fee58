"""Checks on the fields of a body. Each names the field that fails."""

from typing import Any

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json

_KINDS = {str: "a string", bool: "true or false", int: "an integer", list: "an array", dict: "an object"}


def require(value: Any, param: str, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise bad_request(
            param, "is required" if value is None else f"must be {' or '.join(_KINDS[k] for k in kinds)}"
        )
    return value


def optional(value: Any, param: str, *kinds: type) -> Any:
    return value if value is None else require(value, param, *kinds)


def objects(values: Any, param: str) -> list[Json]:
    """An optional array of objects."""
    return [
        require(value, f"{param}[{at}]", dict) for at, value in enumerate(optional(values, param, list) or ())
    ]
