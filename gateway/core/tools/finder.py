"""`find_tools`: offered in place of a catalogue that is too large for the upstream.

It is an ordinary stateful tool, so what it has found follows the conversation like any other state.
"""

import functools
from collections.abc import Callable, Mapping

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.own_words import Unwrap, own_words
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.tools.catalog import Catalog, CatalogTool
from gateway.core.tools.supervisor import CheckedTool, SupervisedServer
from gateway.core.tools.types import Data, Invocation, Listing, Output, ToolSpec

SERVER = "(gateway)"

_RESULTS = 10
_GUESSES = 24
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
    def __init__(self, name: str, catalog: Catalog, permitted: Mapping[str, CatalogTool]) -> None:
        self._catalog = catalog
        self._permitted = permitted
        self.tool = CatalogTool(
            Names(SERVER, _SPEC.name, name),
            SupervisedServer(SERVER, "builtin", _OPTIONS, self, Redactor()),
            _checked(),
        )

    def guess(self, messages: list[Json], unwrap: Unwrap | None) -> list[str]:
        """The tools that best match the conversation, going by the user's latest words first."""
        said = [own_words(message, unwrap)[:500] for message in messages[:-7:-1] if message["role"] == "user"]
        return self._catalog.index.search(" ".join(said), self._permitted, _GUESSES, depth=_GUESSES)

    async def call(self, invocation: Invocation) -> Output:
        names = self._catalog.index.search(invocation.arguments["query"], self._permitted, _RESULTS)
        offered = [self._permitted[name].for_model for name in names]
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
    return CheckedTool.of(_SPEC)
