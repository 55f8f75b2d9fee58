"""Every link leads somewhere, every configuration loads, and the reference leaves nothing out."""

import json
import re

import jsonschema
import pytest
import yaml

from gateway.cli import main
from gateway.config import load
from gateway.config.schema import file_schema
from gateway.core.policy.settings import Limits
from tests.docs.pages import DOCS, PAGES, blocks_of, name_of, tokens_of
from tests.support.gateways import cli
from tests.support.processes import ROOT

SCHEMA = json.loads((DOCS / "gateway.schema.json").read_text())
CONFIGURATIONS = [
    pytest.param(block.text, id=f"{name_of(page)}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks_of(page))
    if block.language == "yaml" and block.file in (None, "gateway.yaml")
]


def anchors_of(page):
    tokens = tokens_of(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    links = [token.attrGet("href") or token.attrGet("src") for token in inline]
    links += re.findall(r'<img src="(.*?)"', page.read_text())
    return [link for link in links if link and "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def named_in(*pages):
    """Every word that stands in code on these pages of the reference."""
    text = "".join((DOCS / "reference" / page).read_text() for page in pages)
    return {word for code in re.findall(r"`([^`\n]+)`", text) for word in code.split()}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    assert [link for link in links_of(page) if not leads_somewhere(page, link)] == []


def test_every_page_can_be_reached():
    reached = {(page.parent / link.partition("#")[0]).resolve() for page in PAGES for link in links_of(page)}
    assert set(DOCS.rglob("*.md")) - reached == set()


@pytest.mark.parametrize("text", CONFIGURATIONS)
def test_every_configuration_loads_and_fits_the_schema(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, name.lower() + "0" * 32)
    (tmp_path / "secrets").mkdir()
    for name in ("admin_key", "openai_key"):
        (tmp_path / "secrets" / name).write_text("secret\n")
    for name in (".vscode/mcp.json", ".codex/config.toml"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text('{"servers": {}}' if name.endswith("json") else "[mcp_servers]")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "gateway.yaml").write_text(text)

    assert load(tmp_path / "gateway.yaml").model_fields_set
    jsonschema.validate(yaml.safe_load(text), SCHEMA)


def test_the_published_schema_is_the_one_that_the_settings_give():
    assert file_schema() == SCHEMA, "Run: tool-gateway schema > docs/gateway.schema.json"


@pytest.mark.parametrize("example", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_the_schema_takes_each_example(example):
    jsonschema.validate(yaml.safe_load(example.read_text()), SCHEMA)


@pytest.mark.parametrize(
    "mistake",
    [
        {"permisions": {}},
        {"limits": {"max_rounds": "many"}},
        {"permissions": {"rules": [{"tool": "refund", "action": "maybe"}]}},
        {"tool_servers": {"files": {"type": "builtin", "name": "filesystem"}}},
        {"tool_servers": {"ours": {"type": "python", "module": "ours.py", "url": "http://127.0.0.1"}}},
    ],
)
def test_the_schema_marks_a_mistake(mistake):
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(mistake)


async def test_the_file_from_init_points_to_a_schema_that_takes_it(tmp_path):
    await cli("init", cwd=tmp_path)
    text = (tmp_path / "gateway.yaml").read_text()
    schema = tmp_path / re.match(r"# yaml-language-server: \$schema=(\S+)", text)[1]
    jsonschema.validate(yaml.safe_load(text), json.loads(schema.read_text()))


def test_the_reference_has_every_setting():
    settings = {name for section in (SCHEMA, *SCHEMA["$defs"].values()) for name in section["properties"]}
    assert settings - named_in("settings.md", "limits.md") == set()


def test_the_reference_has_each_limits_default():
    text = (DOCS / "reference/limits.md").read_text()
    documented = {
        name: int(value) for name, value in re.findall(r"^\| `(\w+)` \| (\d+) \|", text, re.MULTILINE)
    }
    assert documented == Limits().model_dump()


def test_the_reference_has_every_command():
    assert set(main.list_commands(None)) - named_in("commands.md") == set()


async def test_the_reference_has_every_route(gateway):
    paths = (await gateway.admin("GET", "/admin/openapi.json")).json["paths"]
    variants = ("/mcp/", "/console/{file}")
    routes = {path for path in paths if path not in variants and "-resource/" not in path}
    assert routes - named_in("routes.md") == set()


async def test_the_reference_has_every_metric_and_no_other(gateway):
    served = re.findall(r"^# TYPE (gateway_\w+)", (await gateway.http("GET", "/metrics")).text, re.MULTILINE)
    assert set(served) == {word for word in named_in("metrics.md") if word.startswith("gateway_")}
