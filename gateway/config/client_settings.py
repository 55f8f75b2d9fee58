"""The MCP servers in a client's own settings, such as Claude's, VS Code's, Gemini CLI's or Codex's."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gateway.config.document import Document, Location
from gateway.config.servers import McpServer
from gateway.config.variables import expanded
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json

SECTIONS = (
    ("mcpServers",),
    ("servers",),
    ("mcp_servers",),
    ("context_servers",),
    ("mcp", "servers"),
)

_OUR_NAMES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "uri": "url",
    "environment": "env",
    "http_headers": "headers",
    "tool_timeout_sec": "timeout",
}
_THEIRS_DIFFER = ("type", "transport", "include", "exclude")  # our keys, which are worked out and not copied
# These match a key in lower case, with only its letters.
_ALLOW_LIST = re.compile(
    r"tools|include|(allow|allowed|enabled|include|included)tools|tools?(allow|white)list"
)
_DENY_LIST = re.compile(
    r"exclude|(deny|denied|disallowed|disabled|excluded?|block|blocked)tools|tools?(deny|black|block)list"
)
_ABOUT_APPROVAL = re.compile(r".*(approv|trust|alwaysallow|confirm).*")
_BARE_VARIABLE = re.compile(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)$")


class ClientSettings:
    def __init__(self, document: Document, folder: Path) -> None:
        # VS Code and Cursor keep the file in a folder of their own, within the project's.
        self._workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._document = document

    def servers(self, sections: tuple[tuple[str, ...], ...]) -> Iterator[tuple[Location, Any]]:
        """Where each enabled server is, and its entry in our terms, without the client's own keys."""
        for section in sections:
            entries = self._at(*section)
            if entries and not isinstance(entries, dict):
                raise SetupError(self._document.mistake(section, "must be a mapping of names to servers"))
            for name, entry in (entries or {}).items():
                if not isinstance(entry, dict):
                    yield (*section, name), entry
                elif self._is_enabled(entry, (*section, name)):
                    yield (*section, name), self._translated(entry, (*section, name))

    def _at(self, *steps: str) -> Any:
        value = self._document.value
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def _is_enabled(self, entry: Json, place: Location) -> bool:
        allowed, excluded = self._at("mcp", "allowed"), self._at("mcp", "excluded") or ()  # Gemini CLI's
        if place[-1] in excluded or (allowed is not None and place[-1] not in allowed):
            return False
        disabled, enabled = (
            str(self._expanded(entry.get(key), (*place, key))).lower() for key in ("disabled", "enabled")
        )
        return disabled in ("none", "false", "no", "off", "0", "") and enabled not in (
            "false",
            "no",
            "off",
            "0",
        )

    def _translated(self, entry: Json, place: Location) -> Json:
        ours = {
            name: self._expanded(value, (*place, key))
            for key, value in entry.items()
            if (name := _OUR_NAMES.get(key, key)) in McpServer.model_fields and name not in _THEIRS_DIFFER
            if name != "oauth"
            or (isinstance(value, dict) and "as" in value)  # or it is the client's own sign-in
        }
        is_sse = "sse" in (entry.get("type"), entry.get("transport"), entry.get("transportType"))
        ours |= {"type": "mcp", "transport": "sse" if is_sse else "auto"}
        ours.setdefault("cwd", str(self._workspace))
        if isinstance(timeout := entry.get("timeout"), int) and timeout >= 5000:
            ours["timeout"] = timeout / 1000  # some clients count in milliseconds
        _split_command(ours, self._workspace)
        for key, more in (
            ("env", self._more_variables(entry, place)),
            ("headers", self._more_headers(entry, place)),
        ):
            if isinstance(own := ours.get(key) or {}, dict):
                ours[key] = more | {name: _as_a_shell_would(value) for name, value in own.items()}
        if isinstance(ours.get("args"), list):
            ours["args"] = list(map(_as_a_shell_would, ours["args"]))
        return ours | self._tool_lists(entry, place)

    def _expanded(self, value: Any, place: Location) -> Any:
        given = {"workspaceFolder": str(self._workspace), "workspaceFolderBasename": self._workspace.name}
        given |= {"userHome": os.path.expanduser("~"), "pathSeparator": os.sep, "/": os.sep}  # noqa: PTH111
        for one in self._document.value.get("inputs") or ():
            if isinstance(one, dict) and "default" in one:
                given[f"input:{one.get('id')}"] = str(one["default"])
        return expanded(value, self._document, place, given)

    def _more_variables(self, entry: Json, place: Location) -> Json:
        """VS Code names a file of them, and Codex those that are passed on."""
        variables = {
            name: os.environ[name] for name in entry.get("env_vars") or () if str(name) in os.environ
        }
        if entry.get("envFile"):
            from dotenv import dotenv_values

            path = self._workspace / str(self._expanded(entry["envFile"], (*place, "envFile")))
            if not path.is_file():
                raise SetupError(self._document.mistake((*place, "envFile"), "names no file"))
            variables |= {
                name: value or "" for name, value in dotenv_values(path, encoding="utf-8-sig").items()
            }
        return variables

    def _more_headers(self, entry: Json, place: Location) -> Json:
        """Codex names the variables that hold them."""
        named = dict(entry.get("env_http_headers") or {})
        headers = {header: os.environ[name] for header, name in named.items() if name in os.environ}
        if name := entry.get(key := "bearer_token_env_var"):
            headers["Authorization"] = self._expanded(f"Bearer ${{{name}}}", (*place, key))
        return headers

    def _tool_lists(self, entry: Json, place: Location) -> Json:
        """Every list must hold. One that we can't read is an error, or all the tools would be offered."""
        allowed: list[list[str]] = []
        denied = [*(self._at("excludeTools") or ()), *(self._at("tools", "exclude") or ())]  # Gemini CLI's
        for key, value in _with_nested_lists(entry):
            spelled = re.sub("[^a-z]", "", key.lower())
            if spelled == "tools" and isinstance(value, dict):  # each tool's own settings
                denied += [name for name, own in value.items() if _is_turned_off(own)]
            elif _ALLOW_LIST.fullmatch(spelled):
                allowed.append(self._names(value, (*place, key)))
            elif _DENY_LIST.fullmatch(spelled):
                denied += self._names(value, (*place, key))
            elif (
                "tool" in spelled
                and isinstance(value, list)
                and value
                and not _ABOUT_APPROVAL.fullmatch(spelled)
            ):
                problem = (
                    "looks like a list of tools, of a kind that is not known; call it `include` or `exclude`"
                )
                raise SetupError(self._document.mistake((*place, key), problem))
        include = [
            name for names in allowed for name in names if all(_admits(other, name) for other in allowed)
        ]
        return {"include": list(dict.fromkeys(include)) if allowed else None, "exclude": denied}

    def _names(self, value: Any, place: Location) -> list[str]:
        names = self._expanded(value, place)
        names = re.findall(r"[^\s,]+", names) if isinstance(names, str) else names
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise SetupError(self._document.mistake(place, "must be a list of the names of tools"))
        return names


def _with_nested_lists(entry: Json) -> Iterator[tuple[str, Any]]:
    """`toolFilter: {allow: [...]}` is read as `allowtools`, and `tool_configuration` by its own keys."""
    for key, value in entry.items():
        if isinstance(value, dict) and "tool" in key.lower():
            lists = ((inner, names) for inner, names in value.items() if isinstance(names, list))
            yield from (
                (inner if "tool" in inner.lower() else f"{inner}Tools", names) for inner, names in lists
            )
        if value is not None:
            yield key, value


def _is_turned_off(own: Any) -> bool:
    return own is False or (
        isinstance(own, dict) and (own.get("enabled") is False or own.get("disabled") is True)
    )


def _admits(patterns: list[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _split_command(entry: Json, folder: Path) -> None:
    """Some clients take a whole command line, as one text or as a list."""
    command = entry.get("command")
    if (
        isinstance(command, str)
        and " " in command
        and not entry.get("args")
        and not (folder / command).exists()
    ):
        with contextlib.suppress(ValueError):
            command = shlex.split(command)
    if isinstance(command, list) and command:
        command, entry["args"] = command[0], [*command[1:], *(entry.get("args") or ())]
    entry["command"] = _as_a_shell_would(command)


def _as_a_shell_would(value: Any) -> Any:
    """`~/` at the start, and a `$NAME` that is the whole value and is set. `check` warns of any other."""
    if not isinstance(value, str):
        return value
    if value == "~" or value.startswith("~/"):
        return os.path.expanduser(value)  # noqa: PTH111
    return _BARE_VARIABLE.sub(
        lambda found: (found[1] or "") + os.environ.get(found[2], f"${found[2]}"), value
    )
