"""What `tool-gateway check` warns of: settings that are valid, and most likely not what was meant."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from gateway.config import Settings
from gateway.config.fields import is_private
from gateway.config.servers import McpServer, RestServer
from gateway.core.policy.patterns import Names, matches
from gateway.core.policy.settings import ScriptOptions, ToolLists
from gateway.upstream.prices import is_a_provider


def warnings_about(settings: Settings, tools: list[Names]) -> Iterator[str]:
    yield from _patterns_without_a_tool(settings, tools)
    yield from _limits_without_a_tool(settings, tools)
    yield from _unknown_names(settings)
    yield from _unexpanded_variables(settings)
    yield from _about_users(settings)
    yield from _about_forwarding(settings)


def _about_forwarding(settings: Settings) -> Iterator[str]:
    keyless = {name: upstream for name, upstream in settings.upstreams.items() if not upstream.api_key}
    if not settings.needs_key and len(keyless) > 1 and not any(one.forward_key for one in keyless.values()):
        yield (
            f"the upstreams {', '.join(f'`{name}`' for name in keyless)} have no `api_key`, and a client's "
            "own key goes to none of them; give the one that needs it `forward_key: true`"
        )


def _patterns_without_a_tool(settings: Settings, tools: list[Names]) -> Iterator[str]:
    holders: dict[str, ToolLists] = {f"agents.{name}": agent for name, agent in settings.agents.items()}
    holders |= {f"the key `{key.name}`": key for key in settings.keys}
    for label, lists in holders.items():
        for patterns, restricts in ((lists.allowed_tools or (), False), (lists.excluded_tools, True)):
            for pattern in patterns:
                if not any(matches(pattern, tool, restricts=restricts) for tool in tools):
                    yield f"{label}: `{pattern}` matches no tool"
    for name, server in settings.servers.items():
        own = [tool for tool in tools if tool.server == name]
        for pattern in (
            *server.read_only,
            *server.requires_confirmation,
            *server.untrusted,
            *server.trusted,
            *server.targets,
        ):
            if not any(matches(pattern, tool, restricts=True) for tool in own):
                yield f"tool server `{name}`: `{pattern}` matches none of its tools"


def _limits_without_a_tool(settings: Settings, tools: list[Names]) -> Iterator[str]:
    for name, server in settings.servers.items():
        for pattern in server.only if isinstance(server, ScriptOptions) else ():
            if not any(matches(pattern, tool, restricts=True) for tool in tools):
                yield f"tool server `{name}`: `{pattern}` in `only` matches no tool"
    for at, rule in enumerate(settings.redact):
        if not any(matches(rule.tool, tool, restricts=True) for tool in tools):
            yield f"redact[{at}]: `{rule.tool}` matches no tool"
    for key in settings.keys:
        for quota in key.quotas:
            if quota.tool != "*" and not any(matches(quota.tool, tool, restricts=True) for tool in tools):
                yield f"the key `{key.name}`: its quota for `{quota.tool}` matches no tool"


def _unknown_names(settings: Settings) -> Iterator[str]:
    for name, upstream in settings.upstreams.items():
        if upstream.provider and not is_a_provider(upstream.provider):
            yield f"upstreams.{name}.provider: no prices are published under `{upstream.provider}`"
    served = [pattern for upstream in settings.upstreams.values() for pattern in upstream.models]
    for name, agent in settings.agents.items():
        if not any(fnmatchcase(agent.model_id, pattern) for pattern in served):
            yield f"agents.{name}: no upstream serves `{agent.model_id}`"
    for key in settings.keys:
        for name in key.agents or ():
            if name not in settings.agents:
                yield f"the key `{key.name}`: the agent `{name}` is not in the file"


def _unexpanded_variables(settings: Settings) -> Iterator[str]:
    """The value is not shown, nor the name: it may be part of a password."""
    for name, server in settings.pasted.items():
        values = {"url": server.url or "", **{f"args[{at}]": word for at, word in enumerate(server.args)}}
        for key, value in (values | server.env | server.headers).items():
            if re.search(r"\$[A-Z_][A-Z0-9_]+\b|=~/", value):
                yield f"tool server `{name}`: `{key}` has a `$NAME` or `~` left in it; use `${{NAME}}`"


def _about_users(settings: Settings) -> Iterator[str]:
    may_know_users = settings.require_keys or any(key.names_users for key in settings.keys)
    for name, server in settings.servers.items():
        if isinstance(server, McpServer) and _has_unfilled_user(server):
            yield f"tool server `{name}`: `{{user}}` works only in `args` and `env` of an unshared session"
        if server.is_per_user and not may_know_users:
            yield f"tool server `{name}`: it acts for each user, and no key has `user_header` or `jwt`"
        if server.needs_callers_token and not any(key.jwt for key in settings.keys):
            yield f"tool server `{name}`: it has `forward_token`, and no key has `jwt`"
        if isinstance(server, RestServer) and server.forward_token and not is_private(server.url or "https:"):
            yield f"tool server `{name}`: it has `forward_token`, and its `url` is not https"
    for key in settings.keys:
        if not key.names_users and any(quota.per == "user" for quota in key.quotas):
            yield f"the key `{key.name}`: a quota `per: user` needs `user_header` or `jwt`"


def _has_unfilled_user(server: McpServer) -> bool:
    unfilled = [
        server.url,
        server.cwd,
        server.headers,
        *((server.args, server.env) if server.session == "shared" else ()),
    ]
    return "{user}" in str(unfilled)
