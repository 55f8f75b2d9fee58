"""A script is one more caller of tools. It can wait for people, and outlive its process."""

import asyncio
import json
import re

import pytest

from gateway.core.journal.store import Change, Piece
from tests.support.gateways import GatewayProcess, rule, rules, user
from tests.support.servers import Shop, calls, eventually, listed, shape

ASK_USER = rules(rule("ask", "refund", approver="user"))
GATHERED = """
import asyncio
await ping()
try:
    await asyncio.gather(*[refund(amount=n) for n in range(5)])
except RuntimeError:
    pass
await lookup(order="after")
"""


def script(code):
    return calls("run_code", code=code)


def amounts(shop):
    return sorted(arguments["amount"] for name, arguments in shop.ran if name == "refund")


async def test_many_calls_cost_the_model_one_line(desk, shown, shop):
    gateway = await desk(code={})
    code = """
import asyncio
print("sum")
sum(one["refund"]["amount"] for one in await asyncio.gather(*[refund(amount=n) for n in range(200)]))
"""
    assert await shown(gateway, "run_code", code=code) == "sum\n19900\n[Calls: refund 200 ok.]"
    (run,) = (await gateway.admin("GET", "/admin/runs")).json["data"]
    assert [call["parent"] for call in run["calls"]] == [None, *[run["calls"][0]["id"]] * 200]


async def test_it_reads_results_whole_and_saves_a_file(desk, shown):
    gateway = await desk(code={})
    kept = re.search(r"res_\w+", await shown(gateway, "orders", count=9000))[0]
    code = f"""
sizes = len((await read_result("{kept}"))["rows"]), len(await log(lines=9000))
await save_file("a b.csv", ",".join(map(str, sizes)))
"""
    link = (await shown(gateway, "run_code", code=code)).split()[0]
    assert link.endswith("/a_b.csv")
    assert (await gateway.http("GET", link.removeprefix(gateway.url))).text == "9000,117000"


@pytest.mark.parametrize(
    "mistake",
    [
        "await refund(amount='5')",
        "await refund()",
        "await refnud()",
        "refund(amount=1)",
        "import os.x(",
        "import numpy",
    ],
)
async def test_a_sure_mistake_stops_it_before_anything_runs(desk, shown, shop, model, mistake):
    said = await shown(await desk(code={}), "run_code", code=f"await ping()\n{mistake}")
    assert (model.outcomes, shop.ran) == (["invalid_arguments"], [])
    assert "line 2" in said


async def test_what_only_a_type_checker_objects_to_runs(desk, shown):
    code = (
        "import re\nrows = [{'n': 1, 's': 'a'}]\nre.search('a', 'a').group(0), sum(row['n'] for row in rows)"
    )
    assert (await shown(await desk(code={}), "run_code", code=code)).startswith('["a",1]')


async def test_no_digit_is_lost_on_the_way_in_or_out(desk, shown):
    code = "await answer(body='[1.00000000000000000001, 0.5]', type='application/json')"
    assert (await shown(await desk(code={}), "run_code", code=code)).startswith(
        "[1.00000000000000000001,0.5]"
    )


async def test_rows_that_were_printed_as_python_are_parsed(desk, shown):
    rows = [{"name": 'it\'s "A"\n', "note": None, "None": True}]
    said = await shown(await desk(code={}), "run_code", code=f"(await answer(body={str(rows)!r}))[0]")
    assert json.loads(said.partition("\n")[0]) == rows[0]


async def test_it_reaches_only_what_the_model_could(desk, shown, shop):
    gateway = await desk(code={}, keys=[{"name": "a", "key": "client-secret", "excluded_tools": ["refund"]}])
    code = """
said = []
for name in ["refund", "run_code"]:
    try:
        await _call(name, {"amount": 1})  # type: ignore
    except RuntimeError as error:
        said.append(str(error)[:12])
said
"""
    assert (await shown(gateway, "run_code", code=code)).startswith('["unknown_tool","unknown_tool"]')
    assert shop.ran == []


@pytest.mark.parametrize("code", ["open('/etc/passwd').read()", "import os\nos.environ['PATH']"])
async def test_it_has_no_files_and_no_environment(desk, shown, model, code):
    await shown(await desk(code={}), "run_code", code=code)
    assert model.outcomes == ["execution_failed"]


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("while True: pass", "execution_failed"),
        ("heap = ['x' * 10**6 + str(n) for n in range(99)]", "execution_failed"),
        ("while True: await ping()", "denied"),
        ("import time\n    time.sleep(60)", "timeout"),
    ],
)
async def test_past_a_limit_it_ends_whatever_it_catches(desk, shown, model, code, outcome):
    limits = {
        "cpu_seconds": 0.2,
        "memory_mb": 32,
        "max_calls": 3,
        "max_timeout": 60 if outcome != "timeout" else 1,
    }
    await shown(
        await desk(code=limits), "run_code", code=f"try:\n    {code}\nexcept BaseException:\n    pass"
    )
    assert model.outcomes == [outcome]


async def test_a_failure_says_where_why_and_what_not_to_repeat(desk, shown):
    said = json.loads(await shown(await desk(code={}), "run_code", code="await refund(amount=7)\n{}['key']"))
    assert re.search(
        r"line 2.*KeyError.*Don't repeat them:\nrefund \{\"amount\":7}: ok",
        said["error"]["message"],
        re.DOTALL,
    )


async def test_it_asks_a_few_at_a_time_and_goes_on_in_any_process(desk, model, shop, store, stream):
    settings = {"code": {}, "store": store, "permissions": ASK_USER, "limits": {"max_calls_per_round": 3}}
    one, other = await desk(**settings), await desk(**settings)
    model.says(script(GATHERED), "Refunded.", "Anything else?")
    history = [user(), (await one.ask(user())).message, user("yes")]
    second = await other.ask(*history)
    assert (history[1]["content"].count("amount"), second.text.count("amount")) == (3, 2)
    second = await one.ask(*history)  # the first yes comes again, and must not pass for the second
    assert len(amounts(shop)) == 3
    history += second.message, user("yes")
    history += (await one.ask(*history)).message, user("Thanks")
    assert (amounts(shop), shop.names.count("ping")) == ([0, 1, 2, 3, 4], 1)
    await other.ask(*history)
    assert model.roles == ["user", "assistant", "tool", "assistant", "user"]


async def test_a_no_ends_it_whatever_it_catches(desk, model, shop):
    gateway = await desk(code={}, permissions=ASK_USER)
    model.says(script(GATHERED), "Left alone.")
    await gateway.ask(user(), (await gateway.ask(user())).message, user("no"))
    assert (model.outcomes, shop.names) == (["denied"], ["ping"])


async def test_an_operator_is_awaited_with_no_worker_held(desk, model, shop):
    gateway = await desk(
        code={"max_concurrent_calls": 1}, permissions=rules(rule("ask", "refund", approver="operator"))
    )
    model.says(
        script("import random\nawait refund(amount=random.randrange(10**9))"), script("6 * 7"), "42.", "Paid."
    )
    asking = asyncio.create_task(gateway.ask(user("Pay")))
    (approval,) = await eventually(gateway.waiting)
    assert (await gateway.ask(user("Sum"))).text == "42."
    await gateway.decide(approval)
    await asking
    assert amounts(shop) == [approval["arguments"]["amount"]]
    assert model.outcomes == ["ok"]


async def test_under_wait_false_a_call_raises_pending_and_runs_later(desk, shown, shop):
    gateway = await desk(code={}, permissions=rules(rule("ask", "refund", approver="operator", wait=False)))
    assert "RuntimeError: pending" in await shown(gateway, "run_code", code="await refund(amount=5)")
    await gateway.decide(*await gateway.waiting())
    await eventually(lambda: amounts(shop) == [5])


async def test_after_a_kill_the_retry_repeats_no_call(desk, model, shop, tmp_path):
    gateway = await desk(GatewayProcess, code={})
    code = """
await refund(amount=1)
try:
    await hold()
except RuntimeError as error:
    print(error)
await refund(amount=2)
"""
    model.says(script(code), "Done.")
    asking = asyncio.create_task(gateway.chat())
    await eventually(lambda: "hold" in shop.names)
    await gateway.kill()
    await asyncio.gather(asking, return_exceptions=True)
    await (await gateway.start()).chat()
    assert shop.names == ["refund", "hold", "refund"]
    assert model.results[0].startswith("outcome_unknown")


async def test_a_script_that_replays_otherwise_ends(desk, model, shop):
    gateway = await desk(code={}, permissions=ASK_USER)
    model.says(script("await log(lines=500)\nawait refund(amount=len(str(await log(lines=500))))"), "Oh.")
    question = await gateway.ask(user())
    (run,) = (await gateway.admin("GET", "/admin/runs")).json["data"]
    changed = Piece(f"result:{run['calls'][2]['id']}:0", b"other", 60)
    await gateway.service.journals.store.commit(Change(pieces=[changed]))
    await gateway.ask(user(), question.message, user("yes"))
    assert "other calls than before" in model.results[0]
    assert shop.ran == []


@pytest.mark.parametrize("count", [2, 400])
async def test_tools_under_only_are_described_or_found_and_never_listed(serve, started, shown, model, count):
    beds = await started(
        Shop([listed(f"water-bed-{n}", shape("from", **{"from": "integer"})) for n in range(count)])
    )
    code = {"type": "builtin", "name": "code", "only": ["beds/*"]}
    gateway = await serve(tool_servers={"beds": {"type": "http", "url": beds.url}, "code": code})
    found = await shown(gateway, "find_tools", query="bed 1")
    assert "async def water_bed_1(*, from_: int)" in (found if count > 2 else str(model.requests[0]["tools"]))
    await shown(gateway, "run_code", code="await water_bed_1(from_=5)")
    assert beds.ran == [("water-bed-1", {"from": 5})]
    assert len({json.dumps(request["tools"]) for request in model.requests}) == 1
    assert not any(name.startswith("water") for name in model.offered())


async def test_programs_are_not_served_run_code(desk):
    gateway = await desk(code={})
    assert "run_code" not in await gateway.tool_names()
    assert (await gateway.tool("run_code", code="1")).status == 404
