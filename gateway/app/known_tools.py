"""Keeps each remote server's last list in the store.

Without it, a server that is down at start-up would have no tools, and a later server could take its names.
"""

import contextlib

from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, StoreDown
from gateway.core.jsontext import loads_own
from gateway.core.tool_server import Listing, ToolSpec

_ADDRESS = {"type", "url", "command", "args", "spec", "include", "exclude"}


async def start_with_known_tools(server: SupervisedServer, journals: Journals) -> None:
    if server.kind in ("http", "mcp", "openapi"):
        key = marks.known_tools_key(server.name, server.options.model_dump(include=_ADDRESS))

        async def save() -> None:
            listing = marks.known_tools(key, [tool.shown for tool in (*server.tools, *server.withheld)])
            with contextlib.suppress(StoreDown):
                await journals.store.commit(Change(marks=[listing]))

        for entries in (await journals.find([key]) or {}).get(key, {}).values():
            await server.adopt(Listing([ToolSpec.from_json(entry) for entry in loads_own(entries)]))
        server.on_change = lambda: journals.work.spawn(save())
    await server.start()
