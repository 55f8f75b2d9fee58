"""Gathers the tools that a Responses client declares into one flat list, for the request's `options`.

A client may declare them in `tools`, within namespaces, or in the items of its history.
"""

from typing import Any

from gateway.apis.checks import objects, require
from gateway.apis.custom_tools import custom_as_function
from gateway.apis.options import HOSTED_TOOL
from gateway.apis.reading import text_of
from gateway.apis.responses.items import RESPONSES, TOOL_SEARCH, flat_name
from gateway.core.errors import bad_request, excerpt
from gateway.core.jsontext import Json, given
from gateway.core.messages.message import Message, paragraphs

_MAX_REPEATED = 4_000_000
_DECLARING_ITEMS = ("additional_tools", "tool_search_output")


class ClientTools:
    """The tools of one request: `flat` in Chat Completions' form, and `declared` to translate calls back."""

    def __init__(self, body: Json, history: list[Message]) -> None:
        self.declared: dict[str, Json] = {}  # how the client declared each, by its flat name
        self._named: dict[str, Json] = {}
        self._hosted: list[Json] = []
        self._repeated = 0  # characters of namespaces' descriptions, which each of their tools is given
        self._add_all(body.get("tools"), "tools")
        for message in history:
            for item in message.items_in(RESPONSES) or ():
                if item.get("type") in _DECLARING_ITEMS:
                    self._add_all(item.get("tools"), f"input.{item['type']}.tools")

    @property
    def flat(self) -> list[Json]:
        return [*self._named.values(), *self._hosted]

    def _add_all(self, tools: Any, param: str, namespace: Json | None = None) -> None:
        for at, tool in enumerate(objects(tools, param)):
            self._add(tool, f"{param}[{at}]", namespace)

    def _add(self, tool: Json, param: str, namespace: Json | None) -> None:
        kind = require(tool.get("type"), f"{param}.type", str)
        if kind == "namespace" and namespace is None:
            require(tool.get("name"), f"{param}.name", str)
            self._repeated += len(text_of(tool.get("description"))) * len(
                objects(tool.get("tools"), f"{param}.tools")
            )
            if self._repeated > _MAX_REPEATED:
                limit = f"more than {_MAX_REPEATED:,} characters, once it is repeated for each tool"
                raise bad_request(f"{param}.description", f"takes the namespaces' descriptions to {limit}")
            self._add_all(tool.get("tools"), f"{param}.tools", tool)
        elif kind == TOOL_SEARCH and tool.get("execution") == "client":
            self.declared[TOOL_SEARCH] = {"type": kind}
            self._named[TOOL_SEARCH] = _function(
                {"name": TOOL_SEARCH} | given(tool, "description", "parameters")
            )
        elif kind in ("function", "custom"):
            own_name, within = (
                require(tool.get("name"), f"{param}.name", str),
                namespace and namespace["name"],
            )
            name = flat_name(own_name, within)
            if name in self.declared and self.declared[name].get("namespace") != within:
                raise bad_request(f"{param}.name", f"gives the model two tools named `{excerpt(name)}`")
            self.declared[name] = given({"type": kind, "name": own_name, "namespace": within})
            self._named[name] = _in_namespace(tool, name, namespace) if namespace else _at_the_top(tool)
        else:
            self._hosted.append({"type": HOSTED_TOOL, "kind": kind, "param": f"{param}.type"})


def chat_choice(choice: str | Json | None) -> str | Json | None:
    """A Responses `tool_choice` in the form that Chat Completions has for it."""
    if not isinstance(choice, dict):
        return choice
    if choice.get("type") != "allowed_tools":
        return _chosen(choice, "tool_choice")
    tools = [_chosen(tool, "tool_choice.tools") for tool in objects(choice.get("tools"), "tool_choice.tools")]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode", "auto"), "tools": tools}}


def _chosen(tool: Json, param: str) -> Json:
    kind = require(tool.get("type"), f"{param}.type", str)
    if kind not in ("function", "custom"):
        return {"type": HOSTED_TOOL, "chosen": tool}
    name = require(tool.get("name"), f"{param}.name", str)
    return (
        _function({"name": flat_name(name, tool["namespace"])})
        if tool.get("namespace")
        else _at_the_top(tool)
    )


def _at_the_top(tool: Json) -> Json:
    detail = given(tool, "name", "description", "parameters", "strict", "format")
    if isinstance(grammar := detail.get("format"), dict) and grammar.get("type") == "grammar":
        detail["format"] = {"type": "grammar", "grammar": given(grammar, "syntax", "definition")}
    return {"type": tool["type"], tool["type"]: detail}


def _in_namespace(tool: Json, name: str, namespace: Json) -> Json:
    description = paragraphs(text_of(namespace.get("description")), text_of(tool.get("description")))
    if tool["type"] == "custom":
        return _function(custom_as_function(name, description, tool.get("format")))
    return _function({"name": name, "description": description} | given(tool, "parameters", "strict"))


def _function(detail: Json) -> Json:
    return {"type": "function", "function": detail}
