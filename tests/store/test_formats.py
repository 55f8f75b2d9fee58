"""Whatever a release stored goes on. `recording` made the samples."""

import json
import math
import shutil
from typing import get_args

import pytest
from msgspec import Struct
from redis.asyncio import Redis

from gateway.core.journal import codec, entries
from gateway.core.journal.entries import CallAbandoned, ModelReplied, RunOpened
from gateway.core.messages import message as typed_messages
from gateway.core.messages.message import ASSISTANT, Message, Raw, Text
from gateway.core.results.parts import StoredPart
from tests.store.recording import KEY, LONG, ORDER, SAMPLES, sections
from tests.support.gateways import user
from tests.support.processes import redis
from tests.support.servers import calls, eventually


@pytest.fixture(params=[(number, kind) for number in (1, 2, 3) for kind in ("sqlite", "redis")], ids=str)
async def upgraded(request, serve, started, shop, tmp_path):
    """Today's gateway on a sample store, and what its clients had kept."""
    name, kind = f"format-{request.param[0]}", request.param[1]
    if kind == "sqlite":
        store = str(shutil.copy(SAMPLES / f"{name}.db", tmp_path))
    else:
        shutil.copy(SAMPLES / f"{name}.rdb", tmp_path / "dump.rdb")
        store = f"redis://127.0.0.1:{(await started(redis(tmp_path, '--appendonly', 'no'))).port}"
    gateway = await serve(store=store, **sections(shop, tmp_path))
    await eventually(gateway.is_ready)
    return gateway, json.loads((SAMPLES / f"{name}.json").read_text())[kind]


def covers(now, before):
    """Fields may be added, but none may go or change."""
    if isinstance(before, dict):
        return all(name in now and covers(now[name], value) for name, value in before.items())
    if isinstance(before, list):
        return len(now) == len(before) and all(map(covers, now, before))
    return now == before


async def test_the_audit_trail_agents_and_responses_are_whole(upgraded, model):
    gateway, kept = upgraded
    listed = (await gateway.admin("GET", "/admin/runs")).json["data"]
    assert [run["id"] for run in listed] == [run["id"] for run in kept["trail"]]
    for before in kept["trail"]:
        assert covers((await gateway.admin("GET", f"/admin/runs/{before['id']}")).json, before)

    model.says("Soon.")
    assert (await gateway.admin("GET", "/v1/config/agents/kept")).json["system_prompt"] == LONG
    assert (await gateway.client.responses.retrieve(kept["response"])).output_text == "On its way."
    await gateway.client.responses.create(model="model", input="When?", previous_response_id=kept["response"])
    assert model.results == ['{"lookup":{"order":"C9"}}']


async def test_memory_claims_and_idempotency_keys_hold(upgraded, model, shop):
    gateway, _ = upgraded
    answer = await gateway.ask(user("Refund A7"), user="ada", extra_headers=KEY)
    model.says(calls("refund", amount=5, order="A7"), "No.")
    await gateway.ask(user("Refund A7"), answer.message, user("Again"), user="ada")
    assert (answer.text, model.outcomes, shop.ran) == (
        "Refunded.",
        ["ok", "ok", "unknown_tool", "denied"],
        [],
    )
    assert LONG in model.results[1] and (await gateway.tool("repay", order=ORDER)).status == 403


async def test_a_question_an_approval_and_a_failed_run_go_on(upgraded, model, shop, monkeypatch):
    gateway, kept = upgraded
    model.says("Edited.", "Refunded.", "Pinged.")
    await gateway.ask(user("Edit it"), kept["question"], user("yes"))
    assert shop.other == [("PATCH", "/project", '{"about":"Tea"}')]

    await gateway.decide(*await gateway.waiting())
    await gateway.ask(user("Refund B8"))
    monkeypatch.setattr("gateway.core.journal.serving.RETRY_WINDOW", math.inf)
    await gateway.chat(messages=[user("Ping it")])
    assert model.results == ['{"ping":{}}'] and shop.names == ["refund"]


async def test_an_old_claim_outlasts_a_rewriting_of_its_rule_and_can_be_released(upgraded, shop):
    gateway, _ = upgraded
    await gateway.reload(permissions={"once": [{"tool": "*/rep*", "per": "args.order"}]})
    assert (await gateway.tool("repay", order=ORDER.lower())).status == 403
    release = {"tool": "*/rep*", "value": ORDER.lower()}
    assert (await gateway.admin("DELETE", "/admin/once", release)).status == 200
    assert (await gateway.tool("repay", order=ORDER)).status == 200


def stored_names():
    in_modules = [kind for module in (entries, typed_messages) for kind in vars(module).values()]
    kinds = [kind for kind in in_modules if isinstance(kind, type) and issubclass(kind, Struct)]
    return {
        kind.__name__: " ".join([kind.__struct_config__.tag or "-", *sorted(kind.__struct_encode_fields__)])
        for kind in [*kinds, *get_args(StoredPart)]
        if not kind.__subclasses__()
    }


def test_the_stored_names_of_entries_never_change():
    """Each class's tag, and then its fields. A name may be added. One may go only with a new format."""
    assert stored_names() == json.loads((SAMPLES / "stored-names.json").read_text())


def test_what_only_a_newer_replica_knows_is_skipped():
    batch = b'[{"type":"foretold","omen":1},{"type":"abandoned","call":"c","mood":"calm"}]'
    assert list(codec.decode(batch)) == [CallAbandoned("c")]


def test_an_entry_loses_nothing_of_what_a_model_said():
    message = Message(ASSISTANT, [Text("half \ud83d")], Raw("chat", fields={"\udc00": 10**30}))
    entry = ModelReplied(0, message, attempt=2, time=1.5)
    opening = RunOpened("process", "chat", user="\ud83d")
    assert list(codec.decode(codec.encode([entry, opening]))) == [entry, opening]


async def test_a_redis_of_format_1_is_closed_to_older_gateways(started, serve, tmp_path):
    shutil.copy(SAMPLES / "format-1.rdb", tmp_path / "dump.rdb")
    url = f"redis://127.0.0.1:{(await started(redis(tmp_path, '--appendonly', 'no'))).port}"
    await eventually((await serve(store=url)).is_ready)
    async with Redis.from_url(url) as client:
        assert await client.get("tg:format") == b"3"
