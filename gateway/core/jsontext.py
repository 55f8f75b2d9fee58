"""JSON that loses nothing: integers past 64 bits, and the half surrogate pairs that JavaScript sends.

orjson is the project's JSON library. Two others stand in only for what it can't do. Reading uses pydantic's
parser, since orjson turns an integer past 64 bits into a float without a word. The standard library takes
what both refuse, and is the only one that lets us keep a decimal's digits.
"""

import contextlib
import json
import math
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NoReturn

import orjson
from pydantic_core import from_json

Json = dict[str, Any]

MAX_DEPTH = 200
TOO_DEEP = f"it is nested deeper than {MAX_DEPTH} levels"
_SHAPE_OF_NUMBERS = bytes.maketrans(b"123456789.E", b"0000000000e")
_MAX_DIGITS = 1000  # the time to read or write an integer grows with the square of its length
_LARGEST_INTEGER = 10**_MAX_DIGITS - 1
_MANY_DIGITS = re.compile(rf"(?<!\d)\d{{{_MAX_DIGITS + 1}}}")
_TOO_MANY_DIGITS = f"an integer has more than {_MAX_DIGITS:,} digits"


def loads(data: bytes | str) -> Any:
    """Parse JSON, or raise a ValueError that says what is wrong with it."""
    try:
        return from_json(data, allow_inf_nan=False, cache_strings="keys")
    except (ValueError, TypeError) as error:
        if str(error).startswith("recursion limit"):
            raise ValueError(TOO_DEEP) from None
    return parser()(
        data if isinstance(data, str) else data.decode(json.detect_encoding(data), "surrogatepass")
    )


def loads_exactly(data: bytes) -> Any:
    """Like `loads`, but a decimal that a float can't hold becomes a Fragment, so `dumps` keeps its digits."""
    if not may_not_fit_a_float(data):
        return loads(data)
    return parser(parse_float=float_or_fragment)(data.decode(json.detect_encoding(data), "surrogatepass"))


def may_not_fit_a_float(data: bytes) -> bool:
    """A quick test for a number with over 15 digits, or with three in its exponent. It errs towards yes."""
    shape = data.translate(_SHAPE_OF_NUMBERS, b"+-")
    return b"0" * 17 in shape or b"0e000" in shape


def float_or_fragment(text: str) -> float | orjson.Fragment:
    """A JSON number as a float or, where that would change it, as its own digits."""
    number = float(text)
    return number if is_spelled_by(number, text) else orjson.Fragment(text)


def is_spelled_by(number: float, text: str) -> bool:
    """Whether writing the float gives the same value as the text that it was read from."""
    written = repr(number)
    with contextlib.suppress(ArithmeticError):  # an exponent that not even a Decimal can hold
        return written == text or Decimal(written) == Decimal(text)
    return False


def with_infinities_as_text(value: Any) -> Any:
    """A copy of the value in which infinite and NaN floats are the strings "Infinity", "-Infinity", "NaN".

    Otherwise they would be written to JSON as null.
    """
    if isinstance(value, dict):
        return {name: with_infinities_as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_infinities_as_text(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def loads_own(data: bytes | str) -> Any:
    """Parse JSON that the gateway wrote itself, without the depth limit of `loads`.

    What we store wraps values that may already be as deep as that limit.
    """
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        return json.loads(data)


def parser(**hooks: Any) -> Callable[[str], Any]:
    """Makes a parse function from the standard library's slower parser, with the same limits as `loads`.

    `hooks` are those of `json.loads`, such as `parse_float`.
    """
    hooks = {"parse_constant": _refuse_constant, "parse_float": _finite} | hooks
    decode = json.JSONDecoder(**hooks).decode
    hooks.setdefault("parse_int", _short_integer)  # slow, so it is used only where it may be needed
    decode_with_care = json.JSONDecoder(**hooks).decode

    def parse(text: str) -> Any:
        try:
            value = (decode_with_care if _MANY_DIGITS.search(text) else decode)(text)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
            raise ValueError(TOO_DEEP)
        return value

    return parse


def check_numbers(value: Any) -> None:
    """Raise a ValueError if the value holds an infinite float, or an integer with too many digits.

    `loads` lets these through, but they can't be written back: `1e999`, for example, would become null.
    """
    try:
        if b"null" not in orjson.dumps(value):
            return
    except TypeError:
        pass
    for level in _levels(value):
        if math.inf in level or -math.inf in level:
            raise ValueError("a number is too large")
        if any(abs(node) > _LARGEST_INTEGER for node in level if type(node) is int):
            raise ValueError(_TOO_MANY_DIGITS)


def dumps(value: Any, *, sort: bool = False) -> bytes:
    """Compact UTF-8 JSON. An `orjson.Fragment` in the value stands for JSON serialised earlier."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else None)
    except TypeError:
        return _dumps_slowly(value, sort=sort)


def to_text(value: Any) -> str:
    return dumps(value).decode()


def _dumps_slowly(value: Any, *, sort: bool) -> bytes:
    """Serialise what orjson refuses, such as an integer past 64 bits, with the standard library.

    That library knows no Fragment, so each is written as a placeholder and put in afterwards.
    """
    slot = secrets.token_hex(16)
    fragments: list[bytes] = []

    def leave_room(fragment: orjson.Fragment) -> str:
        fragments.append(orjson.dumps(fragment))
        return slot

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort, default=leave_room)
    data = text.encode(errors="backslashreplace")  # which is JSON's own spelling of half a surrogate pair
    first, *rest = data.split(f'"{slot}"'.encode())
    return first + b"".join(fragment + after for fragment, after in zip(fragments, rest, strict=True))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:50]} is too large a number")
    return number


def _short_integer(text: str) -> int:
    if len(text.lstrip("-")) > _MAX_DIGITS:
        raise ValueError(_TOO_MANY_DIGITS)
    return int(text)


def _is_too_deep(value: Any) -> bool:
    return any(
        depth == MAX_DEPTH and any(isinstance(node, dict | list) for node in level)
        for depth, level in enumerate(_levels(value))
    )


def _levels(value: Any) -> Iterator[list[Any]]:
    """Yields the nodes of a value as one list for each depth, beginning with the value itself."""
    level = [value]
    while level:
        yield level
        containers = [node for node in level if type(node) in (dict, list)]
        level = [child for node in containers for child in (node.values() if type(node) is dict else node)]


def with_whole_numbers(value: Any) -> Any:
    """A copy of the value in which each whole float below 2**53 in size is an integer: 5.0 becomes 5."""
    if isinstance(value, dict):
        return {name: with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def object_in(text: str) -> Json:
    """The JSON object that a text spells, or an empty one."""
    with contextlib.suppress(ValueError):
        if isinstance(value := loads(text), dict):
            return value
    return {}


def given(fields: Mapping[str, Any], *names: str) -> Json:
    """A dict of the named fields that are present and not None. With no names, all fields are considered."""
    return {name: fields[name] for name in names or fields if fields.get(name) is not None}
