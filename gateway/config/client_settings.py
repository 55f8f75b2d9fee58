"""The MCP servers in a client's own settings, such as Claude's, VS Code's, Gemini CLI's or Codex's."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.config.document import Document, Location
from gateway.config.servers import McpServer
from gateway.config.tool_lists import tool_lists
from gateway.config.variables import expanded
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json, given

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
# Keys of ours that clients use differently. Their values are worked out, and not copied.
_THEIRS_DIFFER = ("type", "transport", "include", "exclude", "trusted")
# Where Gemini CLI (in its new and old formats) and Claude Code list the servers that are turned off.
_LISTS_OF_DISABLED_SERVERS = (
    ("mcp", "excluded"),
    ("excludeMCPServers",),
    ("disabledMcpjsonServers",),
    ("disabledMcpServers",),
)
_LISTS_OF_ALLOWED_SERVERS = (("mcp", "allowed"), ("allowMCPServers",))
_NO = ("false", "no", "off", "0")
_BARE_VARIABLE = re.compile(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)$")


class ClientSettings:
    """Translates the server entries in a client's settings file. `folder` is the one that holds the file."""

    def __init__(self, document: Document, folder: Path) -> None:
        # VS Code and Cursor keep the file in a folder of their own, within the project's.
        self._workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._cwd = folder.parent if folder.name == ".vscode" else folder
        self._document = document

    def servers(self, sections: tuple[tuple[str, ...], ...]) -> Iterator[tuple[Location, Any]]:
        """Yields each enabled server's location in the file, and its entry translated to our settings.

        Keys that only the client knows are left out. An entry that is not a mapping is yielded unchanged.
        """
        for section in sections:
            entries = self._document.at(*section)
            if entries and not isinstance(entries, dict):
                raise SetupError(self._document.mistake(section, "must be a mapping of names to servers"))
            for name, entry in (entries or {}).items():
                if not isinstance(entry, dict):
                    yield (*section, name), entry
                elif self._is_enabled(entry, (*section, name)):
                    yield (*section, name), self._translated(entry, (*section, name))

    def _is_enabled(self, entry: Json, place: Location) -> bool:
        if any(place[-1] in (self._servers_named(keys) or ()) for keys in _LISTS_OF_DISABLED_SERVERS):
            return False
        for keys in _LISTS_OF_ALLOWED_SERVERS:
            if (allowed := self._servers_named(keys)) is not None and place[-1] not in allowed:
                return False
        disabled, *enabled = (
            str(self._expanded(entry.get(key), (*place, key))).lower()
            for key in ("disabled", "enabled", "isActive")
        )
        return disabled in (*_NO, "none", "") and set(enabled).isdisjoint(_NO)

    def _servers_named(self, keys: tuple[str, ...]) -> list[Any] | None:
        if (names := self._document.at(*keys)) is None or isinstance(names, list):
            return names
        raise SetupError(self._document.mistake(keys, "must be a list of the names of servers"))

    def _translated(self, entry: Json, place: Location) -> Json:
        if isinstance(command := entry.get("command"), dict):  # Zed's older form
            entry = entry | command | {"command": command.get("path")}
        ours = {
            name: value if self._document.is_toml else self._expanded(value, (*place, key))  # as Codex has it
            for key, value in entry.items()
            if (name := _OUR_NAMES.get(key, key)) in McpServer.model_fields and name not in _THEIRS_DIFFER
            if name != "resources" or isinstance(value, bool)
            if name != "oauth"
            or (isinstance(value, dict) and "as" in value)  # or it is the client's own sign-in
        }
        if isinstance(entry.get("trusted"), list):  # as true or false, it is some client's own switch
            ours["trusted"] = entry["trusted"]
        is_sse = "sse" in (entry.get("type"), entry.get("transport"), entry.get("transportType"))
        ours |= {"type": "mcp", "transport": "sse" if is_sse else "auto"}
        if isinstance(cwd := _as_a_shell_would(ours.get("cwd") or "."), str):
            ours["cwd"] = str(self._cwd / cwd)
        if isinstance(timeout := entry.get("timeout"), int) and timeout >= 5000:
            ours["timeout"] = timeout / 1000  # some clients count in milliseconds
        _split_command(ours, self._cwd)
        for key, more in (
            ("env", self._more_variables(entry, place)),
            ("headers", self._more_headers(entry, place)),
        ):
            if isinstance(own := ours.get(key) or {}, dict):
                ours[key] = more | {name: _as_a_shell_would(value) for name, value in given(own).items()}
        if isinstance(ours.get("args"), list):
            ours["args"] = list(map(_as_a_shell_would, ours["args"]))
        return ours | tool_lists(self._document, entry, place)

    def _expanded(self, value: Any, place: Location) -> Any:
        theirs = {"workspaceFolder": str(self._workspace), "workspaceFolderBasename": self._workspace.name}
        theirs |= {"userHome": os.path.expanduser("~"), "pathSeparator": os.sep, "/": os.sep}  # noqa: PTH111
        for one in self._document.at("inputs") or self._document.at("mcp", "inputs") or ():
            if isinstance(one, dict) and "default" in one:
                theirs[f"input:{one.get('id')}"] = str(one["default"])
        return expanded(value, self._document, place, theirs)

    def _more_variables(self, entry: Json, place: Location) -> Json:
        """The environment variables that an entry gives besides those in `env`.

        VS Code's `envFile` names a file of them. Codex's `env_vars` names those to pass on from our own
        environment.
        """
        names = (one.get("name") if isinstance(one, dict) else one for one in entry.get("env_vars") or ())
        variables = {name: os.environ[name] for name in map(str, names) if name in os.environ}
        if entry.get("envFile"):
            from dotenv import dotenv_values

            path = self._workspace / str(self._expanded(entry["envFile"], (*place, "envFile")))
            if not path.is_file():
                raise SetupError(self._document.mistake((*place, "envFile"), "names no file"))
            self._document.also_read.append(path)
            variables |= {
                name: value or "" for name, value in dotenv_values(path, encoding="utf-8-sig").items()
            }
        return variables

    def _more_headers(self, entry: Json, place: Location) -> Json:
        """The headers whose values are in environment variables, which is how Codex configures them."""
        named = dict(entry.get("env_http_headers") or {})
        headers = {header: os.environ[name] for header, name in named.items() if name in os.environ}
        if name := entry.get(key := "bearer_token_env_var"):
            headers["Authorization"] = self._expanded(f"Bearer ${{{name}}}", (*place, key))
        return headers


def _split_command(entry: Json, folder: Path) -> None:
    """Split `command` into the program and its `args`, in place.

    Some clients take a whole command line there, as one text or as a list.
    """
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
    """Expand a leading `~`, and a `$NAME` or `Bearer $NAME` that is the whole value, if NAME is set.

    Any other `$NAME` is left as it is, and the `check` command warns of it.
    """
    if not isinstance(value, str):
        return value
    if value == "~" or value.startswith("~/"):
        return os.path.expanduser(value)  # noqa: PTH111
    return _BARE_VARIABLE.sub(
        lambda found: (found[1] or "") + os.environ.get(found[2], f"${found[2]}"), value
    )
