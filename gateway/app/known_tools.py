"""Keeps each remote server's last list in the store.

Without it, a server that is down at start-up would have no tools, and a later server could take its names.
"""

import contextlib

from gateway.core.digests import digest
from gateway.core.journal.process import Process
from gateway.core.journal.store import Change, Mark, StoreDown
from gateway.core.jsontext import loads_own, to_text
from gateway.core.tools.supervisor import SupervisedServer
from gateway.core.tools.types import Listing, ToolSpec

_KEPT_FOR = 365 * 86400.0
_ADDRESS = {"type", "url", "command", "args", "spec", "include", "exclude"}


async def start_with_known_tools(source: SupervisedServer, process: Process) -> None:
    if source.kind in ("http", "mcp", "openapi"):
        key = "tools:" + digest([source.name, source.options.model_dump(include=_ADDRESS)])

        async def save() -> None:
            entries = to_text([tool.spec.to_json() for tool in source.tools])
            with contextlib.suppress(StoreDown):
                await process.store.commit(Change(marks=[Mark(key, "", entries, _KEPT_FOR)]))

        for entries in (await process.find([key]) or {}).get(key, {}).values():
            await source.adopt(Listing([ToolSpec.from_json(entry) for entry in loads_own(entries)]))
        source.on_change = lambda: process.spawn(save())
    await source.start()
