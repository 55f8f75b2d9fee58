"""Find the file, expand its variables, and word each mistake with its file, line and remedy."""

import contextlib
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.client_settings import SECTIONS, ClientSettings
from gateway.config.document import Document, Location
from gateway.config.fields import check_url, parse_address
from gateway.config.implied import with_implied
from gateway.config.servers import McpServer
from gateway.config.settings import Settings, Upstream
from gateway.config.variables import expanded
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.settings import Permissions, Section

S = TypeVar("S", bound=Section)

DEFAULT_FILE = Path("gateway.yaml")

_OPENAI, _ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"
_ALL_BUT_CLAUDE = ("[!c]*", "c[!l]*")
_WITHOUT_A_FILE = b"""
tool_servers:
  calculator: {type: builtin, name: calculator}
  weather: {type: builtin, name: weather}
"""
_GUARD = re.compile(
    r"rules|guard|\w*keys|\w*permis\w{3,5}|admin\w*|approv\w*|upstreams?|tool_servers", re.IGNORECASE
)
_EXPECTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text",
}


def find(path: Path | None) -> Path | None:
    return path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def load(path: Path | None, *, listen: str | None = None, upstream: str | None = None) -> Settings:
    """The file's settings, or the defaults without one, under the command line's overrides."""
    document = _read(path) if path else Document("the default settings", _WITHOUT_A_FILE)
    folder = path.absolute().parent if path else Path.cwd()
    value = _in_our_terms(document, folder) if isinstance(document.value, dict) else document.value or {}
    if listen and isinstance(value, dict):
        value["listen"] = _option("--listen", parse_address, listen)
    try:
        settings = _validate(Settings, value, document, (), folder)
    except SetupError as error:
        if not document.is_yaml and _has_servers(document) and "unknown key" in str(error):
            raise SetupError(
                f"{error}\nIf this is a client's file, list it under `mcp_files` in yours."
            ) from None
        raise
    if upstream or not settings.upstreams:
        settings = settings.model_copy(update={"upstreams": _default_upstreams(upstream)})
    return with_implied(settings, [folder / path.name, *document.also_read] if path else [])


def read_draft(name: str, data: bytes, *, expands_variables: bool = False) -> Permissions:
    """The `permissions` of a file, whatever else it holds."""
    document, place = Document(name, data), ("permissions",)
    if (draft := document.at(*place)) is None:
        raise SetupError(f"{name} has no `permissions` section")
    if not expands_variables and "${" in to_text(draft).replace("$${", ""):
        raise SetupError(f"{name} has a `${{...}}`, which only the command fills in. Write its value.")
    draft = expanded(draft, document, place)
    return _validate(Permissions, draft, document, place, Path())


def _read(path: Path) -> Document:
    try:
        return Document(str(path), path.read_bytes())
    except OSError as error:
        raise SetupError(f"{path}: can't be read: {error.strerror}") from None


def _in_our_terms(document: Document, folder: Path) -> Json:
    """The file's values with their variables filled in, and every client's servers under `mcpServers`."""
    if _is_a_clients(document):
        return {"mcpServers": _client_servers(document, folder, SECTIONS)}
    servers = _client_servers(document, folder, (("mcpServers",),))
    value = {
        key: servers if key == "mcpServers" else expanded(item, document, (key,))
        for key, item in document.value.items()
    }
    files = value.get("mcp_files")
    for at, name in enumerate(files if isinstance(files, list) else ()):
        path = folder / os.path.expanduser(str(name))  # noqa: PTH111
        if not _has_servers(theirs := _read(path)):
            raise SetupError(
                document.mistake(("mcp_files", at), "names a file that has no section of MCP servers")
            )
        for server, settings in _client_servers(theirs, path.parent, SECTIONS).items():
            if server in servers or document.at("tool_servers", server):
                problem = f"has the server `{server}`, and that name is taken; rename one of the two"
                raise SetupError(document.mistake(("mcp_files", at), problem))
            servers[server] = settings
        document.also_read += theirs.also_read
    return value | {"mcpServers": servers}


def _is_a_clients(document: Document) -> bool:
    """A client's other keys are passed over, so one that may be ours, or meant as a guard, makes it ours."""
    if document.is_toml or document.is_yaml or not _has_servers(document):
        return document.is_toml and _has_servers(document)
    # Only `mcpServers` is ours too. Beside another section, Zed's `agent` is no misspelling of `agents`.
    # Several clients have `hooks` of their own, as a mapping.
    theirs_too = ("pasted", "hooks") if isinstance(document.value.get("hooks"), dict) else ("pasted",)
    ours = [
        name for name in Settings.model_fields if name not in theirs_too and "mcpServers" in document.value
    ]
    return not any(
        _GUARD.fullmatch(key) or get_close_matches(key, ours, cutoff=0.85)
        for key in document.value
        if (key,) not in SECTIONS
    )


def _has_servers(document: Document) -> bool:
    return any(document.at(*section) is not None for section in SECTIONS)


def _client_servers(
    document: Document, folder: Path, sections: tuple[tuple[str, ...], ...]
) -> dict[str, McpServer]:
    try:
        entries = list(ClientSettings(document, folder).servers(sections))
    except (TypeError, ValueError):
        raise SetupError(
            f"{document.name}: its MCP servers are not shaped as any known client's are"
        ) from None
    return {str(place[-1]): _validate(McpServer, entry, document, place, folder) for place, entry in entries}


def _default_upstreams(flag: str | None) -> dict[str, Upstream]:
    """Anthropic is among them only where nobody has said where models are served."""
    url = flag or os.environ.get("OPENAI_BASE_URL") or _OPENAI
    url = _option("--upstream" if flag else "OPENAI_BASE_URL", check_url, url)
    key = None if "@" in urlsplit(url).netloc else _key_in("OPENAI_API_KEY")
    upstreams = {"default": Upstream(base_url=url, api_key=key)}
    if url == _OPENAI and not os.environ.get("ANTHROPIC_BASE_URL") and (key := _key_in("ANTHROPIC_API_KEY")):
        anthropic = Upstream(base_url=_ANTHROPIC, api_key=key, api="messages", models=("claude-*",))
        others = upstreams["default"].model_copy(update={"models": _ALL_BUT_CLAUDE})  # so it is no fallback
        return {"anthropic": anthropic, "default": others}
    return upstreams


def _key_in(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip()
    if not key.isprintable():
        raise SetupError(f"{variable} can't hold a line break or another control character")
    return key or None


def _option(name: str, parse: Any, value: str) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise SetupError(f"{name} {error}") from None


def _validate(kind: type[S], value: Any, document: Document, place: Location, folder: Path) -> S:
    """`value` is what stands at that place in the document."""
    while True:
        try:
            return kind.model_validate(value, context={"folder": folder})
        except ValidationError as error:
            details = error.errors(include_url=False)
        if not sum(_respell(value, document, place, detail) for detail in details):
            problems = (
                document.mistake((*place, *at), problem) for at, problem in map(word_problem, details)
            )
            raise SetupError("\n".join(dict.fromkeys(problems)))


def _respell(value: Any, document: Document, place: Location, detail: ErrorDetails) -> bool:
    """Where text is wanted, `8080`, `1.10` and `true` are text, exactly as they were typed."""
    if detail["type"] != "string_type" or not isinstance(detail["input"], int | float):
        return False
    parent: Any = None
    key: Any = None
    for step in detail["loc"]:  # which has the tags of unions among its steps
        with contextlib.suppress(LookupError, TypeError):
            parent, key, value = value, step, value[step]
    if parent is None or isinstance(value, str):
        return False
    _, steps, spelling = document.locate((*place, *detail["loc"]))
    parent[key] = spelling if spelling is not None and steps[-1] == key else to_text(value)
    return True


def word_problem(detail: ErrorDetails) -> tuple[list[str | int], str]:
    """Where it is, and what. Values are not quoted, since they may be secrets."""
    kind, context = detail["type"], detail.get("ctx", {})
    location = [*detail["loc"], *context.get("below", ())]
    problem = re.sub(r"^(Input|String) should|^Value error,", lambda m: "must" if m[1] else "", detail["msg"])
    if kind == "missing":
        problem = f"needs `{location.pop()}`"
    elif kind == "union_tag_not_found":
        problem = f"needs `{context['discriminator'].strip(chr(39))}`"
    elif kind == "union_tag_invalid":
        location.append(context["discriminator"].strip("'"))
        valid = re.findall(r"'(\w+)'", context["expected_tags"])
        nearest = get_close_matches(context["tag"], valid, n=1, cutoff=0)[0]
        problem = f"must be one of {', '.join(valid)}; the nearest to `{context['tag']}` is `{nearest}`"
    elif kind in _EXPECTED:
        problem = f"must be {_EXPECTED[kind]}"
    return location, problem.strip()
