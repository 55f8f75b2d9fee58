"""Rows that a tool server has printed as Python, such as `[{'id': 1, 'note': None}]`, read as JSON.

The official SQLite server answers so. A script could read that only with `eval`, which would run whatever an
outsider had put into the text.
"""

import ast
import contextlib
import re

from gateway.core.jsontext import loads, to_text

_OPENINGS = ("[{'", "{'")
_TOKEN = re.compile(r"""'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?|\b(?:None|True|False)\b""")
_WORDS = {"None": "null", "True": "true", "False": "false"}


def is_printed_as_python(text: str) -> bool:
    return text.startswith(_OPENINGS) and text.endswith(("]", "}"))


def as_json(text: str) -> str:
    """The same value as JSON. If it holds more than JSON can, the text is given back as it is."""
    with contextlib.suppress(ValueError, SyntaxError):
        loads(converted := _TOKEN.sub(_respelled, text))
        return converted
    return text


def _respelled(token: re.Match[str]) -> str:
    written = token[0]
    if written in _WORDS:
        return _WORDS[written]
    return to_text(ast.literal_eval(written) if "\\" in written else written[1:-1])
