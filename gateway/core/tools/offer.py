"""What the model is offered in each round, and which of its calls that entitles it to."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gateway.core.errors import GatewayError, Outcome, ToolFailure, bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages import detail_of, name_of
from gateway.core.model import OfferedTool, Room
from gateway.core.own_words import Unwrap, is_aside, own_words
from gateway.core.policy.callers import Scope
from gateway.core.tools.catalog import Catalog, CatalogTool
from gateway.core.tools.finder import Finder

TURN_OFF = "Send the header `x-gateway-tools: none` to turn them off."


class Offer:
    def __init__(
        self,
        body: Json,
        catalog: Catalog,
        scope: Scope,
        room: Room | None = None,
        unwrap: Unwrap | None = None,
    ) -> None:
        """With no `room` there is no model, and all of the caller's tools may be called."""
        self._catalog = catalog
        self._scope = scope
        self._client_tools: list[Json] = body.get("tools") or []
        self._client_names = set(filter(None, map(name_of, self._client_tools)))
        self._choice: str | Json | None = body.get("tool_choice")
        # Providers refuse `tools` beside the old `functions`, so such a request is the client's alone.
        self._permitted: Mapping[str, CatalogTool] = {} if body.get("functions") else catalog.select(scope)
        self._finder: Finder | None = None
        self.tools = self._permitted
        clashes, self._aliases = self._client_names & self._permitted.keys(), {}
        for name, alias in catalog.aliases.items():
            if name in self._permitted and alias in self._client_names:
                clashes.add(name)
            elif name in self._permitted and name not in clashes:
                self._aliases[name] = alias
        self._clashes = clashes
        if room is not None and self._permitted:
            left = Room(room.tools - len(self._client_tools), room.size)
            self._fit(left, body["messages"], unwrap)
        if self._choice is not None or "n" in body:
            self._check(body)

    @property
    def is_searching(self) -> bool:
        return self._finder is not None

    def include(
        self, awaited: Sequence[str] = (), found: Sequence[str] = (), called: Sequence[str] = ()
    ) -> None:
        """Where there is no room for all tools, offer these among the best matches."""
        if self._finder is not None:
            self.tools = self._finder.offer(
                [*(self._chosen() or ()), *awaited], found, called, but=self._clashes
            )

    def _fit(self, room: Room, messages: list[Json], unwrap: Unwrap | None) -> None:
        catalog, scope = self._catalog, self._scope
        is_few = len(self._permitted) - len(self._clashes) <= max(room.tools, 0)
        if is_few and (tools := catalog.all_within(scope, room.size)) is not None:
            clashes = self._clashes
            self.tools = (
                {name: tool for name, tool in tools.items() if name not in clashes} if clashes else tools
            )
            return
        if room.tools < 2:
            message = f"`tools` leaves no room for gateway tools under the upstream's max_tools. {TURN_OFF}"
            raise GatewayError(400, message, param="tools")
        taken = "find_tools" in self._permitted or "find_tools" in self._client_names
        said = [own_words(one, unwrap) for one in messages if one["role"] == "user" and not is_aside(one)]
        self._finder = Finder("gateway__find_tools" if taken else "find_tools", catalog, scope, room, said)
        self.include()

    def __contains__(self, name: object) -> bool:
        return name in self.tools or name in self._client_names or name in self._aliases.values()

    def is_clients(self, call: Json) -> bool:
        """Gateway tools are all functions, so a call of any other type is the client's."""
        return name_of(call) in self._client_names or "function" not in call

    def shape(self, body: Json, *, last: bool) -> tuple[Json, list[OfferedTool]]:
        """The body with this round's choice of tool, and the gateway's tools. The last round runs none."""
        choice = self._last_choice() if last else self._choice
        body = body | {"tool_choice": choice}
        tools = [] if last and self._client_tools else [tool.for_model for tool in self.tools.values()]
        return (_renamed(body, self._aliases) if self._aliases else body), tools

    def with_real_names(self, message: Json) -> Json:
        """A reply, with each call under the name that its tool has everywhere but for the model."""
        if not self._aliases:
            return message
        return _with_names(message, {alias: name for name, alias in self._aliases.items()})

    def _last_choice(self) -> str | Json | None:
        choice = self._choice
        if not self._client_tools:
            return "none"
        if not (isinstance(choice, dict) and choice.get("type") == "allowed_tools"):
            return choice
        left = [tool for tool in detail_of(choice)["tools"] if name_of(tool) not in self.tools]
        return choice | {"allowed_tools": detail_of(choice) | {"tools": left}} if left else "none"

    def relax(self) -> None:
        """Let a forced choice go, or the model could never answer. A client with tools may expect a call."""
        choice = self._choice
        if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            if self._client_names.isdisjoint(self._chosen() or ()):
                self._choice = choice | {"allowed_tools": detail_of(choice) | {"mode": "auto"}}
        elif isinstance(choice, dict) or (choice in ("required", "any") and not self._client_names):
            self._choice = "auto"

    def admit(self, name: str) -> CatalogTool:
        """The tool that a call names, if the call may be considered at all."""
        if (tool := self.tools.get(name) or self._always_denied(name)) is None or tool.checked.flaw:
            message = f"No tool named `{excerpt(name)}` was offered. Call only the tools that you were given."
            raise ToolFailure(Outcome.UNKNOWN_TOOL, message)
        if (chosen := self._chosen()) is not None and name not in chosen:
            raise ToolFailure(Outcome.DENIED, f"The request's tool_choice rules out `{name}`.")
        return tool

    def _always_denied(self, name: str) -> CatalogTool | None:
        """A tool that a rule keeps from this caller. That rule is to refuse the call, with its reason."""
        if self._scope.viewer is None or name in self._catalog.select(self._scope):
            return None
        return self._catalog.select(replace(self._scope, viewer=None)).get(name)

    def _chosen(self) -> list[str] | None:
        """The only names that the choice allows; None if it allows all."""
        if not isinstance(self._choice, dict):
            return [] if self._choice == "none" else None
        if self._choice.get("type") == "allowed_tools":
            return [name_of(tool) for tool in detail_of(self._choice)["tools"]]
        return [name_of(self._choice)]

    def _check(self, body: Json) -> None:
        if self.tools and (body.get("n") or 1) > 1:
            raise GatewayError(400, f"`n` above 1 can't be served with gateway tools. {TURN_OFF}", param="n")
        if self._choice == "required" and not (self.tools or self._client_tools):
            raise bad_request("tool_choice", "is `required`, but no tool is on offer")
        for name in self._chosen() or ():
            if name and name not in self:
                raise bad_request("tool_choice", f"names `{excerpt(name)}`, which is not on offer")


def _renamed(body: Json, names: Mapping[str, str]) -> Json:
    choice = body["tool_choice"]
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = [_with_name(tool, names) for tool in detail_of(choice)["tools"]]
        choice = choice | {"allowed_tools": detail_of(choice) | {"tools": allowed}}
    elif isinstance(choice, dict):
        choice = _with_name(choice, names)
    return body | {
        "tool_choice": choice,
        "messages": [_with_names(message, names) for message in body["messages"]],
    }


def _with_names(message: Json, names: Mapping[str, str]) -> Json:
    calls = message.get("tool_calls")
    return message | {"tool_calls": [_with_name(call, names) for call in calls]} if calls else message


def _with_name(call: Json, names: Mapping[str, str]) -> Json:
    if "function" in call and (name := names.get(name_of(call))):
        return call | {"function": detail_of(call) | {"name": name}}
    return call
