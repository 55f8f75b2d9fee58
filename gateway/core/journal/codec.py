"""Entries to and from the bytes that a store keeps. One commit is one batch: a JSON array of entries."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from orjson import Fragment

from gateway.core.journal import entries, format_1
from gateway.core.journal.entries import Entry
from gateway.core.jsontext import dumps, loads, loads_own

_BY_TAG = {
    kind.__struct_config__.tag: kind
    for kind in vars(entries).values()
    if isinstance(kind, type) and issubclass(kind, Entry) and not kind.__subclasses__()
}
_ANY_ENTRY: Any = functools.reduce(operator.or_, _BY_TAG.values())
_BATCH = msgspec.json.Decoder(list[_ANY_ENTRY])


def encode(batch: Sequence[Entry]) -> bytes:
    plain = msgspec.to_builtins(batch, enc_hook=_as_plain)
    return dumps(plain)  # msgspec's own encoder refuses half a surrogate pair


def _as_plain(fragment: Fragment) -> Any:
    """A long decimal in a provider's own fields. A call's arguments are text, and keep their digits."""
    return loads(dumps(fragment))


def decode(batch: bytes) -> Sequence[Entry]:
    """Entries and fields that only a newer replica knows are skipped."""
    try:
        return _BATCH.decode(batch)
    except msgspec.DecodeError:  # it is of format 1, has an unknown entry, or holds half a surrogate pair
        return list(_one_by_one(batch))


def _one_by_one(batch: bytes) -> Iterator[Entry]:
    for stored in loads_own(batch):
        if "type" not in stored:
            stored = format_1.upgrade(stored)
        if kind := _BY_TAG.get(stored["type"]):
            yield msgspec.convert(stored, kind)
