"""One operation as one tool, with its parameters and its body's properties side by side."""

import re
from collections.abc import Container
from typing import Any

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.tools.schemas import parts
from gateway.core.tools.types import ToolSpec
from gateway.transports.openapi.schemas import Converter, follow
from gateway.transports.rest import FORM, MULTIPART, PLACEHOLDER, Operation, Parameter

_PLACES = ("path", "query", "header", "cookie")
_MAX_DESCRIPTION = 1000  # Azure refuses more than 1,024 characters
_OWN_HEADERS = re.compile(
    r"accept|authorization|content-(type|length)|host|idempotency-key|x-gateway-.*", re.I
)
# A body with any of these can't be spread into separate arguments without losing a constraint.
_WHOLE_ONLY = frozenset({"not", "if", "patternProperties", "minProperties", "dependentRequired"})


def default_name(method: str, path: str) -> str:
    return "_".join([method, *re.findall(r"\w+", path)])


class ToolBuilder:
    def __init__(self, spec: Json, configured_headers: Container[str]) -> None:
        self._spec = spec
        self._configured_headers = configured_headers
        self._converter = Converter(spec)
        self._parameters: dict[str, Parameter] = {}
        self._schema: Json = {
            "type": "object",
            "properties": {},
            "required": [],
            "additionalProperties": False,
        }

    def build(self, name: str, method: str, path: str, item: Json) -> tuple[ToolSpec, Operation]:
        """Raises whatever a malformed operation trips."""
        operation = item[method]
        listed = [
            follow(self._spec, reference)
            for reference in (*item.get("parameters", ()), *operation.get("parameters", ()))
        ]
        declared = {
            ("path", placeholder): {"name": placeholder, "in": "path", "schema": {"type": "string"}}
            for placeholder in PLACEHOLDER.findall(path)
        }
        declared |= {(parameter["in"], parameter["name"]): parameter for parameter in listed}
        for parameter in sorted(declared.values(), key=lambda one: _PLACES.index(one["in"])):
            self._add_parameter(parameter)
        body = follow(self._spec, operation.get("requestBody")) or {}
        media_type = self._add_body(body) if body.get("content") else "application/json"
        if definitions := self._converter.definitions():
            self._schema["$defs"] = definitions
        needs_body = bool(body.get("required"))
        request = Operation(method.upper(), path, self._parameters, "body", media_type, needs_body)
        said = dict.fromkeys(
            str(operation[key]).strip() for key in ("summary", "description") if operation.get(key)
        )
        description = excerpt("\n".join(said) or f"{method.upper()} {path}", _MAX_DESCRIPTION)
        return ToolSpec(name, description, self._schema, refine=request.check), request

    def _add(self, parameter: Parameter, schema: Any, *, required: bool) -> str:
        """Of two inputs with one name, the later takes its place as a prefix: `id` and `body_id`."""
        argument = parameter.name
        while argument.casefold() in (taken.casefold() for taken in self._parameters):
            argument = f"{parameter.place.split()[-1]}_{argument}"
        self._parameters[argument] = parameter
        self._schema["properties"][argument] = schema
        if required:
            self._schema["required"].append(argument)
        return argument

    def _add_parameter(self, declared: Json) -> None:
        name, place = declared["name"], declared["in"]
        if place == "header" and (_OWN_HEADERS.fullmatch(name) or name.lower() in self._configured_headers):
            return
        holder = next(iter(declared["content"].values())) if declared.get("content") else declared
        schema = self._converter.convert(holder.get("schema", {}))
        if declared.get("description") and isinstance(schema, dict):
            schema["description"] = declared["description"]
        style = declared.get("style", "form")
        explode = declared.get("explode", style == "form")
        if style == "form" and explode and holder is declared:
            style = "spread"
        self._add(
            Parameter(name, place, style, explode),
            schema,
            required=place == "path" or bool(declared.get("required")),
        )

    def _add_body(self, body: Json) -> str:
        ranked = sorted(
            body["content"], key=lambda kind: ("json" not in kind, kind != FORM, kind != MULTIPART)
        )
        schema = (body["content"][ranked[0]] or {}).get("schema", {})
        required = bool(body.get("required"))
        if not self._spread(schema, required=required):
            self._add(Parameter("body", "whole body"), self._converter.convert(schema), required=required)
        return "application/json" if "*" in ranked[0] else ranked[0]

    def _spread(self, schema: Any, *, required: bool) -> bool:
        follow(self._spec, schema)
        pieces = [
            self._converter.convert({k: v for k, v in part.items() if k not in ("$ref", "allOf", "nullable")})
            for part in parts(self._spec, schema)
        ]
        properties: dict[str, list[Any]] = {}
        for piece in pieces:
            for name, declared in piece.get("properties", {}).items():
                properties.setdefault(name, []).append(declared)
        if not properties or any(_must_stay_whole(piece) for piece in pieces):
            return False
        needed = {name for piece in pieces for name in piece.get("required", ())}
        arguments = {
            name: self._add(
                Parameter(name, "body"),
                schemas[0] if len(schemas) == 1 else {"allOf": schemas},
                required=required and name in needed,
            )
            for name, schemas in properties.items()
        }
        if not required and (together := [arguments[name] for name in arguments if name in needed]):
            self._schema["dependentRequired"] = dict.fromkeys(arguments.values(), together)  # all or no body
        for piece in pieces:
            if piece.get("additionalProperties", False) is not False:
                self._schema["additionalProperties"] = piece["additionalProperties"]
        return True


def _must_stay_whole(piece: Json) -> bool:
    choices = [
        branch for key in ("anyOf", "oneOf") for branch in piece.get(key, ()) if branch != {"type": "null"}
    ]
    return len(choices) > 1 or not _WHOLE_ONLY.isdisjoint(piece)
