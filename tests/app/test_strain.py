"""Ordinary trouble stays where it began."""

import asyncio
import os
import sys
from unittest import mock

import pytest

from gateway.core.journal import leases
from gateway.core.journal.store import Change, Mark
from gateway.telemetry.lines import LineWriter
from tests.support.forwarder import Forwarder
from tests.support.gateways import GatewayProcess, assistant, rule, rules, user
from tests.support.processes import PROGRAMS, is_alive, redis
from tests.support.servers import calls, eventually

HELD = rules(rule("ask", "refund", approver="operator"))
DEFERRED = rules(rule("ask", "refund", approver="operator", wait=False))


class Unreliable(Forwarder):
    """The way to a store, which can be cut."""

    def __init__(self, target):
        super().__init__(target)
        self._writers, self.is_cut = [], False

    async def connect(self, reader, writer):
        self._writers.append(writer)
        if self.is_cut:
            writer.transport.abort()
        await super().connect(reader, writer)

    def cut(self):
        self.is_cut = True
        for writer in self._writers:
            writer.transport.abort()


@pytest.fixture
def replicas(serve, started, tmp_path, monkeypatch):
    """`replicas(**sections)` gives two, and the first one's way to their store. Leases are short."""
    monkeypatch.setattr(leases, "LEASE", 2.0)

    async def start(**sections):
        server = await started(redis(tmp_path))
        way = await started(Unreliable(server.port))
        return *[
            await serve(store=f"redis://127.0.0.1:{port}", **sections) for port in (way.port, server.port)
        ], way

    return start


async def test_a_write_that_the_store_refuses_for_its_size_fails_alone(serve, started, tmp_path, caplog):
    server = await started(redis(tmp_path, "--proto-max-bulk-len", "1mb"))
    gateway = await serve(store=f"redis://127.0.0.1:{server.port}")
    await gateway.service.journals.write_when_possible(Change(marks=[Mark("large", "", "x" * 2_000_000, 60)]))
    for _ in range(4):
        assert await gateway.is_ready()
        assert (await gateway.tool("ping")).status == 200
    assert "refused one write again and again" in caplog.text


def test_a_log_that_nobody_reads_drops_lines_and_counts_them():
    reading, writing = os.pipe()
    dropped = []
    with open(reading, "rb") as pipe, open(writing, "w") as stream:  # noqa: PTH123
        lines = LineWriter(stream)
        lines.on_drop = lambda: dropped.append(1)
        for _ in range(10_000):
            lines.write("x" * 999)
        assert 0 < len(dropped) < 10_000
        assert {pipe.readline() for _ in range(10_000 - len(dropped))} == {b"x" * 999 + b"\n"}


async def test_an_answer_given_in_an_outage_keeps_its_approval(replicas, model, shop):
    first, second, way = await replicas(permissions=DEFERRED)
    model.says(calls("refund", amount=5))
    model.improvise = lambda _: way.cut() or "It awaits approval."
    history = [user(), (await first.ask(user="ann")).message, user()]
    await second.ask(*history, user="ann")
    (waiting,) = await second.waiting()
    await second.decide(waiting)
    await eventually(lambda: shop.ran)


async def test_a_result_that_arrived_in_an_outage_counts_even_after_it_was_given_up(replicas, model, shop):
    first, second, way = await replicas()
    model.says(calls("hold"), "It may have run.")
    asking = asyncio.create_task(first.ask(user="ann"))
    await eventually(lambda: shop.ran)
    way.cut()
    asking.cancel()
    shop.release.set()
    await second.ask(user="ann")
    await second.records(("hold", "done", "outcome_unknown"))
    way.is_cut = False
    await second.records(("hold", "done", "ok"))


async def test_a_clock_that_jumps_ahead_loses_no_result(serve, model, shop, tmp_path, skip_ahead):
    first, second = [await serve(store=str(tmp_path / "state.db")) for _ in range(2)]
    model.says(calls("hold"), "Done.")
    asking = asyncio.create_task(first.ask())
    await eventually(lambda: shop.ran)
    await first.hang_up(asking)
    await first.service.journals.work.wait(0.1)
    skip_ahead(120)
    retry = asyncio.create_task(second.ask())
    await eventually(lambda: second.service.journals.connected)
    shop.release.set()
    await retry
    assert model.outcomes == ["ok"]


async def test_after_a_kill_with_the_clock_set_back_a_retry_does_not_hang(
    serve, model, shop, tmp_path, skip_ahead
):
    doomed = await serve(GatewayProcess, store=str(tmp_path / "state.db"))
    model.says(calls("hold"), "It may have run.")
    asking = asyncio.create_task(doomed.chat())
    await eventually(lambda: shop.ran)
    await doomed.kill()
    await asyncio.gather(asking, return_exceptions=True)
    skip_ahead(-3600)
    await (await serve(store=str(tmp_path / "state.db"))).chat()
    assert model.outcomes == ["outcome_unknown"]


async def test_without_the_store_only_a_turn_that_may_have_hidden_rounds_is_refused(replicas, model):
    gateway, _, way = await replicas()
    way.cut()
    model.says("Hello.", "Hello again.")
    later = [user(), assistant("Hello."), user()]
    answers = [
        await gateway.chat(),
        await gateway.chat(messages=later),
        await gateway.chat({"x-gateway-tools": "none"}, messages=later),
    ]
    assert [answer.status for answer in answers] == [200, 503, 200]


async def test_a_held_request_keeps_no_child_of_a_later_configuration_alive(serve, model, shop):
    def servers(name):
        child = {"type": "mcp", "command": sys.executable, "args": [str(PROGRAMS / "own_child.py"), name]}
        return {"shop": {"type": "http", "url": shop.url}, "child": child}

    gateway = await serve(permissions=HELD, tool_servers=servers("first"))
    model.says(calls("refund", amount=5))
    held = asyncio.create_task(gateway.ask())
    await eventually(gateway.waiting)
    await gateway.reload(tool_servers=servers("second"))
    second, _ = (await gateway.tool("about")).json
    await gateway.reload(tool_servers=servers("third"))
    await eventually(lambda: not is_alive(second))
    await gateway.hang_up(held)


async def test_at_shutdown_a_held_request_gets_a_503_and_its_retry_goes_on_elsewhere(
    serve, model, shop, tmp_path
):
    first, second = [await serve(store=str(tmp_path / "state.db"), permissions=HELD) for _ in range(2)]
    model.says(calls("refund", amount=5), "Refunded.")
    held = asyncio.create_task(first.chat())
    (waiting,) = await eventually(second.waiting)
    await first.stop()
    assert (await held).status == 503
    await second.decide(waiting)
    assert "Refunded." in (await second.chat()).text
    assert shop.names == ["refund"]


async def test_runs_past_the_room_for_descriptors_get_a_503(gateway, shop):
    gateway.service.traffic.room = 1
    holding = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: shop.ran)
    refused = await gateway.tool("ping")
    assert (refused.status, refused.headers["Connection"]) == (503, "close")
    await gateway.hang_up(holding)


async def test_past_days_are_read_once_and_a_late_count_is_not_lost(serve, skip_ahead, monkeypatch):
    gateway = await serve(
        permissions=rules(rule("ask", "refund", approver="operator", wait=False, timeout=5 * 86400))
    )

    async def calls_by_ann():
        return (await gateway.admin("GET", "/admin/usage?by=user")).json["total"]["calls"]

    for day in range(20):
        await gateway.http("POST", "/v1/tools/ping", {}, {"X-Gateway-User": "ann"})
        if day == 17:
            await gateway.http("POST", "/v1/tools/refund", {"amount": 1}, {"X-Gateway-User": "ann"})
        assert await calls_by_ann() == day + 1
        skip_ahead(86400)
    await calls_by_ann()
    read = mock.Mock(wraps=gateway.service.ledger.sums._counters)
    monkeypatch.setattr(gateway.service.ledger.sums, "_counters", read)
    assert (await calls_by_ann(), read.call_count <= 2) == (20, True)
    await gateway.decide((await gateway.waiting())[0])
    await gateway.service.journals.work.wait(10)
    assert await calls_by_ann() == 21
