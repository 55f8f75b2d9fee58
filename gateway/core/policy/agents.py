"""The agents: the file's, under those that were stored through the API."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.policy.settings import Agent


@dataclass(frozen=True)
class Agents:
    from_file: Mapping[str, Agent] = field(default_factory=dict)
    # None in place of an agent: this release can't read it. None for them all: the store has not answered
    # yet.
    stored: Mapping[str, Agent | None] | None = field(default_factory=dict)

    def all(self) -> dict[str, Agent]:
        return {**self.from_file, **{name: agent for name, agent in (self.stored or {}).items() if agent}}

    def get(self, agent_id: str) -> Agent | None:
        """Raises a 503 if there is no telling, since a stored agent may allow less than the file's."""
        if self.stored is None and agent_id in self.from_file:
            raise GatewayError(
                503, "The store is down, so this agent's settings are not known.", code="store_down"
            )
        if self.stored is None or agent_id not in self.stored:
            return self.from_file.get(agent_id)
        if (agent := self.stored[agent_id]) is None:
            message = (
                f"The stored agent `{agent_id}` can't be read by this gateway. Save it again, or delete it."
            )
            raise GatewayError(503, message, code="agent_unreadable")
        return agent

    def is_stored(self, agent_id: str) -> bool:
        return agent_id in (self.stored or ())

    def version(self, agent_id: str) -> str | None:
        """Changes whenever the agent does. None if there is no such agent."""
        agent = self.all().get(agent_id)
        return digest([agent.model_dump(), self.is_stored(agent_id)]) if agent else None
