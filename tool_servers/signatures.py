"""JSON Schemas from a function's type hints and docstring."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from tool_servers.binary import Binary
from tool_servers.context import ToolContext

Json = dict[str, Any]


class _WithoutTitles(GenerateJsonSchema):
    """Generates schemas whose fields have no titles, which would repeat the names and cost tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """What a function says of itself as a tool: its description, and its input and output schemas."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        docs = docstring_parser.parse(inspect.getdoc(function) or "")
        described = {param.arg_name: param.description for param in docs.params}
        self.description = (docs.description or "").strip()
        self.context_parameter: str | None = None
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"`{name}` of the tool `{function.__name__}` must be a plain named parameter")
            if ToolContext in (hint, *get_args(hint)):
                self.context_parameter = name
            else:
                # Under a stand-in name, since `json`, `schema` and the like belong to BaseModel.
                fields[f"p_{name}"] = _field(name, hint, parameter.default, described.get(name))
        self._model: type[BaseModel] = create_model(
            "Arguments", __config__=ConfigDict(extra="forbid"), **fields
        )
        self.parameters = self._model.model_json_schema(schema_generator=_WithoutTitles)
        del self.parameters["title"]
        self.output_schema = _output_schema(hints.get("return", Any))

    def bind(self, arguments: Json) -> Json:
        """JSON arguments as the Python values that the hints ask for, or a ValidationError."""
        return {name.removeprefix("p_"): value for name, value in self._model.model_validate(arguments)}


def _field(name: str, hint: Any, default: Any, description: str | None) -> tuple[Any, Any]:
    named = Field(alias=name, description=description) if description else Field(alias=name)
    if isinstance(default, FieldInfo):
        return Annotated[hint, named], default
    return Annotated[hint, named], ... if default is inspect.Parameter.empty else default


def _output_schema(hint: Any) -> Json | None:
    if hint in (Any, str, type(None)) or any(kind in (bytes, Binary) for kind in (hint, *get_args(hint))):
        return None
    try:
        return TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_WithoutTitles)
    except PydanticUserError:
        return None
