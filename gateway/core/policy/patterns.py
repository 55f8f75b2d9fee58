"""Globs over tools: `server/name` matches the two apart, a bare pattern matches the offered name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple


class Names(NamedTuple):
    """What a tool is called: on its own server, and in the gateway's catalogue."""

    server: str
    own: str
    offered: str
    # A server earlier in the file has never been listed, and would take `offered` if it has such a tool.
    is_provisional: bool = False


def matches(pattern: str, tool: Names, *, restricts: bool = False) -> bool:
    """A pattern that restricts also matches the tool's own name, so that a prefix can't slip past it."""
    if restricts and fnmatchcase(tool.own, pattern):
        return True
    if "/" not in pattern:
        return fnmatchcase(tool.offered, pattern)
    *server, name = pattern.split("/", tool.server.count("/") + 1)
    return fnmatchcase(tool.server, "/".join(server)) and fnmatchcase(tool.own, name)


def matches_any(patterns: Iterable[str], tool: Names, *, restricts: bool = False) -> bool:
    return any(matches(pattern, tool, restricts=restricts) for pattern in patterns)


def has_wildcards(pattern: str) -> bool:
    return not set("*?[").isdisjoint(pattern)
