import asyncio
import os
import signal
from pathlib import Path

import pytest

from tests.support.gateways import GatewayProcess, cli, rule, rules
from tests.support.processes import is_alive
from tests.support.servers import eventually


def workers(gateway):
    pid = gateway.process.pid
    return {int(one) for one in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()}


@pytest.fixture
async def gateway(serve):
    return await serve(GatewayProcess, flags=("--workers", "2"))


async def by_each_worker(gateway, ask):
    """A stopped worker accepts no connection, so the other one must."""
    answers = []
    for pid in workers(gateway):
        os.kill(pid, signal.SIGSTOP)
        try:
            answers.append(await ask())
        finally:
            os.kill(pid, signal.SIGCONT)
    return answers


async def test_metrics_are_summed_and_outlive_a_worker(gateway):
    def calls():
        return gateway.metric("gateway_tool_calls_total", tool="ping")

    numbers = iter(range(2))  # so that the second request is no retry of the first
    await by_each_worker(gateway, lambda: gateway.tool("ping", number=next(numbers)))
    assert await by_each_worker(gateway, calls) == [2, 2]
    os.kill(dead := min(workers(gateway)), signal.SIGKILL)
    await eventually(lambda: len(workers(gateway) - {dead}) == 2)
    assert await by_each_worker(gateway, calls) == [2, 2]
    left = workers(gateway)
    assert await gateway.stop() == 0 and not any(map(is_alive, left))


async def test_a_change_through_the_api_holds_at_once_in_every_worker(gateway):
    await by_each_worker(gateway, gateway.tool_names)
    await gateway.admin("PUT", "/v1/config/agents/new", {"model_id": "model"})
    assert all(
        "new" in one.text for one in await by_each_worker(gateway, lambda: gateway.http("GET", "/v1/models"))
    )
    gateway.write(gateway.config | {"permissions": rules(rule("deny", "ping"))})
    await gateway.admin("POST", "/admin/reload")
    assert ["ping" in names for names in await by_each_worker(gateway, gateway.tool_names)] == [False, False]


async def test_a_signal_reaches_all_and_a_replacement_has_the_last_good_file(gateway):
    await by_each_worker(gateway, gateway.tool_names)
    gateway.process.send_signal(signal.SIGHUP)
    await eventually(lambda: gateway.log.count("was reloaded") == 2)
    gateway.write(gateway.config | {"permissions": rules(rule("deny", "ping"))})
    await eventually(lambda: gateway.log.count("was reloaded") == 4)
    gateway.path.write_text("nonsense: [")
    os.kill(dead := min(workers(gateway)), signal.SIGKILL)
    await eventually(lambda: len(workers(gateway) - {dead}) == 2)
    assert ["ping" in names for names in await by_each_worker(gateway, gateway.tool_names)] == [False, False]


async def test_workers_end_with_their_parent(gateway):
    orphans = workers(gateway)
    await gateway.kill()
    await eventually(lambda: not any(map(is_alive, orphans)))


async def test_a_worker_that_cannot_start_stops_the_command(tmp_path):
    (tmp_path / "notes").write_text("not a database" * 99)
    (tmp_path / "gateway.yaml").write_text("{store: notes, listen: 0}")
    code, output = await cli("serve", "--workers", "2", cwd=tmp_path)
    assert code == 1 and "not a database" in output


async def test_probes_do_not_wait_for_another_workers_reload(serve, monkeypatch):
    gateway = await serve()
    monkeypatch.setattr(gateway.service.signals, "has_news", lambda: True)
    monkeypatch.setattr(gateway.service.signals, "catch_up", asyncio.Event().wait)
    async with asyncio.timeout(10):
        assert [(await gateway.http("GET", path)).status for path in ("/healthz", "/metrics")] == [200, 200]
