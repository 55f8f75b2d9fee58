"""The tools that are part of the gateway itself.

They need no permission, and `calls.own_calls` answers them.
"""

import functools
import sys
from typing import cast

from gateway.core.catalog.catalog import CatalogTool
from gateway.core.catalog.checked import CheckedTool
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.jsontext import Json
from gateway.core.policy.patterns import Names
from gateway.core.policy.settings import ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.tool_server import ToolServer, ToolSpec

SERVER = "(gateway)"


def _taking(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


FIND_TOOLS = ToolSpec(
    "find_tools",
    "Search for more tools: only a few of many are listed. Those found can be called next.",
    _taking("query", query={"type": "string", "description": "Keywords for what you want to do."}),
    read_only=True,
    stateful=True,  # so what it has found follows the conversation
)
READ_RESULT = ToolSpec(
    "read_result",
    "Read a tool's result by its id (res_...), from a character offset; or the matches of a search.",
    _taking(
        "id",
        id={"type": "string"},
        offset={"type": "integer", "minimum": 0},
        search={"type": "string", "description": "An RE2 regular expression."},
    ),
    read_only=True,
)
# Only scripts have this. The file's text comes beside the arguments, which would put it in the journal.
SAVE_FILE = ToolSpec(
    "save_file",
    "Save a text as a file, and get a link for the user.",
    _taking("name", name={"type": "string", "maxLength": 1000}, digest={"type": "string"}),
    read_only=True,
)
_SPECS = {spec.name: spec for spec in (FIND_TOOLS, READ_RESULT, SAVE_FILE)}
OWN_NAMES = frozenset(_SPECS)


@functools.cache
def own_tool(name: str, *, is_name_taken: bool = False) -> CatalogTool:
    """If an operator's or a client's tool has the name already, this one gives way."""
    options = ServerOptions.model_construct(max_concurrent_calls=sys.maxsize)
    server = SupervisedServer(SERVER, "builtin", options, cast(ToolServer, None), Redactor())
    names = Names(SERVER, name, f"gateway__{name}" if is_name_taken else name)
    return CatalogTool(names, server, CheckedTool(_SPECS[name]), is_own=True)
