"""Remembers which tools a `bind` has applied to, so that one which loses its argument can be withheld."""

import contextlib
import logging

from gateway.core.catalog.catalog import Catalog, Toolbox
from gateway.core.journal import marks
from gateway.core.journal.store import Change, Store, StoreDown
from gateway.core.jsontext import loads
from gateway.core.policy.rules import Policy

log = logging.getLogger(__name__)


class BoundArguments:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: Catalog | None = None

    async def keep_up(self, toolbox: Toolbox, policy: Policy) -> None:
        """It does nothing unless the tools or the rules have changed since it last succeeded."""
        if not policy.binds or toolbox.catalog is self._seen:
            return
        for tool in toolbox.catalog.tools.values():
            tool.server.ever_bound |= {(bind.tool, tool.names.own, bind.argument) for bind in tool.binds}
        with contextlib.suppress(StoreDown):
            for server in toolbox.servers:
                found = await self._store.lookup([key := marks.bound_key(server.name)])
                stored = {tuple(loads(field)) for field in found.get(key, ())}
                if new := server.ever_bound - stored:
                    await self._store.commit(Change(marks=[marks.bound(server.name, one) for one in new]))
                server.ever_bound |= stored
            self._seen = toolbox.catalog
            for name in self._seen.unbound:
                log.warning(
                    "The tool `%s` is withheld, since it lacks an argument that `bind` must set", name
                )
