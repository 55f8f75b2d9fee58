"""`/v1/config/agents`."""

from collections.abc import Iterator, Sequence

from aiohttp import ETag, web
from pydantic import ValidationError

from gateway.core.catalog.catalog import Toolbox
from gateway.core.errors import GatewayError, excerpt
from gateway.core.journal import marks
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.policy.callers import Scope
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.settings import Agent, check_agent_id
from gateway.server.admin.admin_request import AdminRequest, problems_in
from gateway.server.shared.bodies import json_response

_READ_ONLY = ("id", "source", "in_file", "version")  # so that what GET gives can be PUT back


async def list_agents(request: AdminRequest) -> Json:
    """`?versions=true` adds what an editor needs to save with a condition."""
    await request.refresh()
    agents = request.snapshot.agents
    return {"data": [_describe(request, name) for name in agents.all()]}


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
    warnings = list(_doubts(request, agent)) if agent else []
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
    if not _unlisted(toolbox):
        errors += (
            f"`allowed_tools` has `{pattern}`, which matches no tool"
            for pattern in agent.allowed_tools or ()
            if not any(matches(pattern, tool) for tool in (*_on_offer(toolbox), *_withheld(toolbox)))
        )
    return errors


def _doubts(request: AdminRequest, agent: Agent) -> Iterator[str]:
    """What may be a slip, but is no reason to refuse the agent."""
    toolbox = request.snapshot.toolbox
    on_offer, withheld = _on_offer(toolbox), _withheld(toolbox)
    off = {server.name for server in toolbox.servers if server.options.plugin} - set(agent.plugins)
    for pattern in agent.excluded_tools:
        if not any(matches(pattern, tool, restricts=True) for tool in (*on_offer, *withheld)):
            yield f"The exclusion `{pattern}` matches no tool."
    for pattern in agent.allowed_tools or ():
        if servers := {tool.server for tool in on_offer if matches(pattern, tool)}:
            if servers <= off:
                yield f"`{pattern}` gives no tool unless the plugin `{min(servers)}` is chosen too."
        elif any(matches(pattern, tool) for tool in withheld):
            yield f"`{pattern}` matches only a tool that has changed, and is withheld until it is accepted."
        elif unlisted := _unlisted(toolbox):
            yield f"`{pattern}` matches no known tool. It is misspelt, unless it is one of `{unlisted[0]}`'s."


def _on_offer(toolbox: Toolbox) -> list[Names]:
    return [tool.names for tool in toolbox.catalog.tools.values()]


def _withheld(toolbox: Toolbox) -> list[Names]:
    return [
        Names(server.name, tool.spec.name, server.options.prefix + tool.spec.name)
        for server in toolbox.servers
        for tool in server.withheld
    ]


def _unlisted(toolbox: Toolbox) -> list[str]:
    """The servers whose tools are not known."""
    return [server.name for server in toolbox.servers if not server.has_been_listed]


def _with_version(request: AdminRequest, agent_id: str) -> web.Response:
    response = json_response(_describe(request, agent_id))
    response.etag, response.headers["Cache-Control"] = request.snapshot.agents.version(agent_id), "no-store"
    return response


def _describe(request: AdminRequest, agent_id: str) -> Json:
    if (agent := request.snapshot.agents.get(agent_id)) is None:
        raise GatewayError(404, f"There is no agent `{excerpt(agent_id)}`.")
    source = "store" if request.snapshot.agents.is_stored(agent_id) else "file"
    described = {"id": agent_id, **agent.model_dump(), "source": source}
    if request.http.query.get("versions") == "true":
        agents = request.snapshot.agents
        described |= {"version": agents.version(agent_id), "in_file": agent_id in agents.from_file}
    return described
