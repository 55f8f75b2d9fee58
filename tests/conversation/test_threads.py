"""In a thread, `called` is all that ran in it, whatever the history shows."""

import asyncio

import pytest

from tests.support.gateways import assistant, in_thread, rule, rules, user
from tests.support.servers import Shop, call, calls, fails, reply

TAINT = rules(rule("deny", "ping", "'lookup' in called"))
READ = (calls("lookup", order="7"), "Read.")


async def pings(gateway, model, /, *messages, **options):
    """How a ping ends: `ok`, `denied` or `in doubt`."""
    model.says(calls("ping"), "Pinged?")
    await gateway.ask(*messages, **options)
    return "in doubt" if "could not be evaluated" in model.results[-1] else model.outcomes[-1]


async def test_compaction_another_agent_or_another_replica_switches_no_rule_off(serve, model, store):
    agents = {"desk": {"model_id": "model"}}
    gateway, second = [await serve(permissions=TAINT, agents=agents, store=store) for _ in range(2)]
    model.says(*READ)
    await gateway.ask(**in_thread())
    assert await pings(second, model, user("A summary"), model="desk", **in_thread()) == "denied"


@pytest.mark.parametrize("another", [in_thread("another"), in_thread() | {"user": "bob"}, {}])
async def test_a_thread_belongs_to_one_key_and_user(serve, model, another):
    gateway = await serve(permissions=TAINT)
    model.says(*READ)
    await gateway.ask(**in_thread())
    assert await pings(gateway, model, user("Other"), **another) == "ok"


async def test_an_unknown_answer_is_no_doubt_unless_the_thread_began_with_one(serve, model):
    gateway, history = await serve(permissions=TAINT), [user(), assistant("A summary."), user()]
    assert await pings(gateway, model, **in_thread()) == "ok"
    assert await pings(gateway, model, *history, **in_thread()) == "ok"
    assert await pings(gateway, model, *history, **in_thread("late")) == "in doubt"
    assert await pings(gateway, model, user("Anew"), **in_thread("late")) == "in doubt"


async def test_a_fork_takes_over_what_ran_before_it(serve, model):
    gateway = await serve(permissions=TAINT)
    model.says(*READ, "Forked.")
    answer = await gateway.ask(**in_thread())
    await gateway.ask(user(), answer.message, user(), **in_thread("fork"))
    assert await pings(gateway, model, user("A summary"), **in_thread("fork")) == "denied"


async def test_a_thread_that_has_expired_is_not_taken_for_a_new_one(serve, model):
    gateway = await serve(permissions=TAINT, limits={"retention_days": 0.2 / 86400})
    model.says(*READ)
    await gateway.ask(**in_thread())
    await asyncio.sleep(0.3)
    await gateway.reload(limits={})
    assert await pings(gateway, model, user("A summary"), **in_thread()) == "in doubt"


async def test_a_direct_call_takes_a_thread_too(serve):
    gateway, headers = await serve(permissions=TAINT), in_thread()["extra_headers"]
    assert (await gateway.http("POST", "/v1/tools/lookup", {"order": "7"}, headers)).status == 200
    statuses = [(await gateway.http("POST", "/v1/tools/ping", {}, given)).status for given in (headers, {})]
    assert statuses == [403, 200]
    listed = (await gateway.admin("GET", "/admin/runs?thread=one")).json["data"]
    assert [run["status"] for run in listed] == [403, 200]


async def test_only_what_really_ran_earlier_lets_a_call_through(serve, started, model, shop):
    orders = await started(Shop(shop.tools[:1]))
    shop.tools = shop.tools[1:]
    servers = {"shop": {"type": "http", "url": shop.url}, "orders": {"type": "http", "url": orders.url}}
    allowed = [rule("allow", "lookup"), rule("allow", "ping", "called == ['lookup']")]
    gateway = await serve(permissions=rules(*allowed, default="deny"), tool_servers=servers)
    await orders.stop()
    model.says(*READ)
    await gateway.ask(user("While it is down"), **in_thread())
    assert model.outcomes == ["unavailable"] and await pings(gateway, model, **in_thread()) == "denied"

    await orders.start()
    model.says(reply(call("lookup", order="7"), call("ping")), "At once.")
    answer = await gateway.ask(user("Both"), **in_thread())
    assert model.outcomes == ["ok", "denied"]
    assert await pings(gateway, model, user("Both"), answer.message, user(), **in_thread()) == "ok"


@pytest.mark.parametrize("fork", [in_thread("fork"), {}])
async def test_a_fork_after_compaction_switches_no_rule_off(serve, model, fork):
    gateway = await serve(permissions=TAINT)
    model.says(*READ, "Go on.", "Fine.")
    await gateway.ask(**in_thread())
    history = [user("A summary")]
    for _ in range(2):
        history += [(await gateway.ask(*history, **in_thread())).message, user()]
    assert await pings(gateway, model, *history, **fork) == "in doubt"


async def test_a_window_that_looks_like_another_threads_history_gets_its_own_results(gateway, model):
    model.says(
        calls("lookup", order="theirs"), "Found.", "Hi.", calls("lookup", order="ours"), "Found.", "Fine."
    )
    await gateway.ask(user("Look"), **in_thread("another"))
    await gateway.ask(**in_thread())
    await gateway.ask(user(), assistant("Hi."), user("Look"), **in_thread())
    await gateway.ask(user("Look"), assistant("Found."), user(), **in_thread())
    assert model.results == ['{"lookup":{"order":"ours"}}']


@pytest.mark.parametrize(("who", "is_resumed"), [({}, False), ({"user": "ann"}, True)])
async def test_with_no_user_a_run_is_not_resumed_from_another_thread(gateway, model, who, is_resumed):
    model.says(calls("lookup", order="7"), fails(500), "Hm.")
    statuses = [(await gateway.chat({"x-gateway-thread": name}, **who)).status for name in ("one", "another")]
    assert (statuses, bool(model.results)) == ([500, 200], is_resumed)
