"""`backup` and `restore`."""

import asyncio
import json
import re

import pytest

from gateway.app.wiring import make_store
from gateway.core.errors import SetupError
from gateway.core.journal import marks
from gateway.core.journal.store import Change, Mark
from tests.support.gateways import cli, rule, rules, user
from tests.support.servers import Sends, call, calls, eventually, reply

RULES = rules(
    rule("ask", "ping", approver="operator", wait=False), once=[{"tool": "refund", "per": "args.amount"}]
)


async def back_up(gateway, file):
    code, output = await cli("backup", str(file), cwd=gateway.path.parent)
    assert code == 0, output


async def restore(file, store, folder):
    (folder / "gateway.yaml").write_text(json.dumps({"store": store, "admin_key": "admin-secret"}))
    return await cli("restore", str(file), cwd=folder)


@pytest.mark.parametrize(
    ("source", "target"), [("sqlite", "postgres"), ("postgres", "redis"), ("redis", "sqlite")]
)
async def test_a_copy_has_memory_claims_keys_and_long_results(
    serve, model, new_store, tmp_path, source, target
):
    sections = {"permissions": RULES, "require_keys": True}
    gateway = await serve(store=await new_store(source), **sections)
    secret = (await gateway.admin("POST", "/admin/keys", {"name": "app"})).json["key"]
    client = gateway.client.with_options(api_key=secret)
    model.says(reply(call("refund", amount=7), call("answer", body="x" * 300_000 + "the end")), "Done.")
    history = [user(), (await gateway.ask(client=client)).message, user()]
    if source == "redis":
        assert "Stop the gateways" in (await cli("backup", "early.db", cwd=gateway.path.parent))[1]
        await gateway.stop()
    await back_up(gateway, tmp_path / "copy.db")

    code, output = await restore(tmp_path / "copy.db", store := await new_store(target), tmp_path)
    assert code == 0
    assert all(loss in output for loss in ("claims", "revoked", "erased"))
    restored = await serve(store=store, **sections)
    kept = re.search(r"res_\w+", model.results[1])[0]
    model.says(reply(call("refund", amount=7), call("read_result", id=kept, offset=300_000)), "Done.")
    await restored.ask(*history, client=restored.client.with_options(api_key=secret))
    assert model.outcomes == ["ok", "ok", "denied", "ok"]
    assert "the end" in model.results[-1]


async def test_no_unfinished_call_starts_from_a_copy(serve, model, shop, new_store, tmp_path):
    gateway = await serve(permissions=RULES)
    model.says(calls("erase", id=1))
    history = [user(), (await gateway.ask()).message, user("yes")]
    await gateway.tool("ping")
    (waiting,) = await gateway.waiting()
    holding = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: shop.ran)
    await back_up(gateway, tmp_path / "copy.db")
    await gateway.hang_up(holding)

    await restore(tmp_path / "copy.db", store := await new_store("sqlite"), tmp_path)
    restored = await serve(store=store, permissions=RULES)
    assert await restored.waiting() == []
    assert (await restored.decide(waiting)).status == 409
    model.says("It may have run.")
    await restored.ask(*history)
    assert model.outcomes == ["outcome_unknown"]
    assert (await restored.tool("hold")).json["error"]["type"] == "outcome_unknown"
    assert shop.names == ["hold"]


@pytest.mark.parametrize("headers", [{}, {"x-gateway-thread": "one"}])
@pytest.mark.parametrize(
    "condition",
    [rule("allow", "refund", "'ping' in called"), rule("allow", "refund", "!('ping' in called)")],
)
async def test_a_call_that_waited_in_a_copy_permits_no_other(
    serve, model, shop, tmp_path, condition, headers
):
    permissions = rules(rule("ask", "ping", approver="operator", wait=False), condition, default="deny")
    gateway = await serve(permissions=permissions)
    model.says(calls("ping"), "It waits.", calls("refund", amount=1), "No.")
    answer = (await gateway.chat(headers, messages=[user()])).json["choices"][0]["message"]
    await back_up(gateway, tmp_path / "copy.db")

    restored = await serve(store=str(tmp_path / "copy.db"), permissions=permissions)
    await restored.chat(headers, messages=[user(), answer, user("Refund it.")])
    assert model.outcomes == ["outcome_unknown", "denied"]


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "one"}])
async def test_a_run_that_had_no_answer_yet_is_not_resumed_from_a_copy(
    gateway, serve, model, tmp_path, headers
):
    model.says(calls("ping"), Sends([asyncio.Event()]))
    asking = asyncio.create_task(gateway.chat(headers, messages=[user()]))
    await eventually(lambda: len(model.requests) == 2)
    await back_up(gateway, tmp_path / "copy.db")
    await gateway.hang_up(asking)

    await restore(tmp_path / "copy.db", store := str(tmp_path / "new.db"), tmp_path)
    retried = await (await serve(store=store)).chat(headers, messages=[user()])
    assert (retried.status, retried.json["error"]["code"]) == (409, "run_not_resumable")


async def test_a_store_in_use_is_never_restored_into_or_overwritten(serve, tmp_path):
    gateway = await serve(store=(store := str(tmp_path / "state.db")))
    await gateway.tool("ping")
    for _ in range(2):
        await back_up(gateway, tmp_path / "copy.db")
    for name in (store, "gateway.yaml"):
        assert "is not an earlier backup" in (await cli("backup", name, cwd=gateway.path.parent))[1]
    assert "is not empty" in (await restore(tmp_path / "copy.db", store, tmp_path))[1]
    assert "not a database" in (await restore(tmp_path / "gateway.yaml", "new.db", tmp_path))[1]


async def test_a_restore_that_was_cut_off_serves_nobody_and_can_be_run_again(serve, gateway, tmp_path):
    await gateway.tool("ping")
    await back_up(gateway, tmp_path / "copy.db")
    half = make_store(store := str(tmp_path / "half.db"))
    await half.commit(Change("run_half", 0, b"[]", [Mark(marks.RESTORING, "", "", 60)]))
    await half.close()
    with pytest.raises(SetupError, match="restore"):
        await serve(store=store)
    assert "was cut off" in (await restore(store, "other.db", tmp_path))[1]
    assert (await restore(tmp_path / "copy.db", store, tmp_path))[0] == 0
    await (await serve(store=store)).records(("ping", "done", "ok"))
