"""Keys go only where they belong, and blanking leaves innocent text alone."""

import re
from pathlib import Path

import pytest

from tests.support.gateways import GatewayProcess
from tests.support.servers import Model, calls, eventually, fails, listed, shape

TOKEN = "tok9f3a71c2d84be056"
RANDOM = "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms"


@pytest.mark.parametrize(
    ("first", "second", "holders"),
    [
        ({}, {}, [False, False]),
        ({"forward_key": True}, {}, [True, False]),
        ({"api_key": "own"}, {}, [False, True]),
    ],
    ids=["several could want it", "one says so", "only one has no key"],
)
async def test_where_a_clients_own_key_goes(serve, started, model, first, second, holders):
    spare = await started(Model())
    model.says(fails(500))
    spare.says("Hello.")
    upstreams = {
        "a": {"base_url": model.url + "/v1", "retries": 0, **first},
        "b": {"base_url": spare.url + "/v1", **second},
    }
    await (await serve(upstreams=upstreams)).chat({"Authorization": "Bearer sk-mine"})
    assert ["sk-mine" in str(one.headers) for one in (model, spare)] == holders


async def test_a_made_up_admin_key_goes_into_a_private_file_and_not_into_the_log(serve):
    gateway = await serve(GatewayProcess, admin_key=None)
    path = Path((await eventually(lambda: re.search(r'key is in ([^"]+)', gateway.log)))[1])
    made_up = path.read_text().strip()
    assert made_up not in gateway.log
    assert path.stat().st_mode & 0o777 == 0o600
    assert (await gateway.admin("GET", "/admin/runs", key=made_up)).status == 200


async def test_a_credential_in_a_tools_listing_is_shown_to_nobody_and_still_validates(serve, model, shop):
    schema = shape(token={"type": "string", "default": TOKEN})
    shop.tools = [listed("search", schema, description=f"Uses {TOKEN}")]
    server = {"type": "http", "url": shop.url, "headers": {"X-Token": TOKEN}, "pin": True}
    gateway = await serve(tool_servers={"shop": server})
    model.says(calls("search"), "Found.")
    await gateway.ask()
    shown = [await gateway.admin("GET", path) for path in ("/v1/tools", "/admin/servers")]
    assert TOKEN not in str([model.requests, shown])
    assert shop.ran == [("search", {"token": TOKEN})]


async def test_a_plain_word_is_blanked_only_in_errors(serve, model):
    gateway = await serve(upstreams={"main": {"base_url": model.url + "/v1", "api_key": "anything"}})
    assert (await gateway.tool("answer", body="Is anything new?")).text == "Is anything new?"
    assert "anything" not in (await gateway.tool("answer", body="Bad key: anything", status=401)).text


async def test_a_value_that_only_looks_random_is_blanked_only_for_its_own_server(serve, shop):
    own = {"type": "http", "url": shop.url, "prefix": "own_", "headers": {"X-Sheet": RANDOM}}
    gateway = await serve(tool_servers={"shop": {"type": "http", "url": shop.url}, "own": own})
    assert [(await gateway.tool(name, body=RANDOM)).text for name in ("answer", "own_answer")] == [
        RANDOM,
        "[redacted]",
    ]
