"""What the model left out is not sent."""

import json

import pytest

from gateway.core.schemas.arguments import normalise
from gateway.core.schemas.compiled import Schema
from gateway.core.schemas.defaults import without_optional_defaults
from tests.support.gateways import rule, rules, user
from tests.support.servers import calls, shape

FLAG = {"type": "boolean", "default": False}
PROJECT = shape("kind", about="string", private=FLAG, kind={"type": "string", "default": "code"})


@pytest.fixture
def projects(tmp_path, shop):
    body = {"required": True, "content": {"application/json": {"schema": PROJECT}}}
    page = {"name": "page", "in": "query", "schema": {"type": "integer", "default": 1}}
    edit = {"operationId": "edit", "requestBody": body, "parameters": [page]}
    spec = {"openapi": "3.1.0", "paths": {"/project": {"patch": edit}}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    return {"type": "openapi", "spec": str(tmp_path / "spec.json"), "url": shop.url}


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        (PROJECT, {"about": "Tea"}, {"about": "Tea", "kind": "code"}),
        (PROJECT, {"private": False}, {"private": False, "kind": "code"}),
        (PROJECT, {"private": None}, {"kind": "code"}),
        (shape(rows={"type": "array", "items": PROJECT}), {"rows": [{}]}, {"rows": [{"kind": "code"}]}),
        (shape(inner=PROJECT), {"inner": '{"kind": "a"}'}, {"inner": {"kind": "a"}}),
        (shape(n="integer", inner=shape(a=FLAG) | {"default": {}}), {"n": "1"}, {"n": 1}),
        (shape(a=FLAG, b=FLAG) | {"dependentRequired": {"a": ["b"]}}, {"a": True}, {"a": True, "b": False}),
        (shape(a=FLAG, b=FLAG) | {"dependentRequired": {"a": ["b"]}}, {}, {}),
        (shape(a=FLAG) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"b": 1}),
        (shape(a=FLAG) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}, {"a": False}),
    ],
)
def test_only_the_defaults_that_the_schema_requires_stay(schema, given, sent):
    assert without_optional_defaults(*normalise(given, Schema(schema)), Schema(schema)) == sent


async def test_a_patch_changes_only_what_the_model_named(serve, shop, projects):
    gateway = await serve(tool_servers={"projects": projects})
    await gateway.tool("edit", about="Tea")
    assert shop.other == [("PATCH", "/project", '{"about":"Tea","kind":"code"}')]


async def test_send_defaults_brings_them_back(serve, shop, projects):
    gateway = await serve(tool_servers={"projects": projects | {"send_defaults": True}})
    await gateway.tool("edit", about="Tea")
    assert shop.other == [("PATCH", "/project?page=1", '{"about":"Tea","private":false,"kind":"code"}')]


async def test_rules_see_the_defaults_and_the_approver_sees_what_is_sent(serve, model, shop, projects):
    public = rule("ask", "edit", "args.private == false", approver="user", reason="It is public.")
    once = [{"tool": "edit", "per": "args.page"}]
    gateway = await serve(tool_servers={"projects": projects}, permissions=rules(public, once=once))
    model.says(calls("edit", about="Tea"), "Done.")
    question = await gateway.ask()
    assert "It is public." in question.text and "private" not in question.text
    await gateway.ask(user(), question.message, user("yes"))
    assert [body for _, _, body in shop.other] == ['{"about":"Tea","kind":"code"}']
    assert (await gateway.tool("edit", private=True, page=1)).status == 403
