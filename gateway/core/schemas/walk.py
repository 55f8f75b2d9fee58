"""Which parts of a schema apply where in a value. Each place is visited once, however the schema branches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from gateway.core.jsontext import Json

Path = tuple[str | int, ...]  # the keys and indexes that lead to a place in a value


class Place(NamedTuple):
    """One position within a value, and the subschemas for it."""

    path: Path
    value: Any
    nodes: list[Json]  # the subschemas that its parent's schemas give for it


class Declared(NamedTuple):
    """What a schema says of an object's properties."""

    parts: list[Json]
    properties: Json
    defaults: Json


class Walk:
    """Iterates over the places in a value, depth first.

    The children of a place are visited only if the caller passes that place to `enter`.
    """

    def __init__(self, value: Any, schema: Json, wanted: Callable[[Any], bool] = lambda _: True) -> None:
        self._wanted = wanted
        self._pending: list[Iterator[Place]] = [iter([Place((), value, [schema])])]

    def __iter__(self) -> Iterator[Place]:
        while self._pending:
            if (place := next(self._pending[-1], None)) is None:
                self._pending.pop()
            else:
                yield place

    def enter(self, place: Place, applying: list[Json]) -> None:
        """Visit this place's children next. `applying` lists the subschemas that apply to the place.

        An object's items are noted now, so keys that the caller adds afterwards are not visited.
        """
        if isinstance(place.value, dict):
            self._pending.append(self._children(place.path, list(place.value.items()), applying))
        elif isinstance(place.value, list):
            self._pending.append(self._children(place.path, enumerate(place.value), applying))

    def _children(
        self, path: Path, items: Iterable[tuple[Any, Any]], applying: list[Json]
    ) -> Iterator[Place]:
        for key, child in items:
            if self._wanted(child):
                nodes = {
                    id(node): node for part in applying if isinstance(node := _child_schema(part, key), dict)
                }
                if nodes:
                    yield Place((*path, key), child, list(nodes.values()))


def objects_in(value: Any, schema: Json, *, possible: bool = False) -> Iterator[tuple[Path, Json, Declared]]:
    """Yields each object in the value that the schema describes, with its path and what is declared for it.

    With `possible`, branches of the schema that only may apply count too, as in `parts`.
    """
    walk = Walk(value, schema, lambda child: isinstance(child, dict | list))
    known: dict[tuple[int, ...], Declared] = {}
    for place in walk:
        if (declared := known.get(ids := tuple(map(id, place.nodes)))) is None:
            declared = known[ids] = _declared(schema, place.nodes, possible)
        walk.enter(place, declared.parts)
        if isinstance(place.value, dict):
            yield place.path, place.value, declared


def _declared(schema: Json, nodes: list[Json], possible: bool) -> Declared:
    applying = list(
        {id(part): part for node in nodes for part in parts(schema, node, possible=possible)}.values()
    )
    properties = {name: node for part in applying for name, node in part.get("properties", {}).items()}
    defaults: Json = {}
    for name, node in properties.items():
        for part in parts(schema, node):
            if "default" in part:
                defaults.setdefault(name, part["default"])
    return Declared(applying, properties, defaults)


def parent_of(value: Any, path: Path) -> Any:
    """The object or array that holds the place which a path leads to."""
    for key in path[:-1]:
        value = value[key]
    return value


def _child_schema(part: Json, key: str | int) -> Any:
    if isinstance(key, str):
        return part.get("properties", {}).get(key, part.get("additionalProperties"))
    leading = part.get("prefixItems", part.get("items"))
    return leading[key] if isinstance(leading, list) and key < len(leading) else part.get("items")


def parts(document: Json, node: Any, *, possible: bool = False) -> Iterator[Json]:
    """The subschemas that surely apply wherever `node` does; with `possible`, also those that may."""
    seen: set[int] = set()
    pending = [node]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if "$ref" in part:
            pending.append(resolve(document, part["$ref"]))
        pending += part.get("allOf", ())
        for keyword in ("anyOf", "oneOf"):
            branches = [branch for branch in part.get(keyword, ()) if branch != {"type": "null"}]
            if possible or len(branches) == 1:
                pending += branches
        if possible:
            pending += (part.get("then"), part.get("else"))


def resolve(document: Any, reference: Any) -> Any:
    """What a local `$ref` points at, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        try:
            document = document[int(key) if isinstance(document, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return document
