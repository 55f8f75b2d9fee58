"""YAML, TOML or JSON, with comments or without, as plain values that can still be traced to their lines.

Scalars follow YAML 1.2, as JSON Schema and OpenAPI expect: `no`, `12:30` and dates stay text.
"""

import json
import math
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from gateway.core.errors import SetupError

Location = Sequence[str | int]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_COMMENT_OR_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_LAST_COMMA_OR_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*")|,(?=\s*[}\]])')
_NOT_YAML = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[dD][89a-fA-F]\w\w|[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
)
_EDITORS_KEY = re.compile(r"\.|^\[")  # like `editor.fontSize` or `[python]`
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_VALUES = 2_000_000  # aliases can make a small file stand for a vast one


class Document:
    """One parsed file. `value` holds its content, and `mistake` words a problem with its place in the file.

    Creating one raises a SetupError if the file can't be parsed.
    """

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.is_toml = name.lower().endswith(".toml")
        self.also_read: list[Path] = []  # the files of variables and secrets that its values were filled from
        self._budget = _MAX_VALUES
        try:
            text = data.decode(json.detect_encoding(data))
            as_json = json.dumps(tomllib.loads(text), default=str) if self.is_toml else _as_json(text)
            self.is_yaml = as_json is None
            self._root = yaml.compose(text if as_json is None else _json_as_yaml(as_json), _Loader)
            self.value: Any = self._convert(self._root) if self._root else None
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise SetupError(f"{name}:{line}: this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise SetupError(f"{name}: this is not valid TOML: {error}") from None
        except yaml.MarkedYAMLError as error:
            raise SetupError(_syntax_error(name, data, error)) from None
        except yaml.YAMLError as error:
            raise SetupError(f"{name}: {str(error).partition(chr(10))[0]}") from None
        except RecursionError:
            raise SetupError(f"{name}: it is nested too deeply, or an alias holds itself") from None

    def at(self, *keys: str) -> Any:
        """The value under these keys, or None."""
        value = self.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def locate(self, location: Location) -> tuple[int, list[str | int], str | None]:
        """Find a location in the file, as nearly as possible.

        Returns the line's number, those steps of the location that exist, and the text of the value found
        there if it is a scalar.
        """
        node, line = self._root, 0
        steps: list[str | int] = []
        for step in location:
            if isinstance(node, yaml.MappingNode) and (pair := self._pairs(node).get(str(step))):
                line, node = pair[0].start_mark.line, pair[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
            else:
                continue
            steps.append(step)
        return line + 1, steps, node.value if isinstance(node, yaml.ScalarNode) else None

    def mistake(self, location: Location, problem: str) -> str:
        """An error message that names the file, the line (except in TOML), the key and the problem."""
        line, steps, _ = self.locate(location)
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
        return (
            f"{self.name}{'' if self.is_toml else f':{line}'}: {f'`{key}`' if key else 'the file'} {problem}"
        )

    def _convert(self, node: yaml.Node) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise self._error(node, f"it holds more than {_MAX_VALUES} values")
        if isinstance(node, yaml.MappingNode):
            return {key: self._convert(value) for key, (_, value) in self._pairs(node).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item) for item in node.value]
        text: str = node.value
        if not getattr(node, "style", None):
            if (word := text.lower()) in _WORDS:
                return _WORDS[word]
            if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
                return json.loads(text)
        return text

    def _pairs(self, node: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's key and value nodes by key, with YAML's `<<` merges applied."""
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text; put quotes around text that has braces")
            is_an_editors = node is self._root and not self.is_yaml and _EDITORS_KEY.search(key.value)
            if key.value in own and not is_an_editors:
                first = own[key.value][0].start_mark.line + 1
                raise self._error(key, f"`{key.value}` is repeated; merge it with the one on line {first}")
            if key.value != "<<":
                own[key.value] = key, value
                continue
            for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(parent, yaml.MappingNode):
                    raise self._error(key, "`<<` takes a mapping or a list of mappings")
                merged = self._pairs(parent) | merged
        return merged | own

    def _error(self, node: yaml.Node, problem: str) -> SetupError:
        return SetupError(f"{self.name}:{node.start_mark.line + 1}: {problem}")


def _looks_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", "/"))


def _as_json(text: str) -> str | None:
    """The text as strict JSON, without comments or trailing commas, or None if it is not JSON."""
    if not _looks_like_json(text):
        return None
    try:
        json.loads(strict := _without_comments(text), parse_int=str)
    except ValueError:
        return None
    return strict


def _without_comments(text: str) -> str:
    """Remove the comments and trailing commas that editors allow in JSON. Line numbers stay the same."""
    for extra in (_COMMENT_OR_STRING, _LAST_COMMA_OR_STRING):
        text = extra.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return text


def _json_as_yaml(text: str) -> str:
    """Respell JSON so that the YAML parser can read it.

    JSON is valid YAML, except for tabs as indentation, surrogates, and unescaped control characters.
    """

    def respelled(found: re.Match[str]) -> str:
        if found[0] == "\\\\":
            return found[0]
        character: str = json.loads(f'"{found[0]}"').encode(errors="replace").decode()
        return character if character > "\uffff" else f"\\u{ord(character):04x}"

    return _NOT_YAML.sub(respelled, text.replace("\t", " "))


def _syntax_error(name: str, data: bytes, error: yaml.MarkedYAMLError) -> str:
    """The message for a file that can't be parsed. It never quotes the line, which may hold a secret."""
    text = data.decode(json.detect_encoding(data))
    if name.lower().endswith((".json", ".jsonc")) and _looks_like_json(text):
        try:
            json.loads(_without_comments(text), parse_int=str)
        except json.JSONDecodeError as flaw:
            return f"{name}:{flaw.lineno}: this is not valid JSON: {flaw.msg}"
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    remedy = ""
    if "\t" in line:
        remedy = "; indent with spaces, not tabs"
    elif "${" in line or re.search(r"[:\[,-] *\*", line):
        remedy = "; put quotes around a value that has `${...}` or starts with `*`"
    return f"{name}:{number + 1}: this is not valid YAML or JSON: {error.problem}{remedy}"
