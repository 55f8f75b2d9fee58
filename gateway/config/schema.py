"""A JSON Schema of the file, for editors. It is made from the models that check the file.

It describes the file as people write it, which allows more than the checked values do: any setting may be
empty, and a `${VAR}` may stand for a number. What one setting requires of another is left to `check`.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gateway.config.settings import Settings
from gateway.core.jsontext import Json

_EMPTY = {"type": "null"}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def file_schema() -> Json:
    schema = Settings.model_json_schema(schema_generator=_AsWritten)
    schema["properties"]["mcpServers"] = {"type": ["object", "null"]}  # in whichever client's own terms
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "Tool Gateway's configuration"}


class _AsWritten(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        section.pop("description", None)  # a class's docstring is for maintainers
        settings = {name: _as_written(setting) for name, setting in section["properties"].items()}
        return section | {"properties": settings, "additionalProperties": False}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": [self.generate_inner(choice) for choice in schema["choices"].values()]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(str(dft) if hasattr(dft, "port") else dft)


def _as_written(setting: Json) -> Json:
    if "const" in setting:  # it tells which kind of tool server this is
        return setting
    default = {"default": value} if (value := setting.pop("default", None)) not in (None, [], {}) else {}
    forms = [form for form in setting.get("anyOf", [setting]) if form != _EMPTY]
    if any("enum" in form or form.get("type") in ("integer", "number", "boolean") for form in forms):
        forms.append(_VARIABLE)
    return {"anyOf": [*forms, _EMPTY], **default}
