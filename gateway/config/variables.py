"""`${NAME}` and `${file:PATH}` in a file's values, and the other spellings that MCP clients' settings
have."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway.config.document import Document, Location
from gateway.core.errors import SetupError

_VARIABLE = re.compile(
    r"\$\$\{|\$\{(?:(?:input:(?P<input>[^}]+)|file:(?P<file>[^}-][^}]*)|"
    r"(?:env:)?(?P<name>\w+|/)(?::-(?P<default>[^}]*))?)\})?"
)


def expanded(
    value: Any, document: Document, location: Location = (), given: Mapping[str, str] | None = None
) -> Any:
    """The value at a place in the document, with its variables filled in. `given` has those of a client."""
    if isinstance(value, dict):
        return {key: expanded(item, document, (*location, key), given) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, document, (*location, at), given) for at, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def filled_in(found: re.Match[str]) -> str:
        return _contents_of(found["file"], document) if found["file"] else _value_of(found, given or {})

    try:
        return _VARIABLE.sub(filled_in, value)
    except ValueError as error:
        raise SetupError(document.mistake(location, str(error))) from None


def _contents_of(name: str, document: Document) -> str:
    """A secret from a file, whose path starts at the document's folder."""
    path = Path(document.name).absolute().parent / os.path.expanduser(name)  # noqa: PTH111
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"can't be filled in: {path} can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"can't be filled in: {path} is not UTF-8 text") from None
    if not text.strip():  # as it is for a moment while it is being replaced
        raise ValueError(f"can't be filled in: {path} is empty")
    document.also_read.append(path)
    return text.removesuffix("\n")


def _value_of(found: re.Match[str], given: Mapping[str, str]) -> str:
    if found[0] == "$${":
        return "${"
    if found["input"] is not None:
        name = re.sub(r"\W", "_", found["input"]).upper()
        if (value := os.environ.get(name, given.get(f"input:{found['input']}"))) is None:
            raise ValueError(f"has `{found[0]}`, which reads the variable {name}; that is not set")
        return value
    if (name := found["name"]) is None:
        raise ValueError(
            "has a `${` that must begin `${NAME}`, `${NAME:-default}` or `${file:PATH}`; "
            "write `$${` for the text itself"
        )
    value = given.get(name, os.environ.get(name))
    if found["default"] is not None:
        return value or found["default"]
    if value is None:
        raise ValueError(
            f"can't be filled in: the variable {name} is not set; set it, or write `${{{name}:-default}}`"
        )
    return value
