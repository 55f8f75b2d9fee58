"""The offer has a size, and stays as it is until a needed tool is missing."""

import json

import pytest

from gateway.core.schemas.mending import MAX_BYTES, mend
from gateway.core.search.index import terms
from tests.support.gateways import PICK_FILE, assistant, result, rule, rules, user
from tests.support.servers import call, calls, listed, shape

FILLERS = [listed(f"filler_{number}") for number in range(200)]


@pytest.fixture
def crowded(serve, shop):
    shop.tools = [*FILLERS, listed("weather", description="查询城市天气")]
    shop.tools += [listed(f"other_{number}") for number in range(50)]
    shop.tools += [listed(name) for name in ("sendInvoice", "cancelInvoice", "hidden_invoice")]
    return lambda **sections: serve(permissions=rules(rule("deny", "hidden_*")), **sections)


async def test_a_large_catalogue_is_searched(crowded, shop, model):
    model.says(calls("find_tools", query="invoices"), calls("sendInvoice"), "Sent.")
    await (await crowded()).ask(user("北京的天气怎么样"))
    first = model.offered(0)
    assert (first[0], len(first)) == ("find_tools", 128) and "weather" in first and "sendInvoice" not in first
    assert "hidden" not in model.results[0] and shop.names == ["sendInvoice"]


async def test_the_list_changes_only_for_a_missing_tool_and_keeps_its_order(crowded, shop, model):
    gateway, replica, history = await crowded(), await crowded(), []
    model.says(calls("sendInvoice"), "Sent.", "Done.", "Welcome.", "Sunny.")
    for said in ("Send the invoices", "Cancel the invoice", "Thank you", "天气"):
        history += [user(said), (await gateway.ask(*history, user(said))).message]
    offers = [model.offered(at) for at in range(5)]
    assert offers[:4] == offers[:1] * 4 and "weather" in set(offers[4]) - set(offers[0])
    order = [tool["name"] for tool in shop.tools]
    assert (
        all(offer[1:] == sorted(offer[1:], key=order.index) for offer in offers)
        and "sendInvoice" in offers[4]
    )
    model.says("Welcome.")
    await replica.ask(*history[:5])
    assert model.offered() == offers[3]


async def test_the_newest_message_is_read_whole_however_many_client_rounds_follow(crowded, model):
    history = [
        user("filler 1, filler 2"),
        assistant("Yes."),
        user("Some words. " * 500 + "Cancel the invoice." + " Some words." * 500),
    ]
    for made in (call("pick_file") for _ in range(9)):
        history += [assistant(None, tool_calls=[made]), result(made, "a.txt")]
    model.says("Done.")
    await (await crowded()).ask(*history, tools=[PICK_FILE])
    assert "cancelInvoice" in model.offered() and len(model.offered()) == 128


async def test_search_also_begins_above_a_size(serve, shop, model):
    shop.tools = [listed(f"tool_{number}", description="Long. " * 200) for number in range(20)]
    upstream = {"base_url": model.url + "/v1", "max_tool_bytes": 10_000}
    model.says("Done.")
    await (await serve(upstreams={"main": upstream})).ask(user("Use tool 19"))
    assert {"find_tools", "tool_19"} <= set(model.offered())
    assert 8000 < len(json.dumps(model.requests[0]["tools"], separators=(",", ":"))) <= 10_000


async def test_a_broken_schema_in_a_long_list_is_found_when_it_is_needed(crowded, shop, model):
    shop.tools.append(listed("broken", shape(a="nonsense")))
    gateway = await crowded()
    assert (await gateway.admin("GET", "/admin/servers")).json["data"][0]["problems"] == []
    model.says(calls("broken"), "Hm.")
    await gateway.ask(user("Use broken"))
    assert "broken" not in model.offered() and model.outcomes == ["unknown_tool"]
    assert (await gateway.tool("broken")).status == 404 and "broken" not in await gateway.tool_names()
    assert "`broken` is left out" in (await gateway.admin("GET", "/admin/servers")).text


async def test_a_call_is_validated_against_what_the_offer_leaves_out(serve, shop):
    leaf = shape(**{f"f{at}": {"type": "integer", "description": "A setting. " * 30} for at in range(30)})
    shop.tools = [
        listed("big", shape(**{f"p{at}": {"$ref": "#/$defs/a"} for at in range(60)}) | {"$defs": {"a": leaf}})
    ]
    gateway = await serve()
    assert [(await gateway.tool("big", p59={"f0": value})).status for value in (1, "x")] == [200, 422]


def test_a_schema_is_cut_from_its_deepest_parts():
    levels = {
        f"d{at}": shape(**{name: {"$ref": f"#/$defs/d{at + 1}"} for name in "abcd"}) for at in range(30)
    }
    mended = mend({"$ref": "#/$defs/d0", "$defs": levels | {"d30": {}}})

    def depths(node):
        return {1 + depth for inner in node["properties"].values() for depth in depths(inner)} or {0}

    assert MAX_BYTES * 0.9 < len(json.dumps(mended, separators=(",", ":"))) <= MAX_BYTES
    assert max(depths(mended)) - min(depths(mended)) <= 1


def test_every_argument_stays_however_much_is_said_of_them():
    mended = mend(
        shape(**{f"a{at}": {"type": "string", "description": "Words. " * 200} for at in range(100)})
    )
    assert len(mended["properties"]) == 100 and len(json.dumps(mended)) < MAX_BYTES


@pytest.mark.parametrize(
    "pair", ["status statuses", "gateway gateways", "ID IDs", "policy policies", "box boxes"]
)
def test_plurals_match(pair):
    one, many = terms(pair)
    assert one == many


async def test_small_talk_needs_no_tool(crowded, shop, model):
    shop.tools.append(listed("horoscope", description="Says whether the day ahead looks good"))
    model.says("Sent.", "Welcome.")
    gateway, first = await crowded(), user("Send the invoice")
    await gateway.ask(first, (await gateway.ask(first)).message, user("Thanks, that looks good!"))
    assert model.offered(1) == model.offered(0)


def test_a_part_that_can_never_fit_costs_the_others_nothing():
    zone = {"type": "string", "enum": [f"Region/City_{number}" for number in range(1500)]}
    mended = mend(shape(zone=zone, guests={"type": "array", "items": shape(email="string")}))
    assert "email" in mended["properties"]["guests"]["items"]["properties"]
