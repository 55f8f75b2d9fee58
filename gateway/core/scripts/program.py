"""A script together with the tools that it names, and its calls in the terms of the call path."""

import functools
import re
from typing import NamedTuple

from gateway.core.catalog.catalog import CatalogTool
from gateway.core.catalog.offer import Offer
from gateway.core.catalog.own_tools import READ_RESULT, SAVE_FILE
from gateway.core.catalog.script_tools import ScriptTools
from gateway.core.catalog.signatures import argument_names, stub
from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.journal.call import Call
from gateway.core.jsontext import to_text
from gateway.core.scripts.sandbox import Program, Wanted

_OWN_STUBS = """\
from collections.abc import Mapping, Sequence
from typing import Any, Literal
async def read_result(id: str) -> Any: ...
async def save_file(name: str, text: str) -> str: ...
"""


class Translation(NamedTuple):
    name: str  # of the tool
    arguments: str
    attachment: str = ""


def program_of(script: Call, tools: ScriptTools) -> Program:
    """Only the tools whose names occur in the code are declared, so a large catalogue costs it nothing."""
    assert script.report.arguments is not None and script.started is not None
    code = script.report.arguments["code"]
    named = sorted(set(re.findall(r"\w+", code)) & tools.functions.keys())
    usable = [name for name in named if not tools.functions[name].checked.flaw]
    stubs = "\n".join(stub(name, tools.functions[name].for_model.parameters) for name in usable)
    return Program(code, usable, _OWN_STUBS + stubs, script.started, script.ref, bool(script.steps))


def translated(wanted: Wanted, offer: Offer) -> Translation:
    """A script can ask the sandbox for any name at all. The call path refuses one that is not on offer."""
    assert offer.scripts is not None
    function, arguments = wanted
    if function == SAVE_FILE.name:
        text = str(arguments.get("text"))
        written = to_text({"name": arguments.get("name"), "digest": digest(text)})
        return Translation(offer.own(SAVE_FILE).names.offered, written, text)
    if function == READ_RESULT.name:
        return Translation(offer.own(READ_RESULT).names.offered, to_text(arguments))
    tool = offer.scripts.functions.get(function)
    if tool is None or tool.checked.flaw:
        return Translation(excerpt(function), to_text(arguments))
    names = _argument_names(tool)
    return Translation(
        tool.names.offered, to_text({names.get(key, key): value for key, value in arguments.items()})
    )


@functools.lru_cache(1024)
def _argument_names(tool: CatalogTool) -> dict[str, str]:
    return argument_names(tool.for_model.parameters)
