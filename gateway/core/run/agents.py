"""The agents: the file's, under those that were stored through the API."""

import asyncio
import contextlib
from collections.abc import Mapping

from gateway.core.errors import GatewayError
from gateway.core.journal.journal import Journal
from gateway.core.journal.process import Process
from gateway.core.journal.run_ids import new_run_id
from gateway.core.journal.store import FOREVER, Mark, StoreDown
from gateway.core.jsontext import loads_own, to_text
from gateway.core.policy.settings import Agent

_KEY = "agents"
_REFRESH_EVERY = 1.0


class Agents:
    def __init__(self, process: Process) -> None:
        self.from_file: Mapping[str, Agent] = {}
        self.stored: dict[str, Agent] = {}
        self._process = process
        self._texts: Mapping[str, str] | None = None  # None until the store has answered once
        self._lock = asyncio.Lock()

    def all(self) -> dict[str, Agent]:
        return {**self.from_file, **self.stored}

    def get(self, agent_id: str) -> Agent | None:
        if self._texts is None and agent_id in self.from_file:  # a stored one may allow less
            raise GatewayError(
                503, "The store is down, so this agent's settings are not known.", code="store_down"
            )
        return self.stored.get(agent_id) or self.from_file.get(agent_id)

    async def refresh(self) -> None:
        async with self._lock:
            texts = (await self._process.store.lookup([_KEY])).get(_KEY, {})
            if texts != self._texts:
                self.stored = {
                    name: Agent.model_validate(loads_own(text)) for name, text in sorted(texts.items())
                }
                self._texts = texts

    async def follow(self) -> None:
        """Keep up with what other processes store."""
        while True:
            await asyncio.sleep(_REFRESH_EVERY)
            with contextlib.suppress(StoreDown):
                await self.refresh()

    async def change(self, agent_id: str, agent: Agent | None, by: str) -> None:
        """Store an agent, or remove the stored one, in one commit with its entry in the audit trail."""
        before, after = self.all().get(agent_id), agent or self.from_file.get(agent_id)
        change = {"before": before and before.model_dump(), "after": after and after.model_dump()}
        journal = Journal(self._process, new_run_id())
        journal.open(api="config", caller="", key=by, agent=agent_id, user="", model="", change=change)
        journal.write("ended", status=200)
        await journal.commit(
            (), lambda: True, [Mark(_KEY, agent_id, to_text(agent.model_dump()) if agent else None, FOREVER)]
        )
        await self.refresh()
