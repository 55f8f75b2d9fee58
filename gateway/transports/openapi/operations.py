"""One operation as one tool, with its parameters and its body's properties side by side."""

import re
from typing import Any
from urllib.parse import parse_qs

from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.schemas.walk import parts
from gateway.core.tool_server import ToolSpec
from gateway.transports.openapi import swagger
from gateway.transports.openapi.configured import Configured
from gateway.transports.openapi.request_bodies import as_sent, best_media_type, encodings_of, styled
from gateway.transports.openapi.schemas import Converter
from gateway.transports.openapi.spec import Spec
from gateway.transports.rest.bodies import FORM, MULTIPART, Body, essence
from gateway.transports.rest.operation import PLACEHOLDER, Operation
from gateway.transports.rest.styles import JSON, PLAIN, Parameter

_PLACES = ("path", "query", "header", "cookie")
_MAX_DESCRIPTION = 1000  # Azure refuses more than 1,024 characters
# A body with any of these can't be spread into separate arguments without losing a constraint.
_WHOLE_ONLY = frozenset({"not", "if", "patternProperties", "minProperties", "dependentRequired"})


def default_name(method: str, path: str) -> str:
    """The tool's name for an operation with no `operationId`: `get_pets_id` for `GET /pets/{id}`."""
    return "_".join([method, *re.findall(r"\w+", path)])


class ToolBuilder:
    """Builds the tool for one operation. It collects state as it goes, so each operation needs a new one."""

    def __init__(self, spec: Spec, converter: Converter, configured: Configured) -> None:
        self._spec = spec
        self._converter = converter
        self._configured = configured
        self._used: set[str] = set()  # the definitions that its schemas refer to
        self._parameters: dict[str, Parameter] = {}
        self._taken: set[str] = set()  # the arguments' names, in lower case
        self._schema: Json = {
            "type": "object",
            "properties": {},
            "required": [],
            "additionalProperties": False,
        }

    def build(
        self, name: str, method: str, path: str, item: Json, operation: Json
    ) -> tuple[ToolSpec, Operation]:
        """The tool, and the `Operation` that sends its calls. `item` is the spec's entry for the path.

        The operation's shape is not checked first, so a malformed one may raise a KeyError, a TypeError or
        the like.
        """
        parameters, body = self._inputs(path, item, operation)
        in_path = parse_qs(path.partition("#")[0].partition("?")[2], keep_blank_values=True)
        for parameter in sorted(parameters, key=lambda one: _PLACES.index(one["in"])):
            if not (parameter["in"] == "query" and parameter["name"] in in_path):
                self._add_parameter(parameter)
        sent = self._add_body(body) if body.get("content") else Body()
        if definitions := self._converter.definitions(self._used):
            self._schema["$defs"] = definitions
        request = Operation(method.upper(), path, self._parameters, "body", sent)
        said = (
            str(self._spec.follow(operation.get(key)) or "").strip() for key in ("summary", "description")
        )
        description = "\n".join(filter(None, dict.fromkeys(said))) or f"{method.upper()} {path}"
        tool = ToolSpec(
            name,
            excerpt(description, _MAX_DESCRIPTION),
            self._schema,
            refine=request.check,
            hints=request.hints,
            null_removes=request.is_in_a_merge_patch,
        )
        return tool, request

    def _inputs(self, path: str, item: Json, operation: Json) -> tuple[list[Json], Json]:
        """The operation's parameters and its request body, in the form of OpenAPI 3.

        A parameter that the operation declares replaces the same one declared for its path.
        """
        follow = self._spec.follow
        listed = [
            follow(one) for holder in (item, operation) for one in follow(holder.get("parameters")) or ()
        ]
        listed = list({(one["in"], one["name"]): one for one in listed}.values())
        body = follow(operation.get("requestBody")) or {}
        if self._spec.is_swagger:
            consumes = operation.get("consumes") or self._spec.root.get("consumes") or []
            listed, body = swagger.parameters_and_body(listed, consumes)
        if one := next((one for one in listed if one["in"] not in _PLACES), None):
            raise ValueError(f"its parameter `{one['name']}` is in `{one['in']}`, which is not supported")
        in_path = {
            name: {"name": name, "in": "path", "schema": {"type": "string"}}
            for name in PLACEHOLDER.findall(path)
        }
        in_path |= {one["name"]: one for one in listed if one["in"] == "path"}
        return [*in_path.values(), *(one for one in listed if one["in"] != "path")], body

    def _add(self, parameter: Parameter, schema: Any, *, required: bool) -> str:
        """Add one argument to the tool, and return its name.

        If the name is taken, the parameter's place is put before it: a second `id` becomes `body_id`.
        """
        argument = parameter.name
        while argument.casefold() in self._taken:
            argument = f"{parameter.place.split()[-1]}_{argument}"
        self._taken.add(argument.casefold())
        self._parameters[argument] = parameter
        self._schema["properties"][argument] = schema
        if required:
            self._schema["required"].append(argument)
        return argument

    def _add_parameter(self, declared: Json) -> None:
        name, place = declared["name"], declared["in"]
        if self._configured.is_ours_to_set(place, name):
            return
        parameter, holder = styled(name, place, declared), declared
        if declared.get("content"):
            media_type, holder = next(iter(declared["content"].items()))
            parameter = Parameter(name, place, JSON if "json" in media_type else PLAIN)
        schema = self._converter.convert(holder.get("schema", {}), self._used)
        if declared.get("description") and isinstance(schema, dict):
            schema["description"] = str(self._spec.follow(declared["description"]))
        self._add(parameter, schema, required=place == "path" or bool(declared.get("required")))

    def _add_body(self, body: Json) -> Body:
        """Add the body's properties as arguments, or one argument `body` if it can't be split up."""
        media_type, required = best_media_type(list(body["content"])), bool(body.get("required"))
        content, kind = self._spec.follow(body["content"][media_type]) or {}, essence(media_type)
        schema = self._converter.convert(content.get("schema", {}), used := set[str]())
        definitions = {"$defs": self._converter.definitions(used)}
        pieces = list(parts(definitions, schema))
        is_text = any(piece.get("type") == "string" for piece in pieces) or not schema
        if kind.endswith("xml") and not is_text:
            schema, pieces, is_text = {"type": "string", "description": f"A document of {kind}."}, [], True
        properties: dict[str, list[Any]] = {}
        for name, declared in (pair for piece in pieces for pair in piece.get("properties", {}).items()):
            properties.setdefault(name, []).append(declared)
        if properties and not any(map(_must_stay_whole, pieces)):
            self._spread(properties, pieces, required=required)
        elif properties or not any(piece.get("additionalProperties") is False for piece in pieces):
            self._add(Parameter("body", "whole body"), schema, required=required)
        self._used |= used
        if kind not in (FORM, MULTIPART):
            return Body(as_sent(media_type, is_text=is_text), required)
        described = {name: _with_items(definitions, schemas) for name, schemas in properties.items()}
        return Body(media_type, required, encodings_of(content.get("encoding") or {}, described))

    def _spread(self, properties: dict[str, list[Any]], pieces: list[Json], *, required: bool) -> None:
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


def _with_items(definitions: Json, schemas: list[Any]) -> list[Json]:
    """The subschemas that apply to a property and, if it is an array, to its items."""
    own = list(parts(definitions, {"allOf": schemas}))
    return own + [part for one in own for part in parts(definitions, one.get("items"))]


def _must_stay_whole(piece: Json) -> bool:
    choices = [
        branch for key in ("anyOf", "oneOf") for branch in piece.get(key, ()) if branch != {"type": "null"}
    ]
    return len(choices) > 1 or not _WHOLE_ONLY.isdisjoint(piece)
