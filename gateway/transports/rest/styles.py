"""How a value is spelled in a path, a query, a header or a form: OpenAPI's `style` and `explode`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

import uritemplate

from gateway.core.jsontext import to_text

Place = Literal["path", "query", "header", "cookie", "body", "whole body"]

# Two styles of our own.
PLAIN = "plain"  # a list as in `form` or `simple`, and an object as JSON
JSON = "json"  # any value as JSON

_OPERATORS = {"label": ".", "matrix": ";"}  # of RFC 6570
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
# The reserved characters that `allows_reserved` leaves unencoded. Those that would change the meaning of the
# rest of a query, such as `&`, are always encoded.
_RESERVED = ":/?@!$'()*,;"


@dataclass(frozen=True, slots=True)
class Parameter:
    """One input of a request: its name, where it goes, and how its value is spelled there."""

    name: str
    place: Place
    style: str = PLAIN
    explode: bool = True
    allows_reserved: bool = False

    def in_path(self, value: Any) -> str:
        """The value as it is written in a path, percent-encoded so that it stays within one segment."""
        value = self._flat(value)
        if self.style not in _OPERATORS and isinstance(value, str):
            return quote(value, safe=",")
        name = quote(self.name, safe="")
        template = "{" + _OPERATORS.get(self.style, "") + name + ("*}" if self.explode else "}")
        return uritemplate.expand(template, {name: value})

    def in_header(self, value: Any) -> str:
        if isinstance(value := self._flat(value), dict):
            return ",".join(map(("=" if self.explode else ",").join, value.items()))
        return value if isinstance(value, str) else ",".join(value)

    def fields(self, value: Any) -> Iterator[tuple[str, str]]:
        """The names and percent-encoded values that a value becomes in a query, a cookie or a form."""
        if self.style == "deepObject" and self.place == "body" and value in ([], {}):
            yield self.name, ""  # which is how Stripe is told to clear it
        elif self.style == "deepObject":
            yield from ((name, self._encoded(text)) for name, text in _in_brackets(self.name, value))
        elif isinstance(value := self._flat(value), str):
            yield self.name, self._encoded(value)
        elif self.explode:
            named = value.items() if isinstance(value, dict) else ((self.name, item) for item in value)
            yield from ((name, self._encoded(text)) for name, text in named)
        else:
            items = [text for pair in value.items() for text in pair] if isinstance(value, dict) else value
            yield self.name, _DELIMITERS.get(self.style, ",").join(map(self._encoded, items))

    def _flat(self, value: Any) -> str | list[str] | dict[str, str]:
        if self.style == JSON:
            return to_text(value)
        if isinstance(value, list):
            return [as_text(item) for item in value]
        if isinstance(value, dict) and self.style != PLAIN:
            return {key: as_text(item) for key, item in value.items() if item is not None}
        return as_text(value)

    def _encoded(self, text: str) -> str:
        return quote(text, safe=_RESERVED if self.allows_reserved and self.place != "cookie" else "")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)


def as_query(fields: list[tuple[str, str]]) -> str:
    """Joins fields into a query string. Their values must be percent-encoded already."""
    return "&".join(f"{quote(name, safe='$')}={encoded}" for name, encoded in fields)


def _in_brackets(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Flattens a nested value into fields with names such as `a[b][0]`, for the style `deepObject`.

    OpenAPI defines only one level of this, but Stripe, Rails and PHP read any depth.
    """
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _in_brackets(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)
