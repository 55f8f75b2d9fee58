import asyncio
import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import click

from gateway.app.serving import run
from gateway.app.wiring import make_hooks, make_links, make_store, make_tool_server, sign_in_of
from gateway.cli.common import config_option, show
from gateway.cli.warnings import warnings_about
from gateway.config import Settings, load
from gateway.config.credentials import credentials_in
from gateway.config.stored import StoredSettings
from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import SetupError
from gateway.core.journal.store import Store, StoreDown
from gateway.core.policy.review import broken_rules, idle_binds, idle_rules, misspelt_restrictions
from gateway.core.policy.rules import Policy
from gateway.core.redaction import Redactor
from gateway.upstream.client import Client


@click.command()
@config_option
@click.option("--strict", is_flag=True, help="Exit 1 on any warning too.")
def check(config: Path | None, strict: bool) -> None:
    """Check the configuration, and list each tool with its permission."""
    settings = load(config)
    logging.disable(logging.CRITICAL)  # the report says it all
    if settings.hooks:
        make_hooks(settings.hooks)
    errors, warnings = run(_try_store(settings))
    servers, needing_login = run(_try_servers(settings))
    policy = Policy(settings.permissions)
    catalog = Catalog(servers, policy)
    tools = [tool for tool in catalog.tools.values() if not tool.checked.flaw]
    errors += (
        f"`{name}` is withheld, since it lacks an argument that `bind` must set" for name in catalog.unbound
    )
    _print_table([("TOOL", "SERVER", "LABELS", "PERMISSION"), *(_row(tool, policy) for tool in tools)])
    for server in servers:
        label = f"tool server `{server.name}`"
        warnings += (f"{label}: {problem}" for problem in server.problems)
        if server.up and all(tool.names.server != server.name for tool in tools):
            warnings.append(f"{label} offers no tool")
        if server.name in needing_login:
            warnings.append(f"{label} needs a sign-in, once the gateway serves")
        elif not server.up:
            errors.append(f"{label} can't be used: {server.last_error}")
    arguments = {tool.names: set(tool.checked.offered_schema["properties"]) for tool in tools}
    # A server that has not been listed may have the tool that a rule names.
    if all(server.has_been_listed for server in servers):
        errors += misspelt_restrictions(settings.permissions, arguments)
        idle, lacking = idle_binds(settings.permissions, arguments)
        errors, warnings = errors + idle, warnings + lacking
    warnings += _unknown_targets(tools)
    warnings += (problem for problem in idle_rules(settings.permissions, arguments) if problem not in errors)
    warnings += warnings_about(settings, list(arguments))
    errors += broken_rules(settings.permissions)
    for warning in warnings:
        show(f"Warning: {warning}", fg="yellow")
    for error in errors:
        show(f"Error: {error}", fg="red", err=True)
    if errors or (strict and warnings):
        raise SystemExit(1)
    show(f"{config or 'The default configuration'} is valid.", fg="green")


async def _try_store(settings: Settings) -> tuple[list[str], list[str]]:
    """Gives the errors and the warnings."""
    store = make_store(settings.store)
    try:
        return await _names_taken(settings, store), await store.inspect()
    except StoreDown as down:
        return [f"the store can't be reached: {Redactor(credentials_in(settings)).error(down.cause)}"], []
    finally:
        await store.close()


async def _names_taken(settings: Settings, store: Store) -> list[str]:
    """If the store can't be read without changing it, this is left to start-up."""
    stored = StoredSettings()
    with contextlib.suppress(SetupError, StoreDown):
        await store.freeze()
        stored = await stored.refreshed(store)
    try:
        stored.check_against(settings)
    except SetupError as error:
        return [str(error)]
    return []


async def _try_servers(settings: Settings) -> tuple[list[SupervisedServer], list[str]]:
    """Also gives the names of those that need a sign-in. The store is used only for their tokens."""
    redactor = Redactor(credentials_in(settings))
    for name, upstream in settings.upstreams.items():  # this checks its settings, and connects to nothing
        await Client(name, upstream, redactor, lambda *_: None).close()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((store := make_store(settings.store)).close)
        links, servers = make_links(settings, store), []
        for name, options in settings.servers.items():
            unpinned = options.model_copy(update={"pin": False})  # a check neither reads pins nor makes them
            servers.append(make_tool_server(name, unpinned, redactor, links, settings.has_one_caller))
            stack.push_async_callback(servers[-1].close)
        await asyncio.gather(*(server.start() for server in servers))
        providers = {server.name: sign_in_of(server) for server in servers}
        return servers, [
            name for name, provider in providers.items() if provider and await provider.needs_login()
        ]


def _unknown_targets(tools: list[CatalogTool]) -> Iterator[str]:
    for tool in tools:
        for name in tool.targets:
            if name not in tool.checked.offered_schema["properties"]:
                yield f"`targets` names `{name}`, which is no argument of `{tool.names.offered}`"


def _row(tool: CatalogTool, policy: Policy) -> tuple[str, str, str, str]:
    permission = policy.summary(
        tool.names, requires_confirmation=tool.always_confirmed or tool.is_destructive
    )
    if callable(tool.checked.spec.requires_confirmation):
        permission += "; some calls need confirmation"
    permission += "".join(f"; {bind.argument} is {bind.value.source}" for bind in tool.binds)
    labels = [tool.label, "read_only" if tool.read_only else "", "targets" if tool.targets else ""]
    return tool.names.offered, tool.names.server, ", ".join(filter(None, labels)), permission


def _print_table(rows: list[tuple[str, str, str, str]]) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        show("  ".join([*map(str.ljust, row, widths), row[-1]]))
