import asyncio

import openai
import pytest

from gateway.core.journal.leases import BEAT
from tests.support.gateways import GatewayProcess, rule, rules, user
from tests.support.servers import Sends, call, calls, eventually, fails, reply

KEY = {"Idempotency-Key": "order-7"}


async def test_a_retry_after_an_error_resumes(gateway, model, shop, stream):
    model.says(reply(call("refund", amount=5), content="Refunding."), fails(500), fails(500), "Done.")
    for _ in range(2):
        with pytest.raises(openai.APIError):
            await gateway.ask()
    answer = await gateway.ask()
    assert (answer.text, answer.usage.total_tokens) == ("Refunding.\n\nDone." if stream else "Done.", 20)
    assert shop.names == ["refund"] and model.roles == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    "other", [{"user": "another"}, {"seed": 1}, {"extra_headers": {"x-gateway-tools": "p*"}}]
)
async def test_another_request_is_no_retry(gateway, model, other):
    model.says(calls("ping"), fails(500), "Fresh.")
    with pytest.raises(openai.APIError):
        await gateway.ask()
    await gateway.ask(**other)
    assert model.roles == ["user"]


async def test_the_window_for_a_retry_closes(gateway, model, monkeypatch):
    monkeypatch.setattr("gateway.core.journal.serving.RETRY_WINDOW", 0)
    model.says(calls("ping"), fails(500), "Fresh.")
    assert [(await gateway.chat()).status for _ in range(2)] == [500, 200]
    assert model.roles == ["user"]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same process", "another process"])
async def test_a_retry_awaits_the_call_under_way(serve, model, shop, store, elsewhere):
    gateway = await serve(store=store)
    second = await serve(store=store) if elsewhere else gateway
    model.says(reply(call("hold"), call("ping")), "Done.")
    asking = asyncio.create_task(gateway.ask(parallel_tool_calls=False))
    await eventually(lambda: shop.ran)
    await gateway.hang_up(asking)
    retry = asyncio.create_task(second.ask(parallel_tool_calls=False))
    await eventually(lambda: second.service.journals.connected)
    await asyncio.sleep(BEAT * 1.5)  # longer than one of its waits
    shop.release.set()
    await retry
    assert shop.names == ["hold", "ping"] and model.outcomes == ["ok", "ok"]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same process", "another process"])
async def test_a_connected_or_delivered_run_is_never_reused(gateway, serve, model, shop, elsewhere):
    second = await serve(store=gateway.service.snapshot().settings.store) if elsewhere else gateway
    model.improvise = lambda body: "Done." if len(body["messages"]) > 1 else calls("hold")
    asking = [asyncio.create_task(gateway.ask())]
    await eventually(lambda: shop.ran)
    asking.append(asyncio.create_task(second.ask()))
    await eventually(lambda: len(shop.ran) == 2)
    shop.release.set()
    await asyncio.gather(*asking)
    await second.ask()
    assert len({headers["X-Gateway-Run-Id"] for headers in shop.headers}) == 3


async def test_an_idempotency_key_gives_one_answer_to_all_who_repeat_it(gateway, model, shop, stream):
    model.says(reply(call("hold"), content="Wait."), "Done.")
    asking = asyncio.gather(*(gateway.ask(extra_headers=KEY) for _ in range(3)))
    await eventually(lambda: shop.ran)
    shop.release.set()
    answers = [*await asking, await gateway.ask(extra_headers=KEY)]
    assert answers == [answers[0]] * 4 and len(shop.ran) == 1
    with pytest.raises(openai.UnprocessableEntityError):
        await gateway.ask(user("Something else"), extra_headers=KEY)


@pytest.mark.parametrize("keys", [(KEY, KEY), (KEY, None), (None, KEY)])
async def test_a_failed_run_resumes_with_or_without_a_key(gateway, model, shop, keys):
    model.says(calls("ping"), fails(500), "Done.")
    first, second = [await gateway.chat(key) for key in keys]
    assert (first.status, second.status, shop.names) == (500, 200, ["ping"])
    assert first.headers["x-gateway-run-id"] == second.headers["x-gateway-run-id"]
    assert (await gateway.chat(KEY)).json == second.json


async def test_a_direct_call_honours_its_idempotency_key(gateway, shop):
    answers = [(await gateway.http("POST", "/v1/tools/ping", {}, KEY)).text for _ in range(2)]
    assert answers == ['{"ping":{}}'] * 2 and shop.names == ["ping"]


async def test_once_holds_across_callers_and_spellings(serve, model, store):
    gateway = await serve(store=store, permissions={"once": [{"tool": "ping", "per": "args.order"}]})
    orders = [7, "7", 7.0, 2**70, 2**70 + 1]
    model.says(reply(*(call("ping", order=order) for order in orders), call("ping")), "Done.")
    await gateway.ask(parallel_tool_calls=False)
    assert model.outcomes == ["ok", "denied", "denied", "ok", "ok", "denied"]
    statuses = [
        one.status for one in await asyncio.gather(*(gateway.tool("ping", order=n) for n in (7, 8, 8, 8)))
    ]
    assert sorted(statuses) == [200, 403, 403, 403]


@pytest.mark.parametrize(("status", "then"), [(409, 200), (500, 403)])
async def test_once_is_released_only_when_the_call_surely_did_nothing(serve, status, then):
    gateway = await serve(permissions={"once": [{"tool": "answer", "per": "args.body"}]})
    await gateway.tool("answer", body="x", status=status)
    assert (await gateway.tool("answer", body="x")).status == then


@pytest.mark.parametrize(
    ("stage", "sent", "outcome"),
    [
        ("before the reply", 1, "ok"),
        ("awaiting approval", 1, "ok"),
        ("under way", 1, "outcome_unknown"),
        ("under way, read-only", 2, "ok"),
        ("finished", 1, "ok"),
    ],
)
async def test_a_process_killed_at_any_stage_is_resumed(serve, model, shop, stage, sent, outcome):
    server = {"type": "http", "url": shop.url, "read_only": ["hold"] if "read-only" in stage else []}
    asks = [rule("ask", "hold", approver="operator")] if stage == "awaiting approval" else []
    gateway = await serve(GatewayProcess, tool_servers={"shop": server}, permissions=rules(*asks))
    script = [calls("hold"), "Done."]
    if stage in ("before the reply", "finished"):
        script.insert(stage == "finished", Sends([asyncio.Event()]))
        shop.release.set()
    model.says(*script)
    asking = asyncio.create_task(gateway.ask())
    reached = {
        "before the reply": lambda: model.requests,
        "awaiting approval": gateway.waiting,
        "finished": lambda: len(model.requests) == 2,
    }
    await eventually(reached.get(stage, lambda: shop.ran))
    await gateway.kill()
    await asyncio.gather(asking, return_exceptions=True)
    shop.release.set()

    await gateway.start()
    for approval in await gateway.waiting():
        await gateway.decide(approval)
    assert (await gateway.ask()).text == "Done."
    assert (len(shop.ran), model.outcomes) == (sent, [outcome])
    assert len({headers["Idempotency-Key"] for headers in shop.headers}) == 1


@pytest.mark.parametrize("entry", [b'"started"', b'"resumed"'])
async def test_a_hang_up_in_the_middle_of_a_commit_leaves_the_run_to_its_retry(
    gateway, serve, model, shop, entry
):
    second, store = (
        await serve(store=gateway.service.snapshot().settings.store),
        gateway.service.journals.store,
    )
    commit, made, go_on = store.commit, asyncio.Event(), asyncio.Event()

    async def slow_commit(change):
        await commit(change)
        if entry in change.batch:
            made.set()
            await go_on.wait()

    store.commit = slow_commit
    model.says(calls("ping"))
    if entry == b'"resumed"':
        model.says(fails(500))
        await gateway.chat()
    asking = asyncio.create_task(gateway.chat())
    await made.wait()
    await gateway.hang_up(asking)
    go_on.set()
    await eventually(lambda: not gateway.service.journals.work.is_busy)
    assert shop.names == ([] if entry == b'"started"' else ["ping"])
    model.says("Done.")
    await second.chat()
    assert (shop.names, model.outcomes) == (["ping"], ["ok"])


async def test_a_hang_up_while_a_call_waits_for_room_leaves_the_run_to_its_retry(serve, model, shop):
    gateway = await serve(tool_servers={"shop": {"type": "http", "url": shop.url, "max_concurrent_calls": 1}})
    model.says(calls("refund", amount=5), fails(500), calls("ping"), "Done.")
    await gateway.chat()
    holding = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: "hold" in shop.names)
    asking = asyncio.create_task(gateway.chat())
    await eventually(
        lambda: (
            gateway.metric("gateway_upstream_requests_total", status="200")
            if len(model.requests) == 3
            else None
        )
    )
    await gateway.hang_up(asking)
    shop.release.set()
    await holding
    await gateway.chat()
    assert shop.names == ["refund", "hold", "ping"] and model.outcomes == ["ok", "ok"]


@pytest.mark.parametrize(
    ("now", "sent", "outcome"),
    [
        (rule("deny", "hold", "true"), 1, "outcome_unknown"),
        (rule("ask", "hold", approver="operator"), 2, "ok"),
    ],
    ids=["deny", "ask"],
)
async def test_a_read_only_call_of_a_dead_process_meets_the_rules_again(
    serve, model, shop, now, sent, outcome
):
    servers = {"shop": {"type": "http", "url": shop.url, "read_only": ["hold"]}}
    first = await serve(tool_servers=servers)
    store = first.service.snapshot().settings.store
    second = await serve(store=store, tool_servers=servers, permissions=rules(now))
    model.says(calls("hold"), "Done.")
    asking = asyncio.create_task(first.ask())
    await eventually(lambda: shop.ran)
    await first.hang_up(asking)
    await first.service.journals.close()
    shop.release.set()
    retry = asyncio.create_task(second.ask())
    if now["action"] == "ask":
        assert (await second.decide(*await eventually(second.waiting))).status == 200
    await retry
    assert (len(shop.ran), model.outcomes) == (sent, [outcome])


async def test_one_wait_does_for_all_the_twins_that_another_process_serves(
    serve, model, shop, store, monkeypatch
):
    first, second = await serve(store=store), await serve(store=store)
    model.says(*[calls("hold") for _ in range(6)], "Mine.", *["Done."] * 6)
    twins = [asyncio.create_task(first.chat()) for _ in range(6)]
    await eventually(lambda: len(shop.ran) == 6)
    beats_seen, real = set(), second.service.journals.lease.pulses

    async def pulses(*arguments):
        found = await real(*arguments)
        beats_seen.update(found.values())
        return found

    monkeypatch.setattr(second.service.journals.lease, "pulses", pulses)
    assert "Mine." in (await second.chat()).text and len(beats_seen) == 2
    shop.release.set()
    assert {answer.status for answer in await asyncio.gather(*twins)} == {200}
