"""What scripts cost: a call within one beside a direct call, and scripts that wait for approval."""

import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

import aiohttp

from benchmarks.costly_inputs import call, chat
from benchmarks.harness import Running, gateway, running

CALLS, WAITING = 1000, 100
ASK = {"tool": "send", "action": "ask", "approver": "operator"}
ADMIN = {"Authorization": "Bearer bench-admin"}


def sandboxes(target):
    tasks = Path(f"/proc/{target.pid}/task").iterdir()
    return [Running(int(pid), "", 0) for task in tasks for pid in (task / "children").read_text().split()]


async def run_script(session, code):
    body = json.loads(chat(calls=[call("run_code", 0, code=code)]).body) | {"user": str(time.time_ns())}
    async with session.post("/v1/chat/completions", json=body) as answer:
        assert answer.status == 200, await answer.text()
        return answer.headers["x-gateway-run-id"]


async def in_a_script(session):
    return await run_script(
        session, f"import asyncio\nlen(await asyncio.gather(*[tag() for _ in range({CALLS})]))"
    )


async def directly(session):
    async def some():
        for _ in range(CALLS // 10):
            async with session.post("/v1/tools/tag", json={}) as answer:
                assert await answer.text() == "ok"

    await asyncio.gather(*(some() for _ in range(10)))


async def microseconds_a_call(target, work):
    """Of the gateway and its sandboxes together."""
    before = sum(process.cpu_seconds for process in (target, *sandboxes(target)))
    await work
    return (sum(process.cpu_seconds for process in (target, *sandboxes(target))) - before) / CALLS * 1e6


async def measure(target):
    async with aiohttp.ClientSession(target.url, connector=aiohttp.TCPConnector(limit=0)) as session:
        async with session.get(f"/admin/runs/{await in_a_script(session)}", headers=ADMIN) as run:
            outcomes = [one["outcome"] for one in (await run.json())["calls"] if one["name"] == "tag"]
        print(f"{outcomes.count('ok')} of {CALLS} gathered calls finished")

        ways = (in_a_script, directly)
        costs = [[await microseconds_a_call(target, way(session)) for way in ways] for _ in range(7)]
        scripted, direct = map(statistics.median, zip(*costs, strict=True))
        print(f"a call takes {scripted:.0f} us in a script, and {direct:.0f} us directly")

        held = [asyncio.create_task(run_script(session, "await send(to=[])")) for _ in range(WAITING)]
        while True:
            async with session.get("/admin/approvals", headers=ADMIN) as listed:
                if len((await listed.json())["data"]) == WAITING:
                    break
            await asyncio.sleep(0.5)
        began = time.monotonic()
        await run_script(session, "1 + 1")
        print(
            f"{WAITING} scripts wait beside {len(sandboxes(target))} sandboxes, "
            f"and another takes {(time.monotonic() - began) * 1e3:.0f} ms"
        )
        for request in held:
            request.cancel()


def main():
    with running(sys.executable, "-m", "benchmarks.costly_inputs", "{port}", core=1) as back:
        servers = {"bench": {"type": "http", "url": back.url}, "code": {"type": "builtin", "name": "code"}}
        sections = {"tool_servers": servers, "permissions": {"rules": [ASK]}, "admin_key": "bench-admin"}
        with gateway(back.url, **sections) as target:
            asyncio.run(measure(target))


if __name__ == "__main__":
    main()
