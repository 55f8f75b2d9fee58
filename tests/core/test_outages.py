"""While the store is down, the model is never told "not sent" of a call that may have run."""

import asyncio
from functools import partial

import pytest

from gateway.app.wiring import make_store
from gateway.core.journal.backlog import Backlog
from gateway.core.journal.leases import BEAT, Lease
from gateway.core.journal.store import StoreDown
from tests.support.gateways import rule, rules, user
from tests.support.servers import calls, eventually, fails


class Outage:
    """Makes one gateway's store fail: every lookup, or every commit from one that holds some bytes on."""

    def __init__(self, gateway):
        self.lookups, self.commits_from, self.commits = False, None, False
        self.first_is_made = False  # though its writer is told otherwise
        store = gateway.service.journals.store
        self._commit, self._lookup = store.commit, store.lookup
        store.commit, store.lookup = self.commit, self.lookup

    async def lookup(self, keys):
        if self.lookups:
            raise StoreDown
        return await self._lookup(keys)

    async def commit(self, change):
        if self.commits_from and self.commits_from in change.batch:
            self.commits_from, self.commits = None, True
            if self.first_is_made:
                await self._commit(change)
        if self.commits:
            raise StoreDown
        await self._commit(change)


@pytest.mark.parametrize("fault", [{"lookups": True}, {"commits": True}], ids=str)
async def test_a_retry_gets_a_503_and_later_its_result(gateway, model, shop, fault):
    model.says(calls("refund", amount=5), fails(500), calls("refund", amount=5), "Done.")
    await gateway.chat()
    await eventually(lambda: not gateway.service.journals.work.is_busy)
    vars(outage := Outage(gateway)).update(fault)
    assert (await gateway.chat()).json["error"]["code"] == "store_down"
    outage.lookups = outage.commits = False
    await gateway.is_ready()
    assert (await gateway.chat()).status == 200
    assert (shop.names, model.outcomes) == (["refund"], ["ok"])


@pytest.mark.parametrize(
    "permissions",
    [
        {},
        {"default": "ask"},
        rules(rule("deny", "ping", "'erase' in called")),
        rules(rule("allow", "ping", "'erase' in called"), default="deny"),
    ],
    ids=["allowed", "asked", "denied in doubt", "not allowed in doubt"],
)
async def test_whatever_the_rules_would_say_of_a_possible_retry_it_is_a_503(serve, model, shop, permissions):
    gateway = await serve(permissions=permissions)
    Outage(gateway).lookups = True
    model.says(calls("ping"))
    answer = await gateway.chat(messages=[user(), {"role": "assistant", "content": "Hi."}, user()])
    assert (answer.status, shop.ran) == (503, [])
    assert (await gateway.tool("ping")).status in (403, 503)


async def test_plain_chat_and_read_only_tools_go_on(gateway, model):
    Outage(gateway).lookups = True
    model.says(calls("lookup", order="7"), "Found.")
    assert (await gateway.ask()).text == "Found." and model.outcomes == ["ok"]


@pytest.mark.parametrize(("said", "entry"), [("yes", b'"started"'), ("no", b'"refused"')])
async def test_a_reply_to_a_question_is_a_503_since_its_twin_may_have_run_the_call(
    gateway, model, shop, said, entry
):
    model.says(calls("erase"))
    question = (await gateway.chat()).json["choices"][0]["message"]
    Outage(gateway).commits_from = entry
    assert (await gateway.chat(messages=[user(), question, user(said)])).status == 503
    assert shop.ran == []


async def test_an_intent_that_was_stored_after_all_is_undone_with_its_claim(serve, model, shop):
    gateway = await serve(permissions={"once": [{"tool": "lookup", "per": "args.order"}]})
    outage = Outage(gateway)
    outage.commits_from, outage.first_is_made = b'"started"', True
    assert (await gateway.tool("lookup", order="7")).json["error"]["type"] == "unavailable"
    outage.commits = False
    await gateway.is_ready()
    await gateway.records(("lookup", "done", "unavailable"))
    assert (await gateway.tool("lookup", order="7")).status == 200 and len(shop.ran) == 1


async def test_a_release_that_is_stored_late_does_not_free_the_retrys_claim(serve, model, shop, monkeypatch):
    monkeypatch.setattr("gateway.core.journal.journals.BEAT", 3600)  # so that the backlog waits for us
    gateway = await serve(permissions={"once": [{"tool": "erase", "per": "args.id"}]})
    model.says(calls("erase", id=1), "Erased.", calls("erase", id=1), "Not twice.")
    history = [user(), (await gateway.chat()).json["choices"][0]["message"], user("yes")]
    (outage := Outage(gateway)).commits_from = b'"started"'
    assert (await gateway.chat(messages=history)).status == 503
    outage.commits = False
    await gateway.chat(messages=history)
    await gateway.is_ready()
    again = [user("Again"), (await gateway.ask(user("Again"))).message, user("yes")]
    await gateway.ask(*again)
    assert (shop.names, model.outcomes) == (["erase"], ["denied"])


async def test_an_owner_that_is_cut_off_does_not_guess_how_its_approval_ended(serve, model):
    permissions = rules(rule("ask", "ping", approver="operator"))
    gateway = await serve(permissions=permissions, limits={"approval_timeout": 0.5})
    Outage(gateway).commits_from = b'"refused"'
    model.says(calls("ping"))
    assert (await gateway.chat()).status == 503


@pytest.mark.parametrize(("when", "sent"), [(None, ["lookup"]), ("'lookup' in called", [])])
async def test_a_read_that_a_threads_rule_rests_on_is_not_sent_unrecorded(serve, model, shop, when, sent):
    gateway = await serve(permissions=rules(rule("deny", "ping", when)))
    Outage(gateway).commits = True
    model.says(calls("lookup", order="7"), "Done.")
    await gateway.chat({"x-gateway-thread": "one"})
    assert shop.names == sent


async def test_an_approved_call_is_not_denied_because_its_thread_could_not_be_read(serve, model, shop):
    asks = rule("ask", "refund", approver="operator", wait=False)
    gateway = await serve(permissions=rules(asks, rule("deny", "refund", "'erase' in called")))
    model.says(calls("refund", amount=5), "Asked.")
    await gateway.chat({"x-gateway-thread": "one"})
    store, faults = gateway.service.journals.store, [StoreDown()]
    lookup = store.lookup

    async def fail_once(keys):
        if faults and keys[0].startswith("thread-calls:"):
            raise faults.pop()
        return await lookup(keys)

    store.lookup = fail_once
    await gateway.decide((await gateway.waiting())[0])
    await gateway.records(("refund", "done", "ok"))
    assert not faults


async def test_a_process_that_is_working_off_a_long_backlog_is_not_taken_for_dead(new_store):
    store = make_store(await new_store("sqlite"))
    backlog, may_go_on = Backlog(store), asyncio.Event()
    behind, other = Lease(store, backlog), Lease(store, Backlog(store))
    for _ in range(8):  # as many as are made at once
        backlog.add(partial(asyncio.sleep, BEAT))
    backlog.add(may_go_on.wait)
    renewing = asyncio.create_task(behind.renew())

    async def seems_alive():
        return (await other.pulses([behind.process]))[behind.process].beat

    assert not await seems_alive()
    await eventually(seems_alive)
    may_go_on.set()
    await renewing
    await store.close()
