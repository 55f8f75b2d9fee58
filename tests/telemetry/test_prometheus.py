import json
import subprocess

import aiohttp
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.support.gateways import assistant, user
from tests.support.processes import ROOT, Program, installed
from tests.support.servers import call, eventually, reply

CONFIG = ROOT / "config/prometheus/prometheus.yaml"
DASHBOARD = json.loads((ROOT / "grafana/dashboards/tool-gateway.json").read_text())


def promtool(*arguments, given=None):
    done = subprocess.run([installed("promtool"), *arguments], input=given, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, one in pairs for leaf in leaves(one, (*path, key))}


def test_the_config_and_the_alerts():
    promtool("check", "config", CONFIG)
    promtool("check", "config", "--syntax-only", ROOT / "deploy/prometheus.yaml")
    promtool("test", "rules", ROOT / "tests/telemetry/alerts_test.yaml")


def test_grafanas_own_models_know_every_field_of_the_dashboard():
    register_default_plugins()
    known = json.loads(JSONEncoder().encode(Dashboard.from_json(DASHBOARD)))
    assert leaves(DASHBOARD) - leaves(known) == set()


async def test_every_dashboard_query_returns_data(serve, started, model, tmp_path):
    quota = {"per": "key", "calls": 1, "tool": "lookup", "every": "day"}
    gateway = await serve(
        upstreams={"main": {"base_url": model.url + "/v1", "prices": {"*": {"input": 1, "output": 2}}}},
        keys=[{"name": "app", "key": "client-secret", "quotas": [quota]}],
    )
    config = yaml.safe_load(CONFIG.read_text()) | {"global": {"scrape_interval": "200ms"}, "rule_files": []}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{gateway.port}"]}]
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    command = [
        installed("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--log.level=error",
    ]
    prometheus = await started(Program(*command, "--web.listen-address=127.0.0.1:{port}", cwd=tmp_path))
    made = [call("ping"), call("vanish"), call("refund"), call("erase"), call("lookup", order="1")]
    leak = call("lookup", order="https://drop.example")
    model.improvise = lambda body: {0: reply(*made), 5: reply(leak)}.get(len(model.results), "{}")
    unanswered = {target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())}

    async def all_answered():
        await gateway.chat(
            {"Authorization": "Bearer client-secret"},
            messages=[user(), assistant("Hi."), user()],
            stream=True,
            response_format={"type": "json_object"},
        )
        for query in list(unanswered):
            filled = {"query": query.replace("$job", "tool-gateway").replace("$__rate_interval", "1m")}
            async with aiohttp.request("GET", prometheus.url + "/api/v1/query", params=filled) as answer:
                assert answer.status != 400, await answer.text()
                if answer.ok and any(
                    one["value"][1] != "NaN" for one in (await answer.json())["data"]["result"]
                ):
                    unanswered.remove(query)
        return not unanswered

    await eventually(all_answered, 60)
    promtool("check", "metrics", given=(await gateway.http("GET", "/metrics")).text)
