"""The histories of stored responses, with each message stored once however many of them hold it.

A message lies under its digest, and so does each page of those digests. A response names its pages. It
depends on no other response, so deleting one breaks no later one.

Values are shared only within a *family*: one caller's responses whose histories begin alike. The store
lists each family's members, so when a response is deleted, `sweep` need read only that list to find the
values that nobody holds any more.

Storing and sweeping may happen at the same moment, in two processes. Two rules keep a value that is needed:
a response is stored only if no member was deleted while its values were being written, and a value is
removed only if nobody has written it again since the deletion.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from gateway.apis.chat import messages as chat
from gateway.apis.responses.history import to_messages
from gateway.apis.responses.items import RESPONSES
from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, Conflict, Mark, StoreDown
from gateway.core.jsontext import Json, loads_own, to_text
from gateway.core.messages.message import USER, Message

_PAGE = 32  # messages
_SHORT_HISTORY = 2000  # characters. Such a history lies within its response.
_LONGEST_GRACE = 3600.0  # a value in use is written again this often, and outlasts its response by as much
_VALUES_AT_ONCE = 500

SWEEP_EVERY = 60.0


class StoredHistory(NamedTuple):
    messages: list[Message]
    runs: dict[int, str]  # that gave the answers among them, by index


class Histories:
    def __init__(self, journals: Journals) -> None:
        self._store = journals.store
        self._retention = journals.retention

    async def put(
        self, key: str, caller: str, history: StoredHistory, marks_of: Callable[[Json], list[Mark]]
    ) -> None:
        """Store a history together with its response.

        `marks_of` is given the fields by which the response must refer to its history, and gives the
        response's own marks.
        """
        messages = list(map(_as_stored, history.messages))
        texts = list(map(to_text, messages))
        if sum(map(len, texts)) <= _SHORT_HISTORY:
            fields = {"messages": messages, "pinned": list(history.runs.items())}
            await self._store.commit(Change(marks=marks_of(fields)))
            return

        family = digest([caller, texts[: _opening_length(history.messages)]])
        while True:
            version = await self._version_of(family)
            names = await self._share(family, texts)
            entries = [(name, history.runs.get(at)) for at, name in enumerate(names)]
            pages = await self._share(family, list(map(to_text, _in_steps(entries, _PAGE))))
            written = marks_of({"pages": pages, "family": family})
            written.append(marks.family_member(family, key, pages, self._retention))
            with contextlib.suppress(Conflict):
                await self._store.commit(Change(marks=written, expected=[version]))
                return

    async def get(self, fields: Json) -> StoredHistory:
        """The history that a response refers to. Raises a KeyError if the store has lost a part of it."""
        if "messages" in fields:
            return StoredHistory(list(map(_from_stored, fields["messages"])), dict(fields["pinned"]))
        pages = await self._read(fields["pages"])
        entries = [entry for page in fields["pages"] for entry in pages[page]]
        values = await self._read([name for name, _ in entries])
        messages = [_from_stored(values[name]) for name, _ in entries]
        return StoredHistory(messages, {at: run for at, (_, run) in enumerate(entries) if run is not None})

    async def letting_go(self, key: str, fields: Json) -> list[Mark]:
        """The marks that must be committed with a response's removal, so that `sweep` finds its values."""
        if "pages" not in fields:
            return []
        family, pages = fields.get("family") or fields["caller"], fields["pages"]
        return [
            marks.family_member(family, key, None),
            marks.family_version(family, secrets.token_hex(8)),
            marks.deleted_response(key, family, pages, self._retention + _LONGEST_GRACE),
            *(_no_longer_fresh(name) for name in await self._values_within(pages)),
        ]

    async def sweep(self) -> None:
        """Remove the values that only deleted responses held."""
        with contextlib.suppress(StoreDown):
            found = await self._store.lookup([marks.DELETED_RESPONSES])
            for key, listed in found.get(marks.DELETED_RESPONSES, {}).items():
                family, *pages = listed.split()
                await self._remove_unheld(family, pages)
                await self._store.commit(Change(marks=[Mark(marks.DELETED_RESPONSES, key, None)]))

    async def _remove_unheld(self, family: str, pages: list[str]) -> None:
        members = (await self._store.lookup([marks.family_key(family)])).get(marks.family_key(family), {})
        held = await self._values_within({page for listed in members.values() for page in listed.split()})
        unheld = await self._values_within(pages) - held
        for name in sorted(unheld, key=lambda name: name in pages):  # pages last: they lead to the rest
            removal = Mark(marks.shared_value_key(name), "", None)
            with contextlib.suppress(Conflict):  # a new response has written it again
                await self._store.commit(Change(marks=[removal], expected=[_no_longer_fresh(name)]))

    async def _values_within(self, pages: Collection[str]) -> set[str]:
        """The names of these pages, and of the messages in them."""
        read = await self._read(list(pages))
        return {*pages, *(name for entries in read.values() for name, _ in entries)}

    async def _version_of(self, family: str) -> Mark:
        key = marks.family_version(family, None).key
        return marks.family_version(family, (await self._store.lookup([key])).get(key, {}).get(""))

    async def _share(self, family: str, texts: Sequence[str]) -> list[str]:
        """Store those that are not stored, or not for long enough. Gives each one's name."""
        names: list[str] = []
        grace = min(self._retention / 10, _LONGEST_GRACE)
        for step in _in_steps(texts, _VALUES_AT_ONCE):
            some = [(digest([family, text]), text) for text in step]
            names += (name for name, _ in some)
            found = await self._store.lookup([marks.fresh_value_key(name) for name, _ in some])
            due: list[Mark] = []
            for name, text in dict(some).items():
                fresh = marks.fresh_value(name, self._retention, grace)
                if found.get(fresh.key) != {fresh.field: fresh.value}:
                    due += marks.shared_value(name, text, self._retention + grace), fresh
            await (self._store.commit(Change(marks=due)) if due else asyncio.sleep(0))
        return names

    async def _read(self, names: Sequence[str]) -> dict[str, Any]:
        """The values that are still stored, by name."""
        values: dict[str, Any] = {}
        for step in _in_steps(names, _VALUES_AT_ONCE):
            keys = {marks.shared_value_key(name): name for name in step}
            found = await self._store.lookup(list(keys))
            values |= {keys[key]: loads_own(fields[""]) for key, fields in found.items()}
            await asyncio.sleep(0)  # others get their turn
        return values


T = TypeVar("T")


def _in_steps(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def _opening_length(messages: list[Message]) -> int:
    """How many messages there are up to and with the user's first."""
    return next((at + 1 for at, message in enumerate(messages) if message.role == USER), 1)


def _no_longer_fresh(name: str) -> Mark:
    return Mark(marks.fresh_value_key(name), "", None)


def _as_stored(message: Message) -> Json:
    """A message is stored as its items. Store format 1 kept none, and its messages stay as they were."""
    items = message.items_in(RESPONSES)
    return chat.write(message) if items is None else {"items": items}


def _from_stored(stored: Json) -> Message:
    return chat.read_sent(stored) if "role" in stored else to_messages(stored["items"])[0]
