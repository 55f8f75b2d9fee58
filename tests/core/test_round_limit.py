"""The end of a run that has used all its rounds."""

from tests.support.gateways import user
from tests.support.servers import calls


async def test_the_model_is_told_and_the_trail_and_the_metric_say_so(serve, model):
    gateway = await serve(agents={"brief": {"model_id": "model", "max_rounds": 2}})
    model.says(calls("ping"), "Soon done.", calls("ping"), calls("ping"), "So far, so good.")
    for _ in range(2):
        await gateway.ask(model="brief")
    runs = (await gateway.admin("GET", "/admin/runs")).json["data"]
    assert ["all 2 of its rounds" in text for text in model.results] == [False, True]
    assert model.roles[-1] == "tool"
    assert [run["round_limit"] for run in runs] == [True, False]
    assert await gateway.metric("gateway_round_limit_total", agent="brief") == 1


async def test_the_next_turn_begins_as_the_last_round_did(serve, model):
    gateway = await serve(limits={"max_rounds": 1})
    model.says(calls("ping"), "So far, so good.", "Hello.")
    await gateway.ask(user(), (await gateway.ask()).message, user("Go on"))
    assert model.messages[:3] == model.requests[1]["messages"]
