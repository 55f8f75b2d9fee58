import json

import pytest

from tests.support.gateways import rule, rules
from tests.support.servers import call, calls, reply


@pytest.mark.parametrize(
    ("made", "outcome", "mention"),
    [
        (call("refund", amount="plenty"), "invalid_arguments", "amount"),
        (call("refund"), "invalid_arguments", "amount"),
        (call("refund", '{"amount": 1'), "invalid_arguments", "JSON"),
        (call("levitate"), "unknown_tool", "levitate"),
        (call(""), "unknown_tool", "No tool"),
    ],
)
async def test_a_bad_call_never_runs_and_the_model_is_told_why(
    gateway, model, shop, stream, made, outcome, mention
):
    model.says(reply(made), "Sorry.")
    assert (await gateway.ask()).text == "Sorry."
    assert (shop.ran, model.outcomes) == ([], [outcome])
    assert mention in model.results[0]


@pytest.mark.parametrize(
    ("made", "outcome"),
    [
        (call("answer", status=500, body="Locked"), "execution_failed"),
        (call("answer", status=307, body=""), "execution_failed"),
        (call("measure"), "invalid_output"),
        (call("vanish"), "outcome_unknown"),
        (call("hold"), "timeout"),
    ],
)
async def test_a_failing_tool_is_sent_once(serve, model, shop, made, outcome):
    gateway = await serve(tool_servers={"shop": {"type": "http", "url": shop.url, "timeout": 1}})
    model.says(reply(made), "Sorry.")
    await gateway.ask()
    assert (model.outcomes, len(shop.ran)) == ([outcome], 1)


@pytest.mark.parametrize(
    ("kind", "body", "result"),
    [
        ("text/plain", " as it is\n", " as it is\n"),
        (
            "application/json",
            '{ "n": 123456789012345678901234567890, "é": 1 }',
            '{"n":123456789012345678901234567890,"é":1}',
        ),
        ("text/plain", "", "(the tool returned nothing)"),
        ("text/plain", "x" * 100, "x" * 100),
    ],
)
async def test_what_the_model_reads(serve, model, kind, body, result):
    gateway = await serve(limits={"max_result_chars": 100})
    model.says(calls("answer", type=kind, body=body), "Done.")
    await gateway.ask()
    assert model.results == [result]


async def test_rules_judge_the_value_that_runs(serve, model, shop, stream):
    limit = rule("deny", "refund", "args.amount > 100 && args.currency == 'EUR'", reason="Over the limit.")
    gateway = await serve(permissions=rules(limit, rule("deny", "shop/ping")))
    model.says(reply(call("refund", amount="101"), call("refund", amount="100"), call("ping")), "Done.")
    await gateway.ask()
    assert "ping" not in model.offered()
    assert model.outcomes == ["denied", "ok", "unknown_tool"]
    assert json.loads(model.results[0])["error"]["message"] == "Over the limit."
    assert shop.ran == [("refund", {"amount": 100, "currency": "EUR"})]


async def test_calls_past_the_cap_are_denied(serve, model):
    gateway = await serve(limits={"max_calls_per_round": 2})
    model.says(reply(call("ping"), call("ping"), call("ping")), "Done.")
    await gateway.ask()
    assert model.outcomes == ["ok", "ok", "denied"]


async def test_a_tool_learns_who_calls_but_gets_no_credential(gateway, model, shop):
    model.says(calls("ping"), "Done.")
    answer = await gateway.chat({"Authorization": "Bearer client-secret"}, user="Zoë\r\nX: y")
    (headers,) = shop.headers
    assert headers["X-Gateway-User"] == "Zo%C3%AB%0D%0AX%3A%20y"
    assert headers["X-Gateway-Run-Id"] == answer.headers["x-gateway-run-id"]
    assert headers["Idempotency-Key"] and "secret" not in str(headers)


async def test_a_call_beside_another_cannot_slip_past_a_rule_on_called(serve, model, shop):
    gateway = await serve(permissions=rules(rule("deny", "ping", "'lookup' in called")))
    model.says(reply(call("ping"), call("lookup", order="7")), "Done.")
    await gateway.ask()
    assert shop.names == ["lookup"]
