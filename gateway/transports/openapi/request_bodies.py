"""Which of an operation's media types is sent, and how its fields are encoded."""

from typing import Any

from gateway.core.jsontext import Json
from gateway.transports.rest.bodies import FORM, JSON_TYPE, MERGE_PATCH, MULTIPART, Encoding, essence
from gateway.transports.rest.styles import Parameter

_PREFERRED = (JSON_TYPE, MERGE_PATCH)


def best_media_type(offered: list[str]) -> str:
    """Chooses which of an operation's media types to send: JSON if possible, then a form, then multipart.

    A JSON Patch is a list of steps, so it is the last choice among the kinds of JSON.
    """

    def rank(media_type: str) -> tuple[bool, ...]:
        kind = essence(media_type)
        is_preferred = tuple(kind == preferred for preferred in _PREFERRED)
        return *is_preferred, "json" in kind, "json-patch" not in kind, kind == FORM, kind == MULTIPART

    return max(offered, key=rank)


def as_sent(media_type: str, *, is_text: bool) -> str:
    """The Content-Type under which a body is sent, given the media type that the spec names.

    A structured value is sent as JSON, so it is labelled as JSON if the spec's type doesn't suit that. A
    wildcard is replaced too. Google's specs, for example, name only the media types of an upload.
    """
    kind = essence(media_type)
    if "*" not in kind and (is_text or kind in (FORM, MULTIPART) or "json" in kind or "yaml" in kind):
        return media_type
    return JSON_TYPE


def encodings_of(declared: Json, properties: dict[str, list[Json]]) -> dict[str, Encoding]:
    """How each field of a form is encoded, by the field's name.

    `declared` is the spec's `encoding` object. `properties` gives the subschemas that apply to each field and
    to its items.
    """
    return {
        name: _encoding(name, declared.get(name) or {}, properties.get(name, []))
        for name in declared.keys() | properties.keys()
    }


def styled(name: str, place: Any, declared: Json) -> Parameter:
    """A Parameter with the declared `style`, `explode` and `allowReserved`, or OpenAPI's defaults."""
    style = declared.get("style") or ("simple" if place in ("path", "header") else "form")
    return Parameter(
        name, place, style, declared.get("explode", style == "form"), bool(declared.get("allowReserved"))
    )


def _encoding(name: str, declared: Json, schemas: list[Json]) -> Encoding:
    if not declared.keys().isdisjoint({"style", "explode", "allowReserved"}):
        return Encoding(styled(name, "body", declared))
    media_type = declared.get("contentType", "").partition(",")[0].strip()
    is_file = any(schema.get("format") == "binary" or "contentMediaType" in schema for schema in schemas)
    if not media_type or "*" in media_type:
        media_type = "application/octet-stream" if is_file else None
    return Encoding(None, media_type, is_file)
