"""One request's view of a catalogue that is too large for the upstream: what is listed, and what is found."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from gateway.core.catalog.catalog import Catalog, CatalogTool
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.model import ToolBudget
from gateway.core.policy.callers import Scope
from gateway.core.tool_server import Data, Output

MOST_FOUND = 10
_MAX_REMEMBERED = 256


class Finder:
    def __init__(self, catalog: Catalog, scope: Scope, budget: ToolBudget, said: Sequence[str]) -> None:
        """`said` has the user's own words in each of their messages."""
        self._catalog = catalog
        self._scope = scope
        self._budget = budget
        self._shortlist = catalog.shortlister.for_conversation(said, scope, budget)

    def offer(
        self, awaited: Sequence[str], found: Sequence[str], called: Sequence[str], *, but: Container[str]
    ) -> dict[str, CatalogTool]:
        """The tools that fit, in the catalogue's order. Each list has its newest first."""
        needed, shortlisted = self._shortlist.needed, self._shortlist.names
        found_before = found[MOST_FOUND : self._budget.tools // 2]
        wanted = [*awaited, *found[:MOST_FOUND], *needed, *called, *found_before, *shortlisted]
        permitted = self._catalog.select(self._scope)
        usable = (name for name in wanted if name in permitted and name not in but)
        names = self._catalog.shortlister.fill(usable, self._budget)
        return {name: permitted[name] for name in sorted(names, key=self._catalog.positions.__getitem__)}

    def find(self, query: str, state: Json) -> Output:
        """The tools that match, which the new state puts on offer from the next round on."""
        shortlister = self._catalog.shortlister
        budget = replace(self._budget, tools=min(MOST_FOUND, self._budget.tools))
        names = shortlister.fill(shortlister.matching(query, self._scope), budget)
        offered = [self._catalog.tools[name].for_model for name in names]
        tools = [{"name": tool.name, "description": excerpt(tool.description)} for tool in offered]
        found = list(dict.fromkeys([*names, *state.get("found", ())]))[:_MAX_REMEMBERED]
        return Output([Data({"tools": tools})] if tools else [], state={"found": found})
