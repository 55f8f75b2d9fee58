import asyncio
import re

from hypothesis import given
from hypothesis import strategies as st

from gateway.core.catalog.naming import offered_names
from tests.support.servers import Shop, call, eventually, free_port, listed, reply, shape


def http(server, **more):
    return {"type": "http", "url": server.url, **more}


@given(st.lists(st.lists(st.text("ab._/名", min_size=1, max_size=70), unique=True, max_size=6), max_size=3))
def test_names_are_acceptable_distinct_and_independent_of_listing_order(lists):
    names = offered_names([(f"s.{at}", "", own) for at, own in enumerate(lists)])
    assert len(set(names.values())) == sum(map(len, lists))
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names.values())
    assert names == offered_names([(f"s.{at}", "", own[::-1]) for at, own in enumerate(lists)])


async def test_the_earlier_server_keeps_a_contested_name(serve, started):
    first, second = [await started(Shop([listed("ping")])) for _ in range(2)]
    gateway = await serve(tool_servers={"a": http(first), "b": http(second), "c": http(second, prefix="c_")})
    assert await gateway.tool_names() == ["ping", "b__ping", "c_ping"]
    await gateway.tool("b__ping")
    assert (first.names, second.names) == ([], ["ping"])


async def test_schemas_are_mended_for_the_offer_and_broken_ones_left_out(serve, shop, model):
    remote = {"properties": {"a": {"$ref": shop.url + "/schema"}}}
    shop.tools = [
        listed("sparse", shape(tags="array", more="object")),
        listed("remote", remote),
        {"no": "name"},
    ]
    model.says("Hi.")
    await (await serve()).ask()
    (offered,) = model.requests[0]["tools"]
    assert offered["function"]["parameters"]["properties"] == {
        "tags": {"type": "array", "items": {}},
        "more": {"type": "object", "properties": {}},
    }
    assert shop.other == []


async def test_a_server_that_starts_late_is_picked_up(serve, started, shop):
    late = Shop([listed("late")])
    late.port = free_port()
    gateway = await serve(tool_servers={"late": http(late), "shop": http(shop)})
    assert (await gateway.tool("ping")).status == 200
    await started(late)
    await eventually(lambda: gateway.metric("gateway_tool_server_up", server="late"))
    assert (await gateway.tool("late")).status == 200


async def test_concurrent_calls_are_capped(serve, shop, model):
    gateway = await serve(tool_servers={"shop": http(shop, max_concurrent_calls=2)})
    model.says(reply(*(call("hold") for _ in range(5))), "Done.")
    asking = asyncio.create_task(gateway.ask())
    await eventually(lambda: len(shop.ran) >= 2)
    await gateway.tool_names()
    assert len(shop.ran) == 2
    shop.release.set()
    await asking
    assert model.outcomes == ["ok"] * 5


async def test_one_flaw_does_not_cost_a_tool(serve, shop):
    names = {"type": "object", "patternProperties": {r"^[\w-.]+$": {}}, "additionalProperties": False}
    schema = shape(name={"type": "string", "pattern": r"^[\w-.]+$"}, code={"pattern": "^a$"}, names=names)
    shop.tools = [listed("open", schema, output_schema={"type": "nonsense"})]
    gateway = await serve()
    calls = [{"name": "a-b.c", "names": {"a": 1}}, {"name": 7}, {"code": "b"}]
    assert [(await gateway.tool("open", **arguments)).status for arguments in calls] == [200, 422, 422]
    assert len((await gateway.admin("GET", "/admin/servers")).json["data"][0]["problems"]) == 3


async def test_direct_calls_answer_with_the_documented_statuses(serve, shop):
    gateway = await serve(tool_servers={"shop": http(shop, timeout=0.2)})
    names = ("ping", "nope", "refund", "erase", "vanish", "hold")
    assert [(await gateway.tool(name)).status for name in names] == [200, 404, 422, 403, 502, 504]
