"""Swagger 2.0 in the terms of OpenAPI 3, as far as a request goes."""

from gateway.core.jsontext import Json
from gateway.transports.rest.bodies import FORM, JSON_TYPE, MULTIPART, essence

_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_NOT_OF_THE_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")


def servers_of(root: Json, own_scheme: str) -> list[Json]:
    """OpenAPI 3's `servers`, made from Swagger's `schemes`, `host` and `basePath`.

    With no `host` the URL is relative, which means that the API is on the spec's own host.
    """
    schemes = root.get("schemes") or [own_scheme]
    origin = f"{'https' if 'https' in schemes else schemes[0]}://{root['host']}" if root.get("host") else ""
    return [{"url": origin + "/" + root.get("basePath", "").removeprefix("/")}]


def parameters_and_body(listed: list[Json], consumes: list[str]) -> tuple[list[Json], Json]:
    """Splits Swagger's list of parameters into OpenAPI 3's `parameters` and `requestBody`."""
    parameters = [_parameter(one) for one in listed if one["in"] not in ("body", "formData")]
    if fields := [one for one in listed if one["in"] == "formData"]:
        return parameters, _form(fields, consumes)
    if body := next((one for one in listed if one["in"] == "body"), None):
        content = {kind: {"schema": body.get("schema", {})} for kind in consumes or [JSON_TYPE]}
        return parameters, {"required": body.get("required"), "content": content}
    return parameters, {}


def _parameter(declared: Json) -> Json:
    kept = {key: declared[key] for key in ("name", "in", "required") if key in declared}
    return kept | {"schema": _schema(declared)} | _style(declared)


def _form(fields: list[Json], consumes: list[str]) -> Json:
    kinds = set(map(essence, consumes))
    has_file = any(field.get("type") == "file" for field in fields)
    required = [field["name"] for field in fields if field.get("required")]
    schema = {
        "type": "object",
        "properties": {one["name"]: _schema(one) for one in fields},
        "required": required,
    }
    encoding = {field["name"]: _style(field) for field in fields}
    kind = MULTIPART if has_file or (MULTIPART in kinds and FORM not in kinds) else FORM
    return {"required": bool(required), "content": {kind: {"schema": schema, "encoding": encoding}}}


def _schema(declared: Json) -> Json:
    return {key: value for key, value in declared.items() if key not in _NOT_OF_THE_SCHEMA}


def _style(declared: Json) -> Json:
    if declared.get("type") != "array":
        return {}
    collection = declared.get("collectionFormat", "csv")
    return {"explode": collection == "multi"} | (
        {"style": _STYLES[collection]} if collection in _STYLES else {}
    )
