"""The tools that a client may list and call with no model."""

import asyncio

from msgspec.structs import replace

from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import GatewayError, excerpt
from gateway.core.policy.callers import Caller, Scope, Use
from gateway.core.request import DirectCall, RunRequest
from gateway.server.shared.client_request import ClientRequest


class OwnTools:
    def __init__(self, client: ClientRequest, agent_id: str | None = None) -> None:
        """A key's tools or, with an id, that agent's. Raises unless the key may use the agent."""
        self._client = client
        self._catalog = client.snapshot.toolbox.catalog
        scopes = _scopes(client) if agent_id is None else {agent_id: _scope_of_agent(client, agent_id)}
        self._scopes = {agent: replace(scope, use=Use.PROGRAM) for agent, scope in scopes.items()}

    async def usable(self) -> list[CatalogTool]:
        tools: dict[CatalogTool, None] = {}
        for agent_id, scope in self._scopes.items():
            viewer = self._client.snapshot.policy.viewer(self.caller(agent_id))
            tools |= dict.fromkeys(self._catalog.select(replace(scope, viewer=viewer)).values())
        return await asyncio.to_thread(list, (tool for tool in tools if not tool.checked.flaw))

    def request_to_call(self, name: str, arguments: str) -> RunRequest:
        """As the first agent that offers the tool."""
        offering = (pair for pair in self._scopes.items() if name in self._catalog.select(pair[1]))
        agent_id, scope = next(offering, ("", Scope(narrowed=())))
        return self._client.request_by(self.caller(agent_id), DirectCall(name, arguments), scope)

    def caller(self, agent_id: str = "") -> Caller:
        """A call's body is all arguments, so only its headers can name a user."""
        return self._client.caller({}, agent_id)


def _scopes(client: ClientRequest) -> dict[str, Scope]:
    """By agent. A key with agents has their tools."""
    if client.by_admin:
        return {"": replace(client.scope(None), plugins=tuple(client.snapshot.settings.servers))}
    if client.key.agents is None:
        return {"": client.scope(None)}
    agents = {name: client.agents.get(name) for name in client.key.agents}
    return {name: client.scope(agent) for name, agent in agents.items() if agent}


def _scope_of_agent(client: ClientRequest, agent_id: str) -> Scope:
    if (agent := client.agent(agent_id)) is None:
        raise GatewayError(404, f"There is no agent `{excerpt(agent_id)}`.")
    return client.scope(agent)
