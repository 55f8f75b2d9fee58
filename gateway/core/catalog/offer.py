"""What the model is offered in each round, and which of its calls that entitles it to."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.catalog.finder import Finder
from gateway.core.errors import GatewayError, Outcome, ToolFailure, bad_request, excerpt
from gateway.core.messages.message import USER, Message, ToolCall
from gateway.core.messages.own_words import Unwrap, is_aside, own_words
from gateway.core.messages.request import ModelRequest, ToolChoice
from gateway.core.model import OfferedTool, ToolBudget
from gateway.core.policy.callers import Scope

TURN_OFF = "Send the header `x-gateway-tools: none` to turn them off."

_NO_TOOLS, _ANY_TOOL = ToolChoice("none"), ToolChoice("auto")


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
        self._scope = scope
        self._client_tool_count = len(ask.client_tools)
        self._client_names = set(filter(None, ask.client_tools))
        self._choice = ask.choice
        self._permitted: Mapping[str, CatalogTool] = catalog.select(scope) if ask.takes_gateway_tools else {}
        self._finder: Finder | None = None
        self.tools = self._permitted

        # Where a gateway tool's name or alias is also a client tool's, the client's wins.
        self._clashes = self._client_names & self._permitted.keys()
        self._aliases: dict[str, str] = {}
        for name, alias in catalog.aliases.items():
            if name in self._permitted and alias in self._client_names:
                self._clashes.add(name)
            elif name in self._permitted and name not in self._clashes:
                self._aliases[name] = alias

        if budget is not None and self._permitted:
            self._fit(ToolBudget(budget.tools - self._client_tool_count, budget.size), ask.messages, unwrap)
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
            self.tools = self._finder.offer(
                [*(self._chosen() or ()), *awaited], found, called, but=self._clashes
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

    def admit(self, name: str) -> CatalogTool:
        """The tool that a call names. Raises a ToolFailure if the call may not even be considered."""
        tool = self.tools.get(name) or self._always_denied(name)
        if tool is None or tool.checked.flaw:
            message = f"No tool named `{excerpt(name)}` was offered. Call only the tools that you were given."
            raise ToolFailure(Outcome.UNKNOWN_TOOL, message)
        chosen = self._chosen()
        if chosen is not None and name not in chosen:
            raise ToolFailure(Outcome.DENIED, f"The request's tool_choice rules out `{name}`.")
        return tool

    def _fit(self, budget: ToolBudget, messages: list[Message], unwrap: Unwrap | None) -> None:
        """Offer all the tools if they fit, and otherwise those that match the user's words and `find_tools`.
        """
        catalog, scope, clashes = self._catalog, self._scope, self._clashes
        is_few = len(self._permitted) - len(clashes) <= max(budget.tools, 0)
        tools = catalog.all_within(scope, budget.size) if is_few else None
        if tools is not None:
            self.tools = (
                {name: tool for name, tool in tools.items() if name not in clashes} if clashes else tools
            )
            return
        if budget.tools < 2:
            message = f"`tools` leaves no room for gateway tools under the upstream's max_tools. {TURN_OFF}"
            raise GatewayError(400, message, param="tools")
        is_taken = "find_tools" in self._permitted or "find_tools" in self._client_names
        said = [own_words(one, unwrap) for one in messages if one.role == USER and not is_aside(one)]
        self._finder = Finder(
            "gateway__find_tools" if is_taken else "find_tools", catalog, scope, budget, said
        )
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
