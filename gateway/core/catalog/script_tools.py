"""The tools that one caller's scripts can call, and how `run_code` describes them to the model."""

import dataclasses
from collections import Counter
from collections.abc import Container, Mapping

from gateway.core.catalog.catalog import CatalogTool
from gateway.core.catalog.signatures import documented, python_name
from gateway.core.policy.settings import ScriptOptions

_ROOM_FOR_SIGNATURES = 8000
_RESERVED = frozenset({"read_result", "save_file", "print", "len", "sum", "str", "list", "dict", "range"})
_HOW_TO = """\
Run Python that calls your other tools. Use it for many calls, or to filter, join or total large results: \
you see only what it prints and the value of its last expression.

Each tool is an async function with the same name (`_` for characters that Python doesn't allow) and keyword \
arguments. It returns the whole result, or raises RuntimeError. A result that is JSON or a Python literal \
comes parsed already, so don't call json.loads on it; any other is a str. If you don't know a result's \
shape, look at a small part of it first. Use `await` at the top level:

import asyncio
rows = await list_rows(table="a")
await asyncio.gather(*[update_row(id=row["id"]) for row in rows])
len(rows)

Gather independent calls: they run together, and any that need approval are put to the user at once. \
To go on after a failure, catch it in an async def that you gather.
`await read_result(id)` gives an earlier result (res_...) whole. `await save_file(name, text)` gives a link \
for the user.
Only these modules exist: asyncio (just gather and sleep), base64, bisect, collections, csv (to read; write \
with join), dataclasses, datetime, decimal, functools, hashlib, itertools, json, math, random, re, \
statistics, time. There are no files, no network and no subclasses of Exception. \
Nothing is kept between scripts. At most {max_calls} calls."""


class ScriptTools:
    def __init__(
        self, run_code: CatalogTool, callable_tools: Mapping[str, CatalogTool], listed: Container[str]
    ) -> None:
        """Of the tools that a script may call, the model has the `listed` ones' schemas already."""
        self.tools = callable_tools
        self.functions: dict[str, CatalogTool] = {}  # by their names in Python
        for name in sorted(callable_tools, key=lambda name: name != python_name(name)):
            function = python_name(name)
            while function in self.functions or function in _RESERVED:
                function += "_"
            self.functions[function] = callable_tools[name]
        self._function_names = {tool.names.offered: name for name, tool in self.functions.items()}
        self.unlisted = [name for name in callable_tools if name not in listed]
        signatures = self._all_signatures()
        self.needs_search = signatures is None
        assert isinstance(run_code.server.options, ScriptOptions)
        paragraphs = [_HOW_TO.format(max_calls=run_code.server.options.max_calls)]
        paragraphs += self._about_names(listed)
        if signatures is None:
            paragraphs.append(self._about_searching())
        elif signatures:
            paragraphs += ["These tools can be called only from a script:", *signatures]
        self.run_code = dataclasses.replace(run_code, description="\n\n".join(paragraphs))

    def signature(self, name: str) -> str | None:
        """None if the tool's schema can't be used."""
        tool = self.tools[name]
        if tool.checked.flaw:
            return None
        shown = tool.checked.shown
        return documented(
            self._function_names[name],
            shown["description"],
            tool.for_model.parameters,
            shown["output_schema"],
        )

    def _all_signatures(self) -> list[str] | None:
        """Of the tools that the model has no schema for. None if they don't fit."""
        signatures, room = [], _ROOM_FOR_SIGNATURES
        for signature in filter(None, map(self.signature, self.unlisted)):
            signatures.append(signature)
            if (room := room - len(signature)) < 0:
                return None
        return signatures

    def _about_names(self, listed: Container[str]) -> list[str]:
        """Where two tools would have one name, or a tool would hide a built-in function."""
        others = [
            f"{name} is {function}"
            for name, function in self._function_names.items()
            if name in listed and function != python_name(name)
        ]
        return [f"In a script, {', '.join(others)}."] if others else []

    def _about_searching(self) -> str:
        servers = Counter(self.tools[name].names.server for name in self.unlisted)
        counts = ", ".join(f"{count} of `{server}`" for server, count in servers.most_common(20))
        return f"More tools can be called only from a script: {counts}. find_tools gives their signatures."
