"""`/v1/config/agents`."""

from collections.abc import Sequence

from aiohttp import ETag, web
from pydantic import ValidationError

from gateway.core.errors import GatewayError, excerpt
from gateway.core.journal import marks
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.policy.callers import Scope
from gateway.core.policy.patterns import matches
from gateway.core.policy.settings import Agent, check_agent_id
from gateway.server.admin.admin_request import AdminRequest, problems_in
from gateway.server.shared.bodies import json_response

_READ_ONLY = ("id", "source", "in_file", "version")  # so that what GET gives can be PUT back


async def list_agents(request: AdminRequest) -> Json:
    """`?versions=true` adds what an editor needs to save with a condition."""
    await request.refresh()
    agents = request.snapshot.agents
    listed = [_describe(request, name) for name in agents.all()]
    for agent in listed if request.http.query.get("versions") == "true" else ():
        agent |= {"version": agents.version(agent["id"]), "in_file": agent["id"] in agents.from_file}
    return {"data": listed}


async def get(request: AdminRequest) -> web.Response:
    await request.refresh()
    return _with_version(request, request.http.match_info["id"])


async def put(request: AdminRequest) -> web.Response:
    agent_id, body = request.http.match_info["id"], await request.json()
    agent, errors = _read(request, body | {"id": agent_id})
    if body.get("id") not in (None, agent_id):
        errors.append("`id` differs from the one in the path")
    if errors:
        raise GatewayError(400, f"The agent was not saved: {'; '.join(errors)}.")
    await _change(request, agent_id, agent)
    return _with_version(request, agent_id)


async def delete(request: AdminRequest) -> Json:
    await request.fields()
    await request.refresh()
    agents, agent_id = request.snapshot.agents, request.http.match_info["id"]
    if not agents.is_stored(agent_id):
        remedy = " Remove it from the file." if agent_id in agents.from_file else ""
        raise GatewayError(404, f"There is no stored agent `{excerpt(agent_id)}`.{remedy}")
    await _change(request, agent_id, None)
    return {"id": agent_id, "deleted": True}


async def validate(request: AdminRequest) -> Json:
    agent, errors = _read(request, await request.json())
    catalog = request.snapshot.toolbox.catalog
    tools = list(catalog.select(Scope.of(None, agent))) if agent else []
    warnings = [
        f"The exclusion `{pattern}` matches no tool."
        for pattern in (agent.excluded_tools if agent else ())
        if not any(matches(pattern, tool.names, restricts=True) for tool in catalog.tools.values())
    ]
    return {"valid": not errors, "errors": errors, "tools": tools} | (
        {"warnings": warnings} if warnings else {}
    )


async def _change(request: AdminRequest, agent_id: str, agent: Agent | None) -> None:
    """`If-Match` may name the version to replace, and `If-None-Match: *` says that there is none."""
    wanted, unwanted = request.http.if_match, request.http.if_none_match

    def is_among(version: str | None, tags: Sequence[ETag]) -> bool:
        return version is not None and any(tag.value in ("*", version) for tag in tags)

    def plan() -> tuple[Mark, Json]:
        agents = request.snapshot.agents
        version = agents.version(agent_id)
        if (wanted is not None and not is_among(version, wanted)) or is_among(version, unwanted or ()):
            state = "exists, and is not as you last saw it" if version else "no longer exists"
            raise GatewayError(
                412, f"The agent `{agent_id}` {state}. Nothing was changed.", code="agent_changed"
            )
        before, after = agents.all().get(agent_id), agent or agents.from_file.get(agent_id)
        change = {"before": before and before.model_dump(), "after": after and after.model_dump()}
        return marks.agent(agent_id, agent.model_dump() if agent else None), change

    await request.change_stored(plan, agent_id)


def _read(request: AdminRequest, body: Json) -> tuple[Agent | None, list[str]]:
    errors = []
    try:
        if body.get("id") is not None:
            check_agent_id(body["id"])
    except ValueError as error:
        errors.append(f"`id` {error}")
    try:
        agent = Agent.model_validate({name: value for name, value in body.items() if name not in _READ_ONLY})
    except ValidationError as error:
        return None, errors + problems_in(error, "the agent")
    return agent, errors + _misfits(request, agent)


def _misfits(request: AdminRequest, agent: Agent) -> list[str]:
    """A pattern that matches nothing is most likely a slip, unless a server's tools are not known."""
    toolbox, errors = request.snapshot.toolbox, []
    try:
        request.snapshot.model.traits(agent.model_id)
    except GatewayError:
        errors.append("`model_id` is served by no upstream")
    errors += (
        f"`plugins` names `{name}`, which is no tool server"
        for name in agent.plugins
        if name not in request.snapshot.settings.servers
    )
    if all(server.up or server.tools for server in toolbox.servers):
        tools = [tool.names for tool in toolbox.catalog.tools.values()]
        for pattern in agent.allowed_tools or ():
            if not any(matches(pattern, tool) for tool in tools):
                errors.append(f"`allowed_tools` has `{pattern}`, which matches no tool")
    return errors


def _with_version(request: AdminRequest, agent_id: str) -> web.Response:
    response = json_response(_describe(request, agent_id))
    response.etag, response.headers["Cache-Control"] = request.snapshot.agents.version(agent_id), "no-store"
    return response


def _describe(request: AdminRequest, agent_id: str) -> Json:
    if (agent := request.snapshot.agents.get(agent_id)) is None:
        raise GatewayError(404, f"There is no agent `{excerpt(agent_id)}`.")
    source = "store" if request.snapshot.agents.is_stored(agent_id) else "file"
    return {"id": agent_id, **agent.model_dump(), "source": source}
