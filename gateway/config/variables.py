"""`${NAME}` in a file's values, and the other spellings that MCP clients' settings have."""

import os
import re
from collections.abc import Mapping
from typing import Any

from gateway.config.document import Document, Location
from gateway.core.errors import SetupError

_VARIABLE = re.compile(
    r"\$\$\{|\$\{(?:(?:input:(?P<input>[^}]+)|(?:env:)?(?P<name>\w+|/)(?::-(?P<default>[^}]*))?)\})?"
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
    try:
        return _VARIABLE.sub(lambda found: _value_of(found, given or {}), value)
    except ValueError as error:
        raise SetupError(document.mistake(location, str(error))) from None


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
            "has a `${` that must begin `${NAME}` or `${NAME:-default}`; write `$${` for the text itself"
        )
    value = given.get(name, os.environ.get(name))
    if found["default"] is not None:
        return value or found["default"]
    if value is None:
        raise ValueError(
            f"can't be filled in: the variable {name} is not set; set it, or write `${{{name}:-default}}`"
        )
    return value
