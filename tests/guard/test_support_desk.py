"""`bind`, `sum` quotas, hooks and rule tests, on the example that the guide is built on."""

import asyncio
import shutil

import pytest
import yaml

from tests.support.gateways import cli, rule, rules, user
from tests.support.people import as_user, key
from tests.support.processes import ROOT
from tests.support.servers import call, calls, reply

ANN = {"Authorization": "Bearer trial-website", "X-Customer": "ann"}


@pytest.fixture
async def desk(serve, tmp_path):
    shutil.copytree(ROOT / "config", tmp_path, dirs_exist_ok=True)
    return await serve(folder=tmp_path, **yaml.safe_load((tmp_path / "support-desk.yaml").read_text()))


async def test_the_model_neither_sees_nor_chooses_a_bound_argument(desk, model):
    model.says(calls("list_orders", customer="bob"), "Here.")
    await desk.chat(ANN)
    assert 'customer"' not in str(
        [tool["function"]["parameters"] for tool in model.requests[0]["tools"]]
    ).replace("'", '"')
    assert "A-1001" in model.results[0]


async def test_a_sum_holds_within_one_reply_and_a_call_that_did_nothing_gives_its_amount_back(desk, model):
    refunds = [call("refund", order=order, euros=90) for order in ("A-1002", "A-1003", "A-1004")]
    model.says(reply(*refunds), "Done.")
    await desk.chat(ANN)
    assert sorted(model.outcomes) == ["denied", "ok", "ok"]
    for euros, status in ((-5, 403), (21, 403), (20, 200)):
        answer = await desk.http("POST", "/v1/tools/refund", {"order": "A-1001", "euros": euros}, ANN)
        assert answer.status == status


async def test_hooks_keep_card_numbers_from_the_model(desk, model):
    model.says(calls("read_ticket"), "Sorry.")
    await desk.chat(ANN, messages=[user("My card is 4242 4242 4242 4242.")])
    assert model.messages[0]["content"] == "My card is [card]."
    assert "the card [card]." in model.results[0]


async def test_rule_tests_name_the_cases_that_fail(tmp_path):
    config, cases = ROOT / "config/support-desk.yaml", ROOT / "config/support_desk/cases.yaml"
    assert await cli("test", cases, "--config", config, cwd=tmp_path) == (0, "4 of 4 cases passed.\n")
    (tmp_path / "cases.yaml").write_text(cases.read_text().replace("euros: 150", "euros: 50"))
    code, output = await cli("test", "cases.yaml", "--config", config, cwd=tmp_path)
    assert code == 1
    assert "large refunds wait: expected ask, got allow" in output


async def test_a_bind_believes_only_a_verified_user(guarded, office):
    bind = {"tool": "pay", "argument": "customer", "value": "user"}
    gateway = await guarded(permissions={"bind": [bind]})
    assert (await gateway.http("POST", "/v1/tools/pay", {}, {"X-Gateway-User": "bob"})).status == 403
    assert office.ran == []


async def test_a_sum_is_exact_across_replicas(guarded, office, store):
    quota = {"per": "key", "tool": "pay", "sum": "args.amount", "max": 1, "every": "month"}
    replicas = [await guarded(store=store, keys=[key(quotas=[quota])]) for _ in range(2)]
    await asyncio.gather(
        *(one.http("POST", "/v1/tools/pay", {"amount": 0.1}, as_user()) for one in replicas * 8)
    )
    assert len(office.ran) == 10


async def test_conditions_read_the_time(guarded):
    gateway = await guarded(
        permissions=rules(rule("allow", "ping", "now.getFullYear() > 2025"), default="deny")
    )
    assert (await gateway.tool("ping")).status == 200


@pytest.mark.parametrize(
    ("source", "ran", "outcome"),
    [
        ("def before_call(call): raise Deny('No.')", [], "denied"),
        ("async def before_call(call): 1 / 0", [], "denied"),
        ("def after_call(call, text): 1 / 0", ["ping"], "invalid_output"),
        ("def before_call(call): pass", ["ping"], "ok"),
    ],
)
async def test_a_hook_can_only_restrict_and_fails_closed(
    guarded, model, office, tmp_path, source, ran, outcome
):
    (tmp_path / "hooks.py").write_text(f"from tool_servers import Deny\n{source}")
    model.says(calls("ping"), "Done.")
    await (await guarded(hooks=[str(tmp_path / "hooks.py")])).ask()
    assert (office.names, model.outcomes) == (ran, [outcome])


async def test_an_approval_satisfies_a_hooks_ask(guarded, model, office, tmp_path):
    (tmp_path / "hooks.py").write_text(
        "from tool_servers import Ask\ndef before_call(call): raise Ask('Sure?')"
    )
    gateway = await guarded(hooks=[str(tmp_path / "hooks.py")])
    model.says(calls("ping"), "Done.")
    question = await gateway.ask(user())
    assert office.ran == []
    await gateway.ask(user(), question.message, user("yes"))
    assert office.names == ["ping"]


async def test_a_blocked_text_reaches_no_model(guarded, model, tmp_path):
    (tmp_path / "hooks.py").write_text(
        "from tool_servers import Deny\ndef before_model(text): raise Deny('No.')"
    )
    answer = await (await guarded(hooks=[str(tmp_path / "hooks.py")])).chat()
    assert (answer.status, answer.json["error"]["code"], model.requests) == (400, "blocked", [])
