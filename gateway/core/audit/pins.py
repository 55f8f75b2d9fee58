"""`pin: true`: a server's tools are recorded when first listed, and any other is withheld until accepted."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from gateway.core.audit.changes import open_change
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, Conflict, Mark, StoreDown
from gateway.core.jsontext import Json, loads_own

KEEP_UP_EVERY = 1.0  # with servers that come up late, and with what other processes accept


class Pins:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._store = journals.store
        self._versions: WeakKeyDictionary[SupervisedServer, str] = WeakKeyDictionary()  # as last read
        self._lock = asyncio.Lock()

    async def keep_up(self, servers: Iterable[SupervisedServer]) -> None:
        """While the store is down, the pins that were last read stand."""
        with contextlib.suppress(StoreDown):
            for server in servers:
                if server.options.pin:
                    await self._update(server)

    async def accept(self, server: SupervisedServer, shown: str | None, by: str) -> list[str]:
        """Pin the withheld tools, and give their names. `shown` is from `digest_of_changes`."""
        await self._update(server)
        if shown is not None and shown != digest_of_changes(server):
            message = "The server's tools have changed since they were shown. Look at them again."
            raise GatewayError(409, message, code="tools_changed")
        if names := [tool.spec.name for tool in server.withheld]:
            journal = open_change(self._journals, {"server": server.name, "accepted": changes(server)}, by)
            await journal.commit([], marks=_pinning(server))
            await self._update(server)
        return names

    async def _update(self, server: SupervisedServer) -> None:
        async with self._lock:
            version = await self._version(server)
            # A list that we only remember is never pinned. Nor is a change, if the store has lost the pins.
            if version is None and server.pins is None and server.up:
                with contextlib.suppress(Conflict):  # another process was first
                    unpinned = [marks.pins_version(server.name, None)]
                    await self._store.commit(Change(marks=_pinning(server), expected=unpinned))
                version = await self._version(server)
            if version is not None and version != self._versions.get(server):
                stored = (await self._store.lookup([key := marks.pins_key(server.name)])).get(key, {})
                tools = map(loads_own, stored.values())
                server.hold_to({tool["name"]: tool for tool in tools})
                self._versions[server] = version

    async def _version(self, server: SupervisedServer) -> str | None:
        return (await self._store.lookup([key := marks.pins_version_key(server.name)])).get(key, {}).get("")


def changes(server: SupervisedServer) -> list[Json]:
    """Each withheld tool as it is now, and as it was pinned unless it is new."""
    if (pins := server.pins) is None:
        return []
    return [
        {
            "name": tool.spec.name,
            "was": pins.get(tool.spec.name),
            "now": tool.shown,
        }
        for tool in server.withheld
    ]


def digest_of_changes(server: SupervisedServer) -> str | None:
    return digest(sorted(tool.digest for tool in server.withheld)) if server.withheld else None


def _pinning(server: SupervisedServer) -> list[Mark]:
    pins = [marks.pin(server.name, tool.shown) for tool in server.withheld]
    return [*pins, marks.pins_version(server.name, secrets.token_hex(8))]
