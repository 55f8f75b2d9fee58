"""Where a value breaks its schema.

The validator says whether a value is valid in linear time. But asked why not, it explains every branch of
every `anyOf` at every level, and every item of a list, all at once: gigabytes for a 250-byte filter. So it
is asked about one place and one level at a time, and only for as long as the faults are wanted.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from jsonschema_rs import ValidationError, Validator

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.schemas.walk import Path, Place, Walk, resolve

_CHOICES = ("anyOf", "oneOf")
_FOLLOWED = {*_CHOICES, "allOf", "if", "then", "else", "$ref"}
_NEEDS_THE_WHOLE = {"unevaluatedItems", "unevaluatedProperties"}
_NAMING = {"$defs", "definitions", "$id", "$anchor"}


class Fault(NamedTuple):
    """One way in which a value breaks its schema: the place, the keyword that fails, and a message."""

    path: Path
    keyword: str
    message: str = ""
    missing: str | None = None  # the property, if the keyword is `required`

    def __str__(self) -> str:
        """The path and the message.

        A long message is cut in the middle, since it starts with the value and ends with what is wrong.
        """
        text = self.message if len(self.message) <= 400 else f"{self.message[:100]}...{self.message[-300:]}"
        return f"`{'.'.join(map(str, self.path))}`: {text}" if self.path else text

    @classmethod
    def of(cls, error: ValidationError, below: Path = ()) -> "Fault":
        missing = getattr(error.kind, "property", None)
        return cls((*below, *error.instance_path), error.kind.name, error.message, missing)


class FaultFinder:
    """Finds the faults of a value lazily, by validating one level of it at a time."""

    def __init__(self, source: Json, whole: Validator, compile_part: Callable[[Any], Validator]) -> None:
        self._source = source
        self._whole = whole
        self._compile_part = compile_part
        self._validators: dict[tuple[int, str], Validator] = {}  # by a subschema's id and `what`

    def faults(self, value: Any, *, within_choices: bool) -> Iterator[Fault]:
        """Yields each fault of the value, from the top down.

        With `within_choices`, it also yields the faults of each branch of a failing `anyOf` or `oneOf`.
        """
        if self._whole.is_valid(value):
            return
        walk, has_found = Walk(value, self._source), False
        for place in walk:
            applying: list[Json] = []
            for fault in self._at(place, applying, within_choices):
                has_found = True
                yield fault
            walk.enter(place, applying)
        if not has_found:  # a keyword that needs the whole schema, or a `$ref` that is no pointer
            yield from _flattened(self._whole.iter_errors(value), (), within_choices)

    def _at(self, place: Place, applying: list[Json], within_choices: bool) -> Iterator[Fault]:
        """Yields the faults at one place, without looking into its children.

        The subschemas that apply there are added to `applying`, from which the walk finds the children's.
        """
        path, value = place.path, place.value
        pending: list[Any] = place.nodes[::-1]
        if path and isinstance(path[-1], int):  # most items of a long list are right
            pending = [node for node in pending if not self._validator(node, "all").is_valid(value)]
        seen: set[int] = set()
        while pending:
            if not isinstance(part := pending.pop(), dict) or id(part) in seen:
                continue
            seen.add(id(part))
            applying.append(_without(part, "additionalProperties") if "patternProperties" in part else part)
            yield from _flattened(self._validator(part, "own").iter_errors(value), path, within_choices)
            for keyword in _CHOICES:
                if keyword in part and not self._validator(part, keyword).is_valid(value):
                    yield Fault(path, keyword, "" if within_choices else _fits_no_choice(value, keyword))
                    pending += part[keyword] if within_choices else ()
            if "if" in part:
                pending.append(
                    part.get("then" if self._validator(part["if"], "all").is_valid(value) else "else")
                )
            pending += (*part.get("allOf", ()), resolve(self._source, part.get("$ref")))

    def _validator(self, part: Any, what: str) -> Validator:
        """A cached validator for a subschema, or for a piece of it.

        `what` is "all" for the whole subschema, "own" for its top level alone, or the name of one keyword.
        """
        if (validator := self._validators.get((id(part), what))) is None:
            piece = part if what == "all" else _own_level(part) if what == "own" else {what: part[what]}
            validator = self._validators[id(part), what] = self._compile_part(piece)
        return validator


def _own_level(part: Json) -> Json:
    """A copy of a subschema that checks only its own level, since the walk visits the rest separately."""
    own = _without(part, *_FOLLOWED, *_NEEDS_THE_WHOLE, *_NAMING)
    if "properties" in own:
        own["properties"] = {name: _emptied(node) for name, node in own["properties"].items()}
    for keyword in (
        "items",
        "prefixItems",
        *(() if "patternProperties" in own else ("additionalProperties",)),
    ):
        if keyword in own:
            own[keyword] = _emptied(own[keyword])
    return own


def _emptied(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_emptied, node))
    return {} if isinstance(node, dict) else node


def _without(part: Json, *keywords: str) -> Json:
    return {keyword: value for keyword, value in part.items() if keyword not in keywords}


def _fits_no_choice(value: Any, keyword: str) -> str:
    how_many = "any" if keyword == "anyOf" else "exactly one"
    return (
        f"{excerpt(to_text(value), 100)} is not valid under {how_many} of the schemas listed in '{keyword}'"
    )


def _flattened(errors: Iterable[ValidationError], below: Path, within_choices: bool) -> Iterator[Fault]:
    for error in errors:
        yield Fault.of(error, below)
        for branch in getattr(error.kind, "context", ()) if within_choices else ():
            yield from _flattened(branch, below, within_choices)
