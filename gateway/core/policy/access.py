"""Whether a caller may use a tool under one configuration, asked apart from any request."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.core.errors import GatewayError
from gateway.core.policy.agents import Agents
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import Agent, KeyGrants, Quota

_ANYONE = KeyGrants.model_construct(name="")


@dataclass(frozen=True)
class Access:
    keys: Mapping[str, KeyGrants]  # by proof
    needs_key: bool
    agents: Agents = field(default_factory=Agents)
    ends: Mapping[str, float] = field(default_factory=dict)  # by proof, for a secret that has an end
    knows_stored_keys: bool = True  # if not, the store is down

    def has_ended(self, proof: str) -> bool:
        return proof in self.ends and time.time() >= self.ends[proof]

    def quotas_of(self, caller: Caller) -> tuple[Quota, ...]:
        return self.keys.get(caller.proof, _ANYONE).quotas

    def refusal(self, caller: Caller, tool: Names, *, plugin: bool) -> str | None:
        """Why a caller who was once let in may not use this tool now; None if it may."""
        if caller.key_serial and not self.knows_stored_keys:
            raise GatewayError(503, "The store is down, so this key can't be checked.", code="store_down")
        key = self.keys.get(caller.proof) if caller.key_name or self.needs_key else _ANYONE
        if key is None or key.name != caller.key_name or self.has_ended(caller.proof):
            return "The key that this call came with is no longer valid."
        if key.require_user and not caller.user:
            return "This key must name its user."
        agent = self.agents.get(caller.agent_id)
        if caller.agent_id and agent is None:
            return "The agent that made this call no longer exists."
        return why_not_offered(tool, key, caller.agent_id, agent, plugin=plugin)


def why_not_offered(
    tool: Names, key: KeyGrants | None, agent_id: str, agent: Agent | None, *, plugin: bool
) -> str | None:
    if key and key.agents is not None and agent_id not in key.agents:
        return f"This key reaches only its agents: {', '.join(key.agents) or 'none'}."
    scope = Scope.of(key, agent)
    if plugin and tool.server not in scope.plugins:
        return "Its server is a plugin, which only agents that name it are offered."
    return None if scope.admits(tool, plugin=plugin) else "The tool is not offered to this key and agent."
