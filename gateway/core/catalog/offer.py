"""What the model is offered in each round, and which of its calls that entitles it to."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.catalog.finder import MOST_FOUND, Finder
from gateway.core.catalog.own_tools import FIND_TOOLS, READ_RESULT, SAVE_FILE, own_tool
from gateway.core.errors import GatewayError, Outcome, ToolFailure, bad_request, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages.message import USER, Message, ToolCall
from gateway.core.messages.own_words import Unwrap, is_aside, own_words
from gateway.core.messages.request import ModelRequest, ToolChoice
from gateway.core.model import OfferedTool, ToolBudget
from gateway.core.policy.callers import Scope, Use
from gateway.core.policy.labels import CLIENTS_TOOLS, Label, worst_of
from gateway.core.tool_server import Output, ToolSpec

TURN_OFF = "Send the header `x-gateway-tools: none` to turn them off."

_NO_TOOLS, _ANY_TOOL = ToolChoice("none"), ToolChoice("auto")


if TYPE_CHECKING:
    from gateway.core.catalog.script_tools import ScriptTools


class Offer:
    """One request's gateway tools, beside its client's own. `tools` has those of the next round, by name."""

    def __init__(
        self,
        ask: ModelRequest,
        catalog: Catalog,
        scope: Scope,
        budget: ToolBudget | None = None,
        unwrap: Unwrap | None = None,
    ) -> None:
        """With no `budget` there is no model, and all of the caller's tools may be called."""
        self._catalog = catalog
        self.scripts: ScriptTools | None = None
        if catalog.run_code is not None:
            is_for_a_model = budget is not None and ask.takes_gateway_tools
            if is_for_a_model and catalog.run_code.names.offered not in ask.client_tools:
                self.scripts = catalog.for_scripts(scope)
            scope = replace(scope, use=Use.PROGRAM if budget is None else Use.MODEL)
        self._scope = scope
        self._ask, self._budget, self._unwrap = ask, budget, unwrap
        self._client_tool_count = len(ask.client_tools)
        self._client_names = set(filter(None, ask.client_tools))
        self._choice = ask.choice
        self._permitted: Mapping[str, CatalogTool] = catalog.select(scope) if ask.takes_gateway_tools else {}
        self._finder: Finder | None = None
        self._always: dict[str, CatalogTool] = {}  # on offer beside the catalogue's, whatever else fits
        self.tools = self._permitted

        # Where a gateway tool's name or alias is also a client tool's, the client's wins.
        self._clashes = self._client_names & self._permitted.keys()
        self._aliases: dict[str, str] = {}
        for name, alias in catalog.aliases.items():
            if name in self._permitted and alias in self._client_names:
                self._clashes.add(name)
            elif name in self._permitted and name not in self._clashes:
                self._aliases[name] = alias

        if self.scripts is not None:
            self._always[self.scripts.run_code.names.offered] = self.scripts.run_code
            self._add_own(READ_RESULT)
            if self.scripts.needs_search:
                self._add_own(FIND_TOOLS)
        if budget is not None and (self._permitted or self._always):
            self._fit()
        if ask.choice is not None or ask.wants_several_answers:
            self._check(ask)

    def __contains__(self, name: object) -> bool:
        """Whether the model knows any tool by this name."""
        return name in self.tools or name in self._client_names or name in self._aliases.values()

    @property
    def is_searching(self) -> bool:
        """Whether the tools are too many to offer at once, so that the model has `find_tools`."""
        return self._finder is not None

    def include(
        self, awaited: Sequence[str] = (), found: Sequence[str] = (), called: Sequence[str] = ()
    ) -> None:
        """Where there is no room for all tools, offer these among the best matches."""
        if self._finder is not None:
            wanted = [*(self._chosen() or ()), *awaited]
            self.tools = self._always | self._finder.offer(wanted, found, called, but=self._clashes)

    def include_reader(self) -> None:
        """Offer `read_result` from now on, since the conversation names a result by its id."""
        if self.tools and self.own(READ_RESULT).names.offered not in self._always:
            self._add_own(READ_RESULT)
            self._fit()

    def own(self, spec: ToolSpec) -> CatalogTool:
        """One of the gateway's own tools, under the name that it has in this request."""
        return own_tool(
            spec.name, is_name_taken=spec.name in self._catalog.tools or spec.name in self._client_names
        )

    def labels(self) -> dict[str, Label]:
        """Of every tool that the caller's model could have used, by its own name."""
        tools = self._catalog.select(replace(self._scope, use=Use.PROGRAM, narrowed=None))
        clients = {CLIENTS_TOOLS: Label.UNLABELLED} if self._client_tool_count else {}
        return worst_of(clients, *({tool.names.own: tool.label} for tool in tools.values()))

    def find(self, query: str, state: Json) -> Output:
        """The answer of `find_tools`."""
        found = self._finder.find(query, state) if self._finder else Output([])
        parts = list(found.parts)
        if self.scripts is not None and self.scripts.needs_search:
            matching = self._catalog.shortlister.matching(query, replace(self._scope, use=Use.PROGRAM))
            unlisted = (self.scripts.signature(name) for name in matching if name not in self._permitted)
            if signatures := list(itertools.islice(filter(None, unlisted), MOST_FOUND)):
                parts.append("\n\n".join(["Call these from a script:", *signatures]))
        return replace(found, parts=parts or ["No tool matches. Try other words."])

    def tool_of(self, name: str, *, in_a_script: bool = False) -> CatalogTool | None:
        """The tool that a call names, if it is on offer to whoever made the call."""
        if not in_a_script or self._budget is None:  # with no model, all of the caller's tools are on offer
            return self.tools.get(name)
        if self.scripts is None:
            return None
        if name in self.scripts.tools:
            return None if name in self._clashes else self.scripts.tools[name]
        return next(
            (tool for tool in map(self.own, (READ_RESULT, SAVE_FILE)) if tool.names.offered == name), None
        )

    def is_clients(self, call: ToolCall) -> bool:
        """Gateway tools are all functions, so a call of any other kind is the client's."""
        return call.name in self._client_names or call.kind != "function"

    def for_round(self, *, is_last: bool) -> tuple[list[OfferedTool], ToolChoice | None]:
        """The gateway's tools and the choice among all tools. In the last round, none of ours may be called.

        Ours stay listed even then, so that the prompt's beginning doesn't change. But if the client has tools
        that may still be called, the only way to rule ours out is to leave them out.
        """
        choice = self._last_choice() if is_last else self._choice
        if choice is not None and choice.among and self._aliases:
            renamed = (replace(tool, name=self._aliases.get(tool.name, tool.name)) for tool in choice.among)
            choice = replace(choice, among=tuple(renamed))
        if is_last and self._client_tool_count:
            return [], choice
        return [tool.for_model for tool in self.tools.values()], choice

    def with_aliases(self, messages: list[Message]) -> list[Message]:
        """The messages with each call under the name by which the model knows its tool."""
        return [_renamed(message, self._aliases) for message in messages] if self._aliases else messages

    def with_real_names(self, reply: Message) -> Message:
        """A reply with each call under the name that its tool has everywhere else."""
        return (
            _renamed(reply, {alias: name for name, alias in self._aliases.items()})
            if self._aliases
            else reply
        )

    def relax(self) -> None:
        """Let a forced choice go, or the model could never answer.

        A client with tools may still expect a call.
        """
        choice = self._choice
        if choice is None:
            return
        if choice.names_one or (choice.among is None and choice.forces_a_call and not self._client_names):
            self._choice = _ANY_TOOL
        elif choice.among is not None and self._client_names.isdisjoint(self._chosen() or ()):
            self._choice = replace(choice, mode="auto")

    def admit(self, name: str, *, in_a_script: bool = False) -> CatalogTool:
        """The tool that a call names. Raises a ToolFailure if the call may not even be considered."""
        tool = self.tool_of(name, in_a_script=in_a_script) or self._always_denied(name)
        if tool is None or tool.checked.flaw:
            message = f"No tool named `{excerpt(name)}` was offered. Call only the tools that you were given."
            raise ToolFailure(Outcome.UNKNOWN_TOOL, message)
        chosen = self._chosen()
        # A choice of `run_code` alone says how to begin, and rules out nothing that the script calls.
        is_exempt = in_a_script and (tool.is_own or (self._choice is not None and self._choice.names_one))
        if chosen is not None and name not in chosen and not is_exempt:
            raise ToolFailure(Outcome.DENIED, f"The request's tool_choice rules out `{name}`.")
        return tool

    def _add_own(self, spec: ToolSpec) -> None:
        tool = self.own(spec)
        self._always[tool.names.offered] = tool

    def _room(self) -> ToolBudget:
        """What is left for the catalogue's tools."""
        assert self._budget is not None
        size = sum(tool.for_model.size for tool in self._always.values())
        return ToolBudget(
            self._budget.tools - self._client_tool_count - len(self._always), self._budget.size - size
        )

    def _fit(self) -> None:
        """Offer all the tools if they fit.

        Otherwise offer `find_tools`, and those that match the user's words.
        """
        catalog, scope, clashes, room = self._catalog, self._scope, self._clashes, self._room()
        is_few = len(self._permitted) - len(clashes) <= max(room.tools, 0)
        tools = catalog.all_within(scope, max(room.size, 0)) if is_few else None
        if tools is not None:
            if clashes:
                tools = {name: tool for name, tool in tools.items() if name not in clashes}
            self.tools = tools | self._always if self._always else tools
            return
        self._add_own(FIND_TOOLS)
        if self._room().tools < 1 and not self.tools.keys() & self._always.keys():
            message = f"`tools` leaves no room for gateway tools under the upstream's max_tools. {TURN_OFF}"
            raise GatewayError(400, message, param="tools")
        spoken = (one for one in self._ask.messages if one.role == USER and not is_aside(one))
        self._finder = Finder(catalog, scope, self._room(), [own_words(one, self._unwrap) for one in spoken])
        self.include()

    def _last_choice(self) -> ToolChoice | None:
        choice = self._choice
        if not self._client_tool_count:
            return _NO_TOOLS
        if choice is None or choice.among is None or choice.names_one:
            return choice
        clients = tuple(tool for tool in choice.among if tool.name not in self.tools)
        return replace(choice, among=clients) if clients else _NO_TOOLS

    def _always_denied(self, name: str) -> CatalogTool | None:
        """A tool that a rule keeps from this caller. That rule is to refuse the call, with its reason."""
        if self._scope.viewer is None or name in self._catalog.select(self._scope):
            return None
        return self._catalog.select(replace(self._scope, viewer=None)).get(name)

    def _chosen(self) -> list[str] | None:
        """The only names that the choice allows, or None if it allows all."""
        if self._choice is None:
            return None
        if self._choice.among is None:
            return [] if self._choice.mode == "none" else None
        return [tool.name for tool in self._choice.among]

    def _check(self, ask: ModelRequest) -> None:
        if self.tools and ask.wants_several_answers:
            raise GatewayError(400, f"`n` above 1 can't be served with gateway tools. {TURN_OFF}", param="n")
        if self._choice == ToolChoice("required") and not (self.tools or self._client_tool_count):
            raise bad_request("tool_choice", "is `required`, but no tool is on offer")
        for name in self._chosen() or ():
            if name and name not in self:
                raise bad_request("tool_choice", f"names `{excerpt(name)}`, which is not on offer")


def _renamed(message: Message, names: Mapping[str, str]) -> Message:
    calls = message.calls
    return message.with_calls(
        [
            replace(call, name=names.get(call.name, call.name)) if call.kind == "function" else call
            for call in calls
        ]
    )
