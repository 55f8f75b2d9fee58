"""JSON that loses nothing: integers of any size, and the half surrogate pairs that JavaScript sends.

The fast libraries handle the usual case; the standard library handles what they refuse. Reading uses
pydantic's parser, since orjson would turn integers past 64 bits into floats without a word.
"""

import contextlib
import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import orjson
from pydantic_core import from_json

Json = dict[str, Any]

MAX_DEPTH = 200
TOO_DEEP = f"it is nested deeper than {MAX_DEPTH} levels"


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


def loads_own(data: bytes | str) -> Any:
    """Parse what we stored. It wraps values that may be as deep as the limit, so it may be deeper."""
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        return json.loads(data)


def parser(**hooks: Any) -> Callable[[str], Any]:
    """The slow parser, with the hooks of `json.loads` and the same limits as the fast one."""
    decode = json.JSONDecoder(parse_constant=_refuse_constant, **hooks).decode

    def parse(text: str) -> Any:
        try:
            value = decode(text)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        if len(text) > MAX_DEPTH and _is_too_deep(value):
            raise ValueError(TOO_DEEP)
        return value

    return parse


def dumps(value: Any, *, sort: bool = False) -> bytes:
    """Compact UTF-8 JSON. An `orjson.Fragment` in the value stands for JSON serialised earlier."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else None)
    except TypeError:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort, default=_thaw)
        return text.encode(errors="backslashreplace")  # which is JSON's own spelling of a surrogate


def to_text(value: Any) -> str:
    return dumps(value).decode()


def _thaw(fragment: orjson.Fragment) -> Any:
    return loads(orjson.dumps(fragment))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [node for node in level if isinstance(node, dict | list)]
        if not containers:
            return False
        level = [
            child for node in containers for child in (node.values() if isinstance(node, dict) else node)
        ]
    return True


def object_in(text: str) -> Json:
    """The JSON object that a text spells, or an empty one."""
    with contextlib.suppress(ValueError):
        if isinstance(value := loads(text), dict):
            return value
    return {}


def given(fields: Mapping[str, Any], *names: str) -> Json:
    """Those of the named fields that have a value; with no names, all that have."""
    return {name: fields[name] for name in names or fields if fields.get(name) is not None}
