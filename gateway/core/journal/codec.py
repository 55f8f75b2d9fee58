"""Entries to and from the bytes that a store keeps. One commit is one batch: a JSON array of entries."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from orjson import Fragment

from gateway.core.journal import entries, old_formats
from gateway.core.journal.entries import Entry
from gateway.core.jsontext import dumps, loads, loads_own

_BY_TAG = {
    kind.__struct_config__.tag: kind
    for kind in vars(entries).values()
    if isinstance(kind, type) and issubclass(kind, Entry) and not kind.__subclasses__()
}


def encode(batch: Sequence[Entry]) -> bytes:
    return dumps(msgspec.to_builtins(batch, enc_hook=_as_plain))


def decode(batch: bytes) -> Iterator[Entry]:
    """Entries of an earlier format are upgraded.

    Entries and fields that only a newer release knows are skipped.
    """
    for stored in loads_own(batch):
        current = stored if stored.get("type") in _BY_TAG else old_formats.upgrade(stored)
        if kind := _BY_TAG.get(current["type"]):
            yield msgspec.convert(current, kind)


def _as_plain(fragment: Fragment) -> Any:
    """A long decimal in a provider's own fields. A call's arguments are text, and keep their digits."""
    return loads(dumps(fragment))
