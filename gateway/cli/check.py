import asyncio
import logging
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import click

from gateway.app.serving import run
from gateway.app.wiring import make_store, make_tool_server
from gateway.cli.common import config_option, show
from gateway.config import Settings, load
from gateway.config.credentials import credentials_in
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import ToolLists
from gateway.core.redaction import Redactor
from gateway.core.tools.catalog import Catalog, CatalogTool
from gateway.core.tools.supervisor import SupervisedServer
from gateway.upstream.client import Client


@click.command()
@config_option
def check(config: Path | None) -> None:
    """Check the configuration, and list each tool with its permission."""
    settings = load(config)
    logging.disable(logging.CRITICAL)  # the report says it all
    servers = run(_try_servers(settings))
    policy = Policy(settings.permissions)
    tools = [tool for tool in Catalog(servers, policy).tools.values() if not tool.checked.flaw]
    _print_table([("TOOL", "SERVER", "PERMISSION"), *(_row(tool, policy) for tool in tools)])
    warnings = [
        f"tool server `{server.name}`: {problem}" for server in servers for problem in server.problems
    ]
    warnings += policy.warnings(
        {tool.names: set(tool.checked.offered_schema["properties"]) for tool in tools}
    )
    warnings += _list_warnings(settings, [tool.names for tool in tools])
    warnings += _unexpanded_variables(settings)
    for warning in warnings:
        show(f"Warning: {warning}", fg="yellow")
    if down := [server for server in servers if not server.up]:
        for server in down:
            show(f"Error: tool server `{server.name}` can't be used: {server.last_error}", fg="red", err=True)
        raise SystemExit(1)
    show(f"{config or 'The default configuration'} is valid.", fg="green")


async def _try_servers(settings: Settings) -> list[SupervisedServer]:
    await make_store(settings.store).close()  # these two check their settings, and connect to nothing
    redactor = Redactor(credentials_in(settings))
    for name, upstream in settings.upstreams.items():
        await Client(name, upstream, redactor, lambda *_: None).close()
    servers = [make_tool_server(name, options, redactor) for name, options in settings.servers.items()]
    try:
        await asyncio.gather(*(server.start() for server in servers))
    finally:
        await asyncio.gather(*(server.close() for server in servers))
    return servers


def _list_warnings(settings: Settings, tools: list[Names]) -> Iterator[str]:
    holders: dict[str, ToolLists] = {f"agents.{name}": agent for name, agent in settings.agents.items()}
    holders |= {f"the key `{key.name}`": key for key in settings.keys}
    for label, lists in holders.items():
        for patterns, restricts in ((lists.allowed_tools or (), False), (lists.excluded_tools, True)):
            for pattern in patterns:
                if not any(matches(pattern, tool, restricts=restricts) for tool in tools):
                    yield f"{label}: `{pattern}` matches no tool"
    for name, server in settings.servers.items():
        own = [tool for tool in tools if tool.server == name]
        for pattern in (*server.read_only, *server.requires_confirmation):
            if not any(matches(pattern, tool, restricts=True) for tool in own):
                yield f"tool server `{name}`: `{pattern}` matches none of its tools"
    served = [pattern for upstream in settings.upstreams.values() for pattern in upstream.models]
    for name, agent in settings.agents.items():
        if not any(fnmatchcase(agent.model_id, pattern) for pattern in served):
            yield f"agents.{name}: no upstream serves `{agent.model_id}`"
    for key in settings.keys:
        for name in (name for name in key.agents or () if name not in settings.agents):
            yield f"the key `{key.name}`: the agent `{name}` is not in the file"


def _unexpanded_variables(settings: Settings) -> Iterator[str]:
    """The value is not shown, nor the name: it may be part of a password."""
    for name, server in settings.pasted.items():
        values = {"url": server.url or "", **{f"args[{at}]": word for at, word in enumerate(server.args)}}
        for key, value in (values | server.env | server.headers).items():
            if re.search(r"\$[A-Z_][A-Z0-9_]+\b|=~/", value):
                yield f"tool server `{name}`: `{key}` has a `$NAME` or `~` left in it; use `${{NAME}}`"


def _row(tool: CatalogTool, policy: Policy) -> tuple[str, str, str]:
    permission = policy.summary(tool.names, requires_confirmation=tool.always_confirmed)
    if callable(tool.checked.spec.requires_confirmation):
        permission += "; some calls need confirmation"
    return tool.names.offered, tool.names.server, permission


def _print_table(rows: list[tuple[str, str, str]]) -> None:
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, server, permission in rows:
        show(f"{name:{first}}  {server:{second}}  {permission}")
