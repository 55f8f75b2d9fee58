"""Find the file, expand its variables, and word each mistake with its file, line and remedy."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.document import Document
from gateway.config.fields import check_url, parse_address
from gateway.config.settings import Settings, Upstream
from gateway.core.errors import SetupError

DEFAULT_FILE = Path("gateway.yaml")

_OPENAI, _ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"
_ALL_BUT_CLAUDE = ("[!c]*", "c[!l]*")
_WITHOUT_A_FILE = b"""
tool_servers:
  calculator: {type: builtin, name: calculator}
  weather: {type: builtin, name: weather}
"""
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?:env:)?(?P<name>\w+)(?::-(?P<default>[^}]*))?\})?")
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
    try:
        data = path.read_bytes() if path else _WITHOUT_A_FILE
    except OSError as error:
        raise SetupError(f"{path}: can't be read: {error.strerror}") from None
    document = Document(str(path or "the default settings"), data, _expand)
    if document.value is None:
        document.value = {}
    if listen and isinstance(document.value, dict):
        document.value["listen"] = _option("--listen", parse_address, listen)
    settings = _validate(document, path.absolute().parent if path else Path.cwd())
    if upstream or not settings.upstreams:
        settings = settings.model_copy(update={"upstreams": _default_upstreams(upstream)})
    return settings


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


def _expand(text: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[0] == "$${":
            return "${"
        if found["name"] is None:
            raise ValueError(
                "`${` must begin `${NAME}` or `${NAME:-default}`; write `$${` for the text itself"
            )
        value = os.environ.get(name := found["name"])
        if found["default"] is not None:
            return value or found["default"]
        if value is None:
            raise ValueError(f"the variable {name} is not set; set it, or write `${{{name}:-default}}`")
        return value

    return _VARIABLE.sub(value_of, text)


def _validate(document: Document, folder: Path) -> Settings:
    while True:
        try:
            return Settings.model_validate(document.value, context={"folder": folder})
        except ValidationError as error:
            details = error.errors(include_url=False)
        if not sum(_respell(document, detail) for detail in details):
            raise SetupError("\n".join(dict.fromkeys(_word(document, detail) for detail in details)))


def _respell(document: Document, detail: ErrorDetails) -> bool:
    """Where text is wanted, `8080`, `1.10` and `true` are text, exactly as they were typed."""
    _, steps, spelling = document.locate(detail["loc"])
    if detail["type"] != "string_type" or spelling is None or not isinstance(detail["input"], int | float):
        return False
    parent = document.value
    for step in steps[:-1]:
        parent = parent[step]
    changed: bool = parent[steps[-1]] != spelling
    parent[steps[-1]] = spelling
    return changed


def _word(document: Document, detail: ErrorDetails) -> str:
    location, problem = word_problem(detail)
    line, steps, _ = document.locate(location)
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    return f"{document.name}:{line}: {f'`{key}`' if key else 'the file'} {problem}"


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
