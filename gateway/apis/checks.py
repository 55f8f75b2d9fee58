"""Checks on the fields of a body. Each names the field that fails."""

from typing import Any

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json

_KINDS = {str: "a string", bool: "true or false", int: "an integer", list: "an array", dict: "an object"}


_MAX_SHORT_MESSAGES = 20_000
_SHORT_MESSAGE = 200  # bytes


def check_count(messages: list[Any], param: str, size: int) -> None:
    """Refuse a flood of short messages, each of which costs as much as a long one. `size` is the body's."""
    if len(messages) > _MAX_SHORT_MESSAGES and size < _SHORT_MESSAGE * len(messages):
        limit = f"more than {_MAX_SHORT_MESSAGES:,} entries only if they average {_SHORT_MESSAGE} bytes"
        raise bad_request(param, f"may have {limit}")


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
