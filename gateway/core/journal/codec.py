"""Entries to and from the bytes that a store keeps. One commit is one batch: a JSON array of entries."""

from collections.abc import Iterator, Sequence

import msgspec

from gateway.core.journal import entries, format_1
from gateway.core.journal.entries import Entry
from gateway.core.jsontext import dumps, loads_own

_BY_TAG = {
    kind.__struct_config__.tag: kind
    for kind in vars(entries).values()
    if isinstance(kind, type) and issubclass(kind, Entry) and not kind.__subclasses__()
}


def encode(batch: Sequence[Entry]) -> bytes:
    return dumps(msgspec.to_builtins(batch))  # msgspec's own encoder refuses half a surrogate pair


def decode(batch: bytes) -> Iterator[Entry]:
    """Entries and fields that only a newer replica knows are skipped."""
    for stored in loads_own(batch):
        if "type" not in stored:
            stored = format_1.upgrade(stored)
        if kind := _BY_TAG.get(stored["type"]):
            yield msgspec.convert(stored, kind)
