import json
import os

from gateway.telemetry.log import Log
from tests.support.servers import call, reply


async def test_a_run_shows_in_the_metrics_and_in_one_log_line(gateway, model):
    model.says(reply(call("ping"), call("refund"), call("invented")), "Done.")
    await gateway.chat(model="made-up", stream=True)
    expected = [
        ("gateway_tool_calls_total", {"server": "shop", "tool": "ping", "outcome": "ok"}, 1),
        ("gateway_tool_calls_total", {"tool": "refund", "outcome": "invalid_arguments"}, 1),
        ("gateway_tool_calls_total", {"tool": "other", "outcome": "unknown_tool"}, 1),
        ("gateway_tool_duration_seconds_count", {}, 1),
        ("gateway_requests_total", {"api": "chat", "status": "200"}, 1),
        ("gateway_upstream_requests_total", {"upstream": "main", "status": "200"}, 2),
        ("gateway_tokens_total", {"kind": "prompt"}, 14),
        ("gateway_tokens_total", {"kind": "cached"}, 4),
        ("gateway_rounds_sum", {}, 2),
        ("gateway_first_token_seconds_count", {}, 1),
        ("gateway_tool_server_up", {"server": "shop"}, 1),
        ("gateway_runs_in_flight", {}, 0),
    ]
    assert [(name, labels, await gateway.metric(name, **labels)) for name, labels, _ in expected] == expected
    exposed = (await gateway.http("GET", "/metrics")).text
    assert "invented" not in exposed and "made-up" not in exposed
    line = json.loads(gateway.log)
    assert (line["status"], line["rounds"], line["tokens"], len(line["calls"])) == (200, 2, 20, 3)


async def test_probes_are_not_requests(gateway):
    assert [(await gateway.http("GET", path)).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert await gateway.metric("gateway_requests_total") == 0


def test_on_a_terminal_outside_text_cannot_forge_a_line():
    screen, terminal = os.openpty()
    with open(terminal, "w") as stream, open(screen) as shown:  # noqa: PTH123
        Log(stream).run({"model": "a\nb\x1b[2J", "status": 200})
        assert shown.readline()[9:] == "run model=a\\nb\\x1b[2J status=200\n"
