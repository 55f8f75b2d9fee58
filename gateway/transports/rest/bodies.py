"""A request's body: JSON, a form, several parts, or text as it is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

import aiohttp

from gateway.core.jsontext import Json, dumps, to_text
from gateway.transports.rest.styles import JSON, Parameter, as_query, as_text

JSON_TYPE, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"


MERGE_PATCH = "application/merge-patch+json"


class Encoding(NamedTuple):
    """How one field of a form or a multipart body is encoded."""

    styled: Parameter | None = None
    media_type: str | None = None  # counts only with no style
    is_file: bool = False


@dataclass(frozen=True, slots=True)
class Body:
    """How an operation's request body is encoded, and whether one must always be sent."""

    media_type: str = JSON_TYPE
    required: bool = False
    encodings: Mapping[str, Encoding] = field(default_factory=dict)

    def encode(self, value: Any) -> bytes | aiohttp.FormData:
        kind = essence(self.media_type)
        if kind == FORM and isinstance(value, dict):
            return as_query([pair for name in value for pair in self.fields(name, value[name])]).encode()
        if kind == MULTIPART and isinstance(value, dict):
            return self._multipart(value)
        is_text = isinstance(value, str) and not kind.endswith(("/json", "+json"))
        return value.encode() if is_text else dumps(value)

    def fields(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        """The names and percent-encoded values that one property becomes in a form. A null gives none."""
        styled, media_type, _ = self.encodings.get(name, Encoding())
        unstyled = Parameter(name, "body", JSON) if "json" in (media_type or "") else Parameter(name, "body")
        return iter(()) if value is None else (styled or unstyled).fields(value)

    def _multipart(self, value: Json) -> aiohttp.FormData:
        form = aiohttp.FormData(default_to_multipart=True, quote_fields=False)
        for name, given in value.items():
            styled, media_type, is_file = self.encodings.get(name, Encoding())
            if styled is not None or given is None:
                form.add_fields(*((key, unquote(text)) for key, text in self.fields(name, given)))
            elif "json" in (media_type or "") and not is_file:
                form.add_field(name, to_text(given), content_type=media_type)
            else:
                for item in given if isinstance(given, list) else [given]:
                    kind = media_type or (JSON_TYPE if isinstance(item, dict | list) else None)
                    form.add_field(name, as_text(item), content_type=kind, filename=name if is_file else None)
        return form


def essence(media_type: str) -> str:
    """A media type in lower case, without parameters such as the charset."""
    return media_type.partition(";")[0].strip().lower()
