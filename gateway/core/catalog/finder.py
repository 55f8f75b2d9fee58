"""`find_tools`: offered in place of a catalogue that is too large for the upstream.

It is an ordinary stateful tool, so what it has found follows the conversation like any other state.
"""

import functools
from collections.abc import Callable, Container, Sequence

from msgspec.structs import replace

from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.catalog.checked import CheckedTool
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import excerpt
from gateway.core.model import ToolBudget
from gateway.core.policy.callers import Scope
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.tool_server import Data, Invocation, Listing, Output, ToolSpec

SERVER = "(gateway)"

_RESULTS = 10
_MAX_REMEMBERED = 256
_OPTIONS = ServerOptions.model_construct()
_SPEC = ToolSpec(
    name="find_tools",
    description="Search for more tools: only a few of many are listed. Those found can be called next.",
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string", "description": "Keywords for what you want to do."}},
        "required": ["query"],
    },
    read_only=True,
    stateful=True,
)


class Finder:
    """One request's view of a catalogue that is too large."""

    def __init__(
        self, name: str, catalog: Catalog, scope: Scope, budget: ToolBudget, said: Sequence[str]
    ) -> None:
        """`said` has the user's own words in each of their messages."""
        self.tool = CatalogTool(
            Names(SERVER, _SPEC.name, name),
            SupervisedServer(SERVER, "builtin", _OPTIONS, self, Redactor()),
            _checked(),
            is_own=True,
        )
        self._catalog = catalog
        self._scope = scope
        self._budget = ToolBudget(budget.tools - 1, budget.size - self.tool.for_model.size)
        self._shortlist = catalog.shortlister.for_conversation(said, scope, self._budget)

    def offer(
        self, awaited: Sequence[str], found: Sequence[str], called: Sequence[str], *, but: Container[str]
    ) -> dict[str, CatalogTool]:
        """Itself, and what else fits, in the catalogue's order. Each list has its newest first."""
        needed, shortlisted = self._shortlist.needed, self._shortlist.names
        found_before = found[_RESULTS : self._budget.tools // 2]
        wanted = [*awaited, *found[:_RESULTS], *needed, *called, *found_before, *shortlisted]
        permitted = self._catalog.select(self._scope)
        usable = (name for name in wanted if name in permitted and name not in but)
        names = sorted(
            self._catalog.shortlister.fill(usable, self._budget), key=self._catalog.positions.__getitem__
        )
        return {self.tool.names.offered: self.tool} | {name: permitted[name] for name in names}

    async def call(self, invocation: Invocation) -> Output:
        shortlister = self._catalog.shortlister
        matching = shortlister.matching(invocation.arguments["query"], self._scope)
        names = shortlister.fill(matching, replace(self._budget, tools=min(_RESULTS, self._budget.tools)))
        offered = [self._catalog.tools[name].for_model for name in names]
        tools = [{"name": tool.name, "description": excerpt(tool.description)} for tool in offered]
        found = list(dict.fromkeys([*names, *invocation.state.get("found", ())]))[:_MAX_REMEMBERED]
        answer = Data({"tools": tools}) if tools else "No tool matches. Try other words."
        return Output([answer], state={"found": found})

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        return Listing([_SPEC])

    async def close(self) -> None:
        """Nothing is held open."""


@functools.cache
def _checked() -> CheckedTool:
    return CheckedTool(_SPEC)
