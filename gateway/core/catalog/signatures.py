"""A tool's schemas as the signature of a Python function, for the model to read and for the type checker."""

import itertools
import keyword
import re
from collections.abc import Iterable
from typing import Any

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_LONGEST_DESCRIPTION, _LONGEST_ABOUT_AN_ARGUMENT = 400, 160
_MOST_CHOICES = _MOST_KEYS = 20


def python_name(name: str) -> str:
    """With `_` for what Python doesn't allow in a name."""
    name = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return name + "_" if keyword.iskeyword(name) else name


def argument_names(parameters: Json) -> dict[str, str]:
    """The schema's name for each of a function's keyword arguments."""
    names: dict[str, str] = {}
    for name in sorted(parameters["properties"], key=lambda name: name != python_name(name)):
        wanted = python_name(name)
        while wanted in names:
            wanted += "_"
        names[wanted] = name
    return names


def stub(name: str, parameters: Json) -> str:
    """For the type checker. What lies within a list or an object is left to the call's own validation."""
    return f"async def {name}({_arguments(parameters, depth=0)}) -> Any: ..."


def documented(name: str, description: str, parameters: Json, output_schema: Json | None) -> str:
    """For the model, with a docstring."""
    lines = [excerpt(" ".join(description.split()), _LONGEST_DESCRIPTION)]
    for argument, original in argument_names(parameters).items():
        declared = parameters["properties"][original]
        if isinstance(declared, dict) and isinstance(about := declared.get("description"), str):
            lines.append(f"{argument}: {excerpt(' '.join(about.split()), _LONGEST_ABOUT_AN_ARGUMENT)}")
    signature = f"async def {name}({_arguments(parameters, depth=4)}) -> {_returned(output_schema)}:"
    return signature + '\n    """' + "\n    ".join(lines) + '"""'


def _arguments(parameters: Json, depth: int) -> str:
    required, written = parameters.get("required") or (), []
    for argument, original in argument_names(parameters).items():
        kind = _type_of(parameters["properties"][original], parameters, depth)
        if original in required:
            written.append(f"{argument}: {kind}")
        else:
            written.append(f"{argument}: {kind}{'' if depth else ' | None'} = ...")
    takes_more = parameters.get("additionalProperties", not written) is not False
    return ", ".join(
        [*(["*", *written] if written else []), *(["**more: Any"] if takes_more and not depth else [])]
    )


def _returned(schema: Json | None) -> str:
    """Scripts are given a lone value without the `result` that some servers wrap it in."""
    if schema is None:
        return "Any"
    properties = schema.get("properties")
    is_wrapped = isinstance(properties, dict) and list(properties) == ["result"]
    return _type_of(schema["properties"]["result"] if is_wrapped else schema, schema, depth=5)


def _type_of(schema: Any, root: Json, depth: int, references: int = 0) -> str:
    if not isinstance(schema, dict) or references > 5:
        return "Any"
    if isinstance(reference := schema.get("$ref"), str):
        return _type_of(_target(reference, root), root, depth, references + 1)
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if (
        isinstance(choices, list)
        and 0 < len(choices) <= _MOST_CHOICES
        and {*map(type, choices)} <= {str, int}
    ):
        return f"Literal[{', '.join(map(repr, choices))}]"
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return _union(_type_of(option, root, depth, references + 1) for option in options[:_MOST_CHOICES])
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    return _union(_of_kind(str(kind), schema, root, depth) for kind in kinds)


def _of_kind(kind: str, schema: Json, root: Json, depth: int) -> str:
    if kind == "array":
        return f"list[{_type_of(schema.get('items'), root, depth - 1)}]" if depth else "Sequence[Any]"
    if kind != "object":
        return _SIMPLE.get(kind, "Any")
    properties = schema.get("properties")
    if depth <= 1 or not isinstance(properties, dict) or not properties:
        return "dict" if depth else "Mapping[Any, Any]"
    first = itertools.islice(properties.items(), _MOST_KEYS)
    keys = [f"{name!r}: {_type_of(inner, root, depth - 1)}" for name, inner in first]
    return "{" + ", ".join([*keys, *(["..."] if len(properties) > _MOST_KEYS else [])]) + "}"


def _union(kinds: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(kinds))
    return "Any" if "Any" in distinct or not distinct else " | ".join(distinct)


def _target(reference: str, root: Json) -> Any:
    target: Any = root
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target
