"""An OpenAPI request is what its spec says."""

import email
import json
import ssl
from urllib.parse import parse_qsl

import pytest
import trustme
from aiohttp import web

from tests.support.gateways import cli
from tests.support.servers import Server, calls, eventually, shape

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
LIST, OBJECT = ["a,b", "c"], {"r": 1, "g": "x y"}


class Api(Server):
    """Serves `files`, and keeps every other request."""

    def __init__(self):
        self.files, self.seen, self.status, self.headers = {}, [], 200, {}

    def routes(self):
        return [web.route("*", "/{rest:.*}", self._answer)]

    async def _answer(self, request):
        if request.path in self.files:
            return web.json_response(self.files[request.path])
        self.seen.append((request, await request.read()))
        return web.json_response({"id": 1}, status=self.status, headers=self.headers)

    @property
    def target(self):
        return self.seen[-1][0].raw_path

    @property
    def sent_headers(self):
        return self.seen[-1][0].headers

    @property
    def body(self):
        return self.seen[-1][1].decode()


@pytest.fixture
async def api(started):
    return await started(Api())


def spec(path="/things", method="post", **operation):
    return {"openapi": "3.1.0", "paths": {path: {method: {"operationId": "op", **operation}}}}


def body(kind, schema, **more):
    return {"content": {kind: {"schema": schema, **more}}}


@pytest.fixture
def over_spec(serve, api, tmp_path):
    def start(document, **settings):
        (tmp_path / "spec.json").write_text(json.dumps(document))
        server = {"type": "openapi", "spec": str(tmp_path / "spec.json"), "url": api.url}
        return serve(tool_servers={"api": server | settings})

    return start


async def problems_of(gateway):
    return (await gateway.admin("GET", "/admin/servers")).json["data"][0]["problems"]


STYLES = [
    ("path", "simple", False, LIST, "/a%2Cb,c"),
    ("path", "simple", False, OBJECT, "/g,x%20y,r,1"),
    ("path", "simple", True, OBJECT, "/g=x%20y,r=1"),
    ("path", "simple", False, "%2F/", "/%252F%2F"),
    ("path", "label", True, LIST, "/.a%2Cb.c"),
    ("path", "label", False, "%2F/", "/.%252F%2F"),
    ("path", "matrix", False, 5.0, "/;v-1=5"),
    ("path", "matrix", True, LIST, "/;v-1=a%2Cb;v-1=c"),
    ("query", "form", True, 2.0, "/?v-1=2"),
    ("query", "form", True, LIST, "/?v-1=a%2Cb&v-1=c"),
    ("query", "form", False, LIST, "/?v-1=a%2Cb,c"),
    ("query", "form", True, OBJECT, "/?r=1&g=x%20y"),
    ("query", "form", False, OBJECT, "/?v-1=r,1,g,x%20y"),
    ("query", "spaceDelimited", False, LIST, "/?v-1=a%2Cb%20c"),
    ("query", "pipeDelimited", False, LIST, "/?v-1=a%2Cb%7Cc"),
    ("query", "deepObject", True, {"a": [{"b": True}]}, "/?v-1%5Ba%5D%5B0%5D%5Bb%5D=true"),
    ("header", "simple", False, OBJECT, "r,1,g,x y"),
    ("header", "simple", True, OBJECT, "r=1,g=x y"),
    ("cookie", "form", False, LIST, "v-1=a%2Cb,c"),
]


@pytest.mark.parametrize(("place", "style", "explode", "value", "sent"), STYLES)
async def test_every_style(over_spec, api, place, style, explode, value, sent):
    parameter = {"name": "v-1", "in": place, "style": style, "explode": explode, "schema": {}}
    gateway = await over_spec(
        spec("/{v-1}" if place == "path" else "/#Action", "get", parameters=[parameter])
    )
    await gateway.tool("op", **{"v-1": value})
    assert (api.sent_headers.get("v-1") or api.sent_headers.get("Cookie") or api.target) == sent


async def test_a_parameter_with_content_or_reserved_characters(over_spec, api):
    listed = [{"name": "sort", "in": "query", "content": {"application/json": {}}}]
    listed.append({"name": "to", "in": "query", "allowReserved": True})
    await (await over_spec(spec(parameters=listed))).tool("op", sort="age", to="a/b&c")
    assert api.target == "/things?sort=%22age%22&to=a/b%26c" and "Content-Type" not in api.sent_headers


async def test_no_value_changes_the_route_or_stands_in_for_another_argument(over_spec, api):
    listed = [{"name": name, "in": "query"} for name in ("filter", "limit")]
    gateway = await over_spec(
        spec("/a/{id}", parameters=[*listed, {"name": "id", "in": "path", "style": "label"}])
    )
    refused = [{"id": "."}, {"id": "1", "filter": {"limit": 1000}}]
    assert [(await gateway.tool("op", **arguments)).status for arguments in refused] == [422, 422]


async def test_a_form_follows_its_encoding(over_spec, api):
    encoding = {"deep": {"style": "deepObject"}, "joined": {"explode": False}}
    schema = shape(deep={}, joined={}, whole={}, many={})
    gateway = await over_spec(spec(requestBody=body(FORM, schema, encoding=encoding)))
    await gateway.tool("op", deep=[{"to": {"city": "Oslo"}}], joined=[1, 2], whole={"a": 1}, many=["x", "y"])
    expected = [
        ("deep[0][to][city]", "Oslo"),
        ("joined", "1,2"),
        ("whole", '{"a":1}'),
        ("many", "x"),
        ("many", "y"),
    ]
    assert parse_qsl(api.body) == expected


async def test_each_part_has_its_type(over_spec, api):
    schema = shape(file={"type": "string", "format": "binary"}, about="object", size="integer")
    encoding = {"file": {"contentType": "text/csv, text/plain"}}
    gateway = await over_spec(spec(requestBody=body(MULTIPART, schema, encoding=encoding)))
    await gateway.tool("op", file="a,b", about={"a": 1}, size=2)
    parts = email.message_from_string(
        f"Content-Type: {api.sent_headers['Content-Type']}\n\n{api.body}"
    ).get_payload()
    assert [(part.get_content_type(), part.get_filename(), part.get_payload()) for part in parts] == [
        ("text/csv", "file", "a,b"),
        ("application/json", None, '{"a":1}'),
        ("text/plain", None, "2"),
    ]


@pytest.mark.parametrize(
    ("kinds", "value", "sent"),
    [
        (["application/json-patch+json", "application/merge-patch+json"], {}, "application/merge-patch+json"),
        (["application/xml", "application/json"], {}, "application/json"),
        (["message/rfc822"], {}, "application/json"),
        (["application/xml"], "<a/>", "application/xml"),
        (["application/x-ndjson"], "{}\n{}", "application/x-ndjson"),
    ],
)
async def test_the_media_type_fits_what_is_sent(over_spec, api, kinds, value, sent):
    gateway = await over_spec(
        spec(
            requestBody={
                "content": {
                    kind: {"schema": {"type": "string" if "nd" in kind else "object"}} for kind in kinds
                }
            }
        )
    )
    await gateway.tool("op", body=value)
    assert (api.sent_headers["Content-Type"], api.body) == (sent, value or "{}")


async def test_what_is_configured_is_not_asked_of_the_model(over_spec, api):
    places = {"a": "query", "b": "query", "X-C": "header", "d": "cookie", "e": "cookie"}
    listed = [{"name": name, "in": place, "required": True} for name, place in places.items()]
    settings = {"url": api.url + "?a=1", "query": {"b": "2"}, "headers": {"x-c": "3", "Cookie": "d=4"}}
    gateway = await over_spec(spec(parameters=listed), **settings)
    assert (await gateway.tool("op", e="5")).status == 200
    assert (api.target, api.sent_headers["X-C"], api.sent_headers["Cookie"]) == (
        "/things?a=1&b=2",
        "3",
        "d=4; e=5",
    )


async def test_an_operations_own_server_is_used_unless_a_url_is_set(over_spec, api):
    document = spec(servers=[{"url": "/uploads"}]) | {"servers": [{"url": api.url + "/main"}]}
    for url, target in ((None, "/uploads/things"), (api.url, "/things")):
        await (await over_spec(document, url=url)).tool("op")
        assert api.target == target


@pytest.mark.parametrize("status", [201, 303])
async def test_the_model_is_told_the_location(over_spec, api, model, status):
    api.status, api.headers = status, {"Location": "/things/1"}
    gateway = await over_spec(spec())
    model.says(calls("op"), "Made.")
    await gateway.ask()
    assert model.results == ['{"id":1}\nLocation: /things/1'] and len(api.seen) == 1
    assert (await gateway.tool("op")).json == {"id": 1}


async def test_files_under_the_specs_folder_are_followed_and_no_others(serve, api, tmp_path):
    elsewhere = {"up": "../secret.json", "link": "link.json", "web": api.url + "/x", "none": "none.yaml"}
    paths = {
        f"/{name}": {"get": {"$ref": file}}
        for name, file in ({"order": "paths/order.yaml"} | elsewhere).items()
    }
    (folder := tmp_path / "api").joinpath("paths").mkdir(parents=True)
    (tmp_path / "secret.json").write_text('{"operationId": "secret"}')
    (folder / "link.json").symlink_to(tmp_path / "secret.json")
    (folder / "spec.json").write_text(
        json.dumps({"openapi": "3.0.3", "paths": paths, "x-most": {"maximum": 5}})
    )
    (folder / "paths/order.yaml").write_text("operationId: order\nparameters: [{$ref: '../shared.yaml#/n'}]")
    (folder / "shared.yaml").write_text(
        "n: {name: n, in: query, schema: {$ref: '#/own'}}\nown: {$ref: 'spec.json#/x-most'}"
    )
    server = {"type": "openapi", "spec": str(folder / "spec.json"), "url": api.url, "refresh": 0.05}
    gateway = await serve(tool_servers={"api": server})
    assert [(await gateway.tool("order", n=n)).status for n in (5, 6)] == [200, 422] and len(api.seen) == 1
    assert ["not under the spec's folder" in one for one in await problems_of(gateway)] == [
        True,
        True,
        True,
        False,
    ]
    (folder / "none.yaml").write_text("operationId: late")

    async def has_both():
        return await gateway.tool_names() == ["order", "late"]

    await eventually(has_both)


async def test_a_remote_spec_leads_only_to_its_own_origin(serve, started, api):
    other = await started(Api())
    paths = {
        "/a": {"$ref": "parts/a.json"},
        "/b": {"$ref": other.url + "/b.json"},
        "/c": {"$ref": "file:///c"},
    }
    paths["/d"] = {"get": {"servers": [{"url": other.url}]}}
    api.files = {"/spec.json": {"openapi": "3.0.3", "paths": paths}, "/parts/a.json": {"get": {}}}
    server = {"type": "openapi", "spec": api.url + "/spec.json", "query": {"token": "ours-0123456"}}
    gateway = await serve(tool_servers={"api": server})
    assert (await gateway.tool_names(), len(await problems_of(gateway)), other.seen) == (["get_a"], 3, [])


async def test_a_spec_that_moved_or_lacks_a_file_for_a_while_keeps_its_tools(serve, api):
    paths = {"/a": {"$ref": "a.json"}}
    api.files = {"/v2/spec.json": {"openapi": "3.0.3", "paths": paths}, "/v2/a.json": {"get": {}}}
    api.status, api.headers = 302, {"Location": "/v2/spec.json"}
    server = {"type": "openapi", "spec": api.url + "/latest", "query": {"token": "ours"}, "refresh": 0.05}
    gateway = await serve(tool_servers={"api": server})
    assert await gateway.tool_names() == ["get_a"] and api.target == "/latest"
    del api.files["/v2/a.json"]

    async def is_down():
        return not (await gateway.admin("GET", "/admin/servers")).json["data"][0]["up"]

    await eventually(is_down)
    assert await gateway.tool_names() == ["get_a"]


async def test_swagger_2(over_spec, api):
    tags = {"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}}
    pet = {"name": "pet", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Pet"}}
    note = {"name": "note", "in": "formData", "type": "integer", "required": True}
    document = {"swagger": "2.0", "host": f"127.0.0.1:{api.port}", "schemes": ["http"], "basePath": "/v2"}
    document["paths"] = {"/pets": {"put": {"parameters": [tags, pet]}, "post": {"parameters": [note]}}}
    gateway = await over_spec(document | {"definitions": {"Pet": shape("name", name="string")}}, url=None)
    await gateway.tool("put_pets", tags=["a", "b"], name="Rex")
    assert (api.target, api.body) == ("/v2/pets?tags=a,b", '{"name":"Rex"}')
    assert [(await gateway.tool("post_pets", note=note)).status for note in ("x", 7)] == [422, 200]
    assert (api.sent_headers["Content-Type"], api.body) == (FORM, "note=7")


@pytest.mark.parametrize(
    ("settings", "warns"),
    [({}, True), ({"query": {"key": "ours"}}, False), ({"headers": {"Authorization": "x"}}, False)],
)
async def test_check_warns_of_a_missing_credential(api, tmp_path, settings, warns):
    schemes = {"key": {"type": "apiKey", "in": "query", "name": "key"}, "user": {"type": "oauth2"}}
    document = spec() | {"security": [{"key": []}, {"user": []}], "components": {"securitySchemes": schemes}}
    (tmp_path / "spec.json").write_text(json.dumps(document))
    server = {"type": "openapi", "spec": "spec.json", "url": api.url} | settings
    (tmp_path / "gateway.yaml").write_text(json.dumps({"tool_servers": {"api": server}}))
    code, output = await cli("check", cwd=tmp_path)
    assert (code, "no credential is configured for `op`" in output) == (0, warns)


@pytest.mark.parametrize("kind", ["http", "openapi", "mcp"])
async def test_every_remote_kind_takes_a_ca_file(serve, started, tmp_path, kind):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(
        context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    )
    api = await started(Api(), ssl_context=context)
    server = {"type": kind, "spec" if kind == "openapi" else "url": f"https://127.0.0.1:{api.port}"}
    await serve(tool_servers={"api": server})
    assert not api.seen
    await serve(tool_servers={"api": server | {"ca_file": str(tmp_path / "ca.pem")}})
    assert api.seen


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"), [("example.com, 127.0.0.0/8", True), ("10.0.0.0/8", False)]
)
async def test_no_proxy_takes_address_ranges(over_spec, started, api, monkeypatch, no_proxy, is_direct):
    proxy = await started(Api())
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", no_proxy)
    await (await over_spec(spec())).tool("op")
    assert (len(api.seen), len(proxy.seen)) == (is_direct, not is_direct)


async def test_what_is_read_only_in_one_branch_is_not_required_by_another(over_spec, api):
    base = {
        "properties": {"id": {"allOf": [{"$ref": "#/components/schemas/Id"}]}, "name": {"type": "string"}}
    }
    pet = {"allOf": [{"$ref": "#/components/schemas/Base"}, {"required": ["id", "name"]}]}
    document = spec(requestBody=body("application/json", {"properties": {"pet": pet}}))
    gateway = await over_spec(
        document | {"components": {"schemas": {"Base": base, "Id": {"readOnly": True}}}}
    )
    assert [(await gateway.tool("op", pet=pet)).status for pet in ({}, {"name": "Rex"})] == [422, 200]


@pytest.mark.parametrize(
    ("pet", "status"),
    [
        ({"$ref": "#/components/schemas/Base", "required": ["id"]}, 200),
        ({"properties": {"id": {"allOf": [{"readOnly": True}], "readOnly": False}}, "required": ["id"]}, 422),
    ],
)
async def test_the_nearest_word_on_what_is_read_only_decides(over_spec, api, pet, status):
    document = spec(requestBody=body("application/json", {"properties": {"pet": pet}}))
    base = {"properties": {"id": {"readOnly": True}}}
    gateway = await over_spec(document | {"components": {"schemas": {"Base": base}}})
    assert (await gateway.tool("op", pet={})).status == status


async def test_schemas_that_take_each_other_in_do_not_hang_the_start(over_spec, api):
    one, other = ({"$ref": f"#/components/schemas/{name}", "description": name} for name in "AB")
    document = spec(requestBody=body("application/json", {"properties": {"pet": one}}))
    schemas = {"A": {"allOf": [other]}, "B": {"allOf": [one]}}
    gateway = await over_spec(document | {"components": {"schemas": schemas}})
    assert (await gateway.tool("op")).status == 200


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "enum": [1, 2]}, "1"),
        ({"type": "object", "description": None, "properties": None}, {}),
        ({"type": "string", "examples": {"one": {"value": "a"}}}, "a"),
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, ["a", 1]),
    ],
)
async def test_an_ordinary_slip_does_not_cost_a_tool(over_spec, api, schema, value):
    gateway = await over_spec(spec(requestBody=body("application/json", {"properties": {"v": schema}})))
    await gateway.tool("op", v=value)
    assert json.loads(api.body) == {"v": value}


async def test_a_value_in_a_paths_own_query_is_encoded_once(over_spec, api):
    await (await over_spec(spec("/search?q={q}"))).tool("op", q="a b&c")
    assert api.target == "/search?q=a%20b%26c"
