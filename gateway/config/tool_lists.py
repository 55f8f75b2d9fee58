"""The allow-lists and deny-lists of tools in a client's settings, however that client spells them.

A tool is offered only if every list allows it. A list that can't be read is an error, because ignoring it
would offer all the tools.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from gateway.config.document import Document, Location
from gateway.config.variables import expanded
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json

# These match a key in lower case, with only its letters.
_ALLOWS = re.compile(r"tools|(tools?)?(allow|allowed|enabled|included?|white)(tools|list)?")
_DENIES = re.compile(r"(tools?)?(deny|denied|disallowed|disabled|excluded?|block|blocked|black)(tools|list)?")
_HOLDS_LISTS = re.compile(r".*(tool|filter|option|permission|polic).*")
_ABOUT_APPROVAL = re.compile(r".*(approv|trust|alwaysallow|confirm).*")

_LISTS_FOR_THE_WHOLE_FILE = (
    ("excludeTools",),
    ("disabledTools",),
    ("tools", "exclude"),
    ("permissions", "deny"),
)
_OF_SEVERAL_SERVERS = re.compile(r"mcp__(.*?)(?:__(.*))?")


def tool_lists(document: Document, entry: Json, place: Location) -> Json:
    """The `include` and `exclude` of the server whose entry stands at that place."""
    allowed, denied = _zeds_lists(document, server := str(place[-1]))
    denied += _denied_for_the_whole_file(document, server)
    for at, key, value in _settings_in(entry, place):
        if key == "tools" and isinstance(value, dict):  # each tool's own settings
            denied += [name for name, own in value.items() if _is_turned_off(own)]
        elif isinstance(value, dict) or (key in ("enabled", "disabled") and not isinstance(value, list)):
            continue
        elif _ALLOWS.fullmatch(key):
            allowed.append(_names(document, value, at))
        elif _DENIES.fullmatch(key):
            denied += _names(document, value, at)
        elif value and isinstance(value, list) and "tool" in key:
            problem = (
                "looks like a list of tools, of a kind that is not known; call it `include` or `exclude`"
            )
            raise SetupError(document.mistake(at, problem))
    include = [name for names in allowed for name in names if all(_admits(other, name) for other in allowed)]
    return {"include": list(dict.fromkeys(include)) if allowed else None, "exclude": denied}


def _settings_in(mapping: Json, place: Location) -> Iterator[tuple[Location, str, Any]]:
    """Yields each setting of an entry as its location, its key in lower-case letters only, and its value.

    It also looks into nested mappings that may hold lists, such as `toolFilter`. Settings about approval are
    skipped.
    """
    for name, value in mapping.items():
        key = re.sub("[^a-z]", "", name.lower())
        if value is None or _ABOUT_APPROVAL.fullmatch(key):
            continue
        yield (*place, name), key, value
        if isinstance(value, dict) and _HOLDS_LISTS.fullmatch(key):
            inner = {name: one for name, one in value.items() if not isinstance(one, bool)}
            yield from _settings_in(inner, (*place, name))


def _denied_for_the_whole_file(document: Document, server: str) -> Iterator[str]:
    """Yields the patterns of this server's tools that the file's top-level deny-lists name.

    The server's name is taken off their front. Gemini CLI's lists may have it there, and Claude Code's always
    do.
    """
    spellings = {server, re.sub(r"[^A-Za-z0-9_-]", "_", server)}
    prefix = re.compile(
        "mcp__(?:{0})(?:__|$)|mcp_(?:{0})_|(?:{0})__".format("|".join(map(re.escape, spellings)))
    )
    for section in _LISTS_FOR_THE_WHOLE_FILE:
        for name in _names(document, document.at(*section) or [], section):
            if found := prefix.match(name):
                yield name[found.end() :] or "*"
            elif (found := _OF_SEVERAL_SERVERS.fullmatch(name)) and any(
                fnmatchcase(one, found[1]) for one in spellings
            ):
                yield found[2] or "*"
            elif section[0] != "permissions" or name == "*":
                yield name


def _zeds_lists(document: Document, server: str) -> tuple[list[list[str]], list[str]]:
    """The allow-lists and the denied tools that Zed's default profile has for a server.

    A tool's own switch overrides the profile's `enable_all_context_servers`.
    """
    profile = ("agent", "profiles", str(document.at("agent", "default_profile")))
    place = (*profile, "context_servers", server, "tools")
    if not isinstance(switches := document.at(*place) or {}, dict):
        raise SetupError(document.mistake(place, "must be a mapping of the names of tools to true or false"))
    off = [name for name, own in switches.items() if _is_turned_off(own)]
    if document.at(*profile, "enable_all_context_servers") is False:
        return [[name for name in switches if name not in off]], off
    return [], off


def _names(document: Document, value: Any, place: Location) -> list[str]:
    if isinstance(value, bool) or value == "all":
        return ["*"] if value else []
    if isinstance(value, list):
        value = [
            one.get("name") if isinstance(one, dict) and not _is_turned_off(one) else one for one in value
        ]
    names = expanded(value, document, place)
    names = re.findall(r"[^\s,]+", names) if isinstance(names, str) else names
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise SetupError(document.mistake(place, "must be a list of the names of tools"))
    return names


def _is_turned_off(own: Any) -> bool:
    if isinstance(own, dict):
        return own.get("enabled") is False or own.get("disabled") is True
    return own is False


def _admits(patterns: list[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
