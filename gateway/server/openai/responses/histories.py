"""The histories of stored responses, with each message stored once however many of them hold it.

A message lies under its digest, and so does each page of those digests. A response names its pages. It
depends on no other response, so deleting one breaks no later one.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, Mark
from gateway.core.jsontext import Json, loads_own, to_text
from gateway.core.native import NATIVE
from gateway.server.openai.responses.items import to_messages

_PAGE = 32  # messages
_SHORT_HISTORY = 2000  # characters; it lies in its response, as every history of store format 1 does
_LONGEST_GRACE = 3600.0  # a value in use is written again this often, and outlasts its response by as much
_VALUES_AT_ONCE = 500


class StoredHistory(NamedTuple):
    messages: list[Json]
    runs: dict[int, str]  # that gave the answers among them, by index


class Histories:
    """Those of one caller."""

    def __init__(self, journals: Journals, caller: str) -> None:
        self._store, self._retention, self._caller = journals.store, journals.retention, caller

    async def put(self, history: StoredHistory) -> Json:
        """Gives the fields by which a stored response refers to it."""
        messages = list(map(_as_stored, history.messages))
        texts = list(map(to_text, messages))
        if sum(map(len, texts)) <= _SHORT_HISTORY:
            return {"messages": messages, "pinned": list(history.runs.items())}
        entries = [(name, history.runs.get(at)) for at, name in enumerate(await self._share(texts))]
        pages = [to_text(entries[at : at + _PAGE]) for at in range(0, len(entries), _PAGE)]
        return {"pages": await self._share(pages)}

    async def get(self, fields: Json) -> StoredHistory:
        """Raises a KeyError if the store has lost a part of it."""
        if "messages" in fields:
            return StoredHistory(list(map(_from_stored, fields["messages"])), dict(fields["pinned"]))
        entries = [entry for page in await self._read(fields["pages"]) for entry in page]
        messages = list(map(_from_stored, await self._read([name for name, _ in entries])))
        return StoredHistory(messages, {at: run for at, (_, run) in enumerate(entries) if run is not None})

    async def _share(self, texts: Sequence[str]) -> list[str]:
        """Store those that are not stored, or not for long enough. Gives each one's name."""
        names: list[str] = []
        grace = min(self._retention / 10, _LONGEST_GRACE)
        for at in range(0, len(texts), _VALUES_AT_ONCE):
            some = [(digest([self._caller, text]), text) for text in texts[at : at + _VALUES_AT_ONCE]]
            names += (name for name, _ in some)
            found = await self._store.lookup([marks.fresh_value_key(name) for name, _ in some])
            due: list[Mark] = []
            for name, text in dict(some).items():
                fresh = marks.fresh_value(name, self._retention, grace)
                if found.get(fresh.key) != {fresh.field: fresh.value}:
                    due += marks.shared_value(name, text, self._retention + grace), fresh
            await (self._store.commit(Change(marks=due)) if due else asyncio.sleep(0))
        return names

    async def _read(self, names: Sequence[str]) -> list[Any]:
        values: list[Any] = []
        for at in range(0, len(names), _VALUES_AT_ONCE):
            keys = list(map(marks.shared_value_key, names[at : at + _VALUES_AT_ONCE]))
            found = await self._store.lookup(list(set(keys)))
            values += (loads_own(found[key][""]) for key in keys)
            await asyncio.sleep(0)  # others get their turn
        return values


def _as_stored(message: Json) -> Json:
    """A message is stored as its items alone. One from store format 1 has none."""
    return {"items": message[NATIVE]["parts"]} if NATIVE in message else message


def _from_stored(stored: Json) -> Json:
    return stored if "role" in stored else to_messages(stored["items"])[0]
