"""The agents: the file's, under those that were stored through the API."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping

from msgspec.structs import replace
from pydantic import ValidationError

from gateway.core.audit.changes import open_change
from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Conflict
from gateway.core.jsontext import object_in
from gateway.core.policy.settings import Agent

REFRESH_EVERY = 1.0  # to keep up with what other processes store


log = logging.getLogger(__name__)


def _read(name: str, text: str) -> Agent | None:
    """A stored agent, or None if it is not valid.

    A field that only a newer release knows is skipped: one that can't safely be skipped comes with a new
    format of the store, which this release would refuse.
    """
    known = {field: value for field, value in object_in(text).items() if field in Agent.model_fields}
    try:
        return Agent.model_validate(known)
    except ValidationError:
        log.warning("The stored agent %s is not valid, and can't be used until it is saved again", name)
        return None


class Agents:
    def __init__(self, journals: Journals) -> None:
        self.from_file: Mapping[str, Agent] = {}
        self.stored: dict[str, Agent] = {}
        self._journals = journals
        self._texts: Mapping[str, str] | None = None  # None until the store has answered once
        self._unreadable: set[str] = set()
        self._lock = asyncio.Lock()

    def all(self) -> dict[str, Agent]:
        return {**self.from_file, **self.stored}

    def get(self, agent_id: str) -> Agent | None:
        if self._texts is None and agent_id in self.from_file:  # a stored one may allow less
            raise GatewayError(
                503, "The store is down, so this agent's settings are not known.", code="store_down"
            )
        if agent_id in self._unreadable:
            message = (
                f"The stored agent `{agent_id}` can't be read by this gateway. Save it again, or delete it."
            )
            raise GatewayError(503, message, code="agent_unreadable")
        return self.stored.get(agent_id) or self.from_file.get(agent_id)

    def is_stored(self, agent_id: str) -> bool:
        return agent_id in (self._texts or ())

    async def refresh(self) -> None:
        async with self._lock:
            texts = (await self._journals.store.lookup([marks.AGENTS])).get(marks.AGENTS, {})
            if texts != self._texts:
                read = {name: _read(name, text) for name, text in sorted(texts.items())}
                self.stored = {name: agent for name, agent in read.items() if agent is not None}
                self._unreadable = read.keys() - self.stored.keys()
                self._texts = texts

    def version(self, agent_id: str) -> str | None:
        """Changes whenever the agent does. None if there is no such agent."""
        agent = self.all().get(agent_id)
        return digest([agent.model_dump(), agent_id in self.stored]) if agent else None

    async def change(
        self, agent_id: str, agent: Agent | None, by: str, is_expected: Callable[[str | None], bool]
    ) -> None:
        """Store an agent, or remove the stored one, in one commit with its entry in the audit trail.

        `is_expected` is asked of the version that this would replace.
        """
        while True:
            await self.refresh()
            if not is_expected(version := self.version(agent_id)):
                state = "exists, and is not as you last saw it" if version else "no longer exists"
                raise GatewayError(
                    412, f"The agent `{agent_id}` {state}. Nothing was changed.", code="agent_changed"
                )
            before, after = self.all().get(agent_id), agent or self.from_file.get(agent_id)
            change = {"before": before and before.model_dump(), "after": after and after.model_dump()}
            journal = open_change(self._journals, change, by, agent_id)
            journal.stage_marks([mark := marks.agent(agent_id, agent.model_dump() if agent else None)])
            with contextlib.suppress(Conflict):  # another process has just changed it
                await journal.save_if([replace(mark, value=(self._texts or {}).get(agent_id))])
                return await self.refresh()
