"""Records a sample of a store format: one of everything that must outlast an upgrade.

    python -m tests.store.recording FORMAT COMMAND

COMMAND is the `tool-gateway` that writes that format. A released format's samples are never written again.
"""

import asyncio
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from redis.asyncio import Redis

from tests.support import gateways
from tests.support.gateways import GatewayProcess, rule, rules, user
from tests.support.processes import PROGRAMS, redis
from tests.support.servers import Model, Shop, call, calls, eventually, fails, reply, shape

SAMPLES = Path(__file__).with_name("samples")
KEY = {"Idempotency-Key": "kept"}
ORDER = "6F1C2A9E-0B7D-4C3E-9A55-1D2E3F4A5B6C"
LONG = "A long note. " * 100
_A_LIFETIME = 50 * 365


def sections(shop, folder):
    edit = shape(about="string", private={"type": "boolean", "default": False})
    body = {"content": {"application/json": {"schema": edit}}}
    spec = {
        "openapi": "3.1.0",
        "paths": {"/project": {"patch": {"operationId": "edit", "requestBody": body}}},
    }
    (folder / "spec.json").write_text(json.dumps(spec))
    return {
        "tool_servers": {
            "shop": {"type": "http", "url": shop.url},
            "projects": {"type": "openapi", "spec": str(folder / "spec.json"), "url": shop.url},
            "ours": {"type": "python", "module": str(PROGRAMS / "converting_tools.py")},
        },
        "permissions": rules(
            rule("ask", "edit", approver="user"),
            rule("ask", "refund", "args.amount > 100", approver="operator"),
            once=[{"tool": "refund", "per": "args.order"}, {"tool": "repay", "per": "args.order"}],
        ),
        "limits": {"retention_days": _A_LIFETIME, "approval_timeout": _A_LIFETIME * 86400},
    }


async def converse(gateway, model):
    """Gives what a client would have kept, and the audit trail as it then read."""
    model.says(
        reply(call("refund", amount=5, order="A7"), call("lookup", order=LONG), call("nothing")), "Refunded."
    )
    await gateway.ask(user("Refund A7"), user="ada", extra_headers=KEY)
    await gateway.tool("repay", order=ORDER)
    model.says(calls("edit", about="Tea"), calls("erase", id=1), "Erased.")
    question = await gateway.ask(user("Edit it"))
    await gateway.ask(user("Erase it"), (await gateway.ask(user("Erase it"))).message, user("yes"))
    model.says(calls("ping"), fails(500))
    await gateway.chat(messages=[user("Ping it")])
    model.says(calls("refund", amount=500, order="B8"))
    asking = asyncio.create_task(gateway.ask(user("Refund B8")))
    await eventually(gateway.waiting)
    await gateway.hang_up(asking)
    model.says(calls("lookup", order="C9"), "On its way.")
    response = await gateway.client.responses.create(model="model", input="Where is C9?")
    await gateway.admin("PUT", "/v1/config/agents/kept", {"model_id": "model", "system_prompt": LONG})
    listed = (await gateway.admin("GET", "/admin/runs")).json["data"]
    trail = [(await gateway.admin("GET", f"/admin/runs/{run['id']}")).json for run in listed]
    return {"question": question.message, "response": response.id, "trail": trail}


async def record(folder, store):
    model, shop = await Model().start(), await Shop().start()
    config = {
        "upstreams": {"main": {"base_url": model.url + "/v1", "retries": 0}},
        "admin_key": "admin-secret",
    }
    gateway = await GatewayProcess(folder, config | sections(shop, folder) | {"store": store}).start()
    try:
        return await converse(gateway, model)
    finally:
        for server in (gateway, model, shop):
            await server.stop()


async def main(name, folder):
    kept = {"sqlite": await record(folder, str(folder / "state.db"))}
    with closing(sqlite3.connect(folder / "state.db")) as database:
        database.execute("VACUUM INTO ?", [str(SAMPLES / f"{name}.db")])
    server = await redis(folder).start()
    try:
        kept["redis"] = await record(folder, url := f"redis://127.0.0.1:{server.port}")
        async with Redis.from_url(url) as client:
            await client.save()
    finally:
        await server.stop()
    shutil.copy(folder / "dump.rdb", SAMPLES / f"{name}.rdb")
    (SAMPLES / f"{name}.json").write_text(json.dumps(kept, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    gateways.COMMAND[:] = sys.argv[2:]
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(f"format-{sys.argv[1]}", Path(scratch)))
