"""Quotas, prices and the report of use."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from gateway.config.settings import Upstream
from gateway.core.model import Surcharges
from gateway.core.usage import quotas
from gateway.upstream.prices import Prices, Tokens
from gateway.upstream.tokens import reported
from tests.support.gateways import user
from tests.support.people import as_user, key
from tests.support.processes import redis
from tests.support.servers import Sends, call, calls, chunk, eventually, fails, reply

PRICES = {"model": {"input": 1000, "cached": 100, "output": 2000}}
ROUND = (5 * 1000 + 2 * 100 + 3 * 2000) / 1e6  # dollars


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """No period ends during a test, unless it moves this on."""
    clock = SimpleNamespace(now=1_798_200_030.0, time=lambda: clock.now)
    monkeypatch.setattr(quotas, "time", clock)
    return clock


@pytest.fixture
def limited(serve, model):
    model.improvise = lambda _: "Hi."

    def start(*limits, **sections):
        listed = [{"per": "user", "every": "day"} | limit for limit in limits]
        upstream = {"base_url": model.url + "/v1", "prices": PRICES, "retries": 0}
        return serve(keys=[key(quotas=listed)], upstreams={"main": upstream}, **sections)

    return start


async def test_requests_are_exact_across_replicas_and_for_each_user(limited, store, clock):
    pair = [await limited({"requests": 5, "every": "minute"}, store=store) for _ in range(2)]
    answers = await asyncio.gather(*(pair[n % 2].chat(as_user(), messages=[user(str(n))]) for n in range(12)))
    assert sorted(answer.status for answer in answers) == [200] * 5 + [429] * 7
    refusal = max(answers, key=lambda answer: answer.status)
    assert (refusal.json["error"]["code"], refusal.headers["Retry-After"]) == ("quota_exceeded", "30")
    assert "5 requests each minute" in refusal.text
    assert (await pair[0].chat(as_user("bob"))).status == 200
    clock.now += 30
    assert (await pair[1].chat(as_user())).status == 200


async def test_the_body_names_nobody(limited):
    answer = await (await limited({"requests": 5})).chat(as_user(""), user="ann")
    assert (answer.status, answer.json["error"]["code"]) == (400, "user_required")


@pytest.mark.parametrize("limit", [{"tokens": 15}, {"usd": ROUND * 1.5}])
async def test_a_run_may_finish_and_then_every_route_refuses(limited, model, limit, stream):
    gateway = await limited(limit)
    model.says(calls("ping"), calls("lookup", order="1"), "Done.")
    assert (await gateway.chat(as_user(), stream=stream)).status == 200 and len(model.requests) == 3
    body = {"model": "model", "input": "Hi", "messages": [user("More")]}
    for route in ("chat/completions", "responses", "embeddings", "completions"):
        assert (await gateway.http("POST", f"/v1/{route}", body, as_user())).status == 429
    assert await gateway.metric("gateway_quota_refusals_total", key="app") == 4


async def test_a_relayed_request_is_charged(limited, model):
    gateway = await limited({"tokens": 50})
    model.says(Sends([b'{"usage": {"prompt_tokens": 60}}'], headers={"Content-Type": "application/json"}))
    body = {"model": "model", "input": "Hi"}
    statuses = [(await gateway.http("POST", "/v1/embeddings", body, as_user())).status for _ in range(2)]
    assert statuses == [200, 429]


async def test_a_hang_up_is_charged_by_estimate(limited, model):
    gateway = await limited({"tokens": 100})
    model.says(Sends([chunk({"content": "word " * 200}), asyncio.Event()]))
    asking = asyncio.create_task(gateway.chat(as_user(), stream=True))
    await eventually(lambda: model.requests)
    await gateway.hang_up(asking)

    async def is_refused():
        return (await gateway.http("POST", "/v1/embeddings", {"model": "model"}, as_user())).status == 429

    await eventually(is_refused)
    assert len(model.relayed) < 5


async def test_calls_are_exact_within_a_round_and_direct_ones_count(limited, model, shop, store):
    gateway = await limited({"calls": 3, "tool": "refund"}, store=store)
    assert (await gateway.http("POST", "/v1/tools/refund", {"amount": 9}, as_user())).status == 200
    model.says(reply(*(call("refund", amount=n) for n in range(4)), call("ping")), "Done.")
    await gateway.chat(as_user())
    assert sorted(model.outcomes) == ["denied"] * 2 + ["ok"] * 3 and shop.names.count("refund") == 3


async def test_an_unknown_price_is_not_zero(limited):
    answer = await (await limited({"usd": 5})).chat(as_user(), model="other")
    assert (answer.status, answer.json["error"]["code"]) == (403, "price_unknown")


@pytest.mark.parametrize(
    ("limit", "status", "rounds"), [({"usd": 5}, 503, 0), ({"calls": 5}, 503, 1), ({"requests": 5}, 200, 2)]
)
async def test_while_the_store_is_down(limited, started, model, shop, tmp_path, limit, status, rounds):
    store = await started(redis(tmp_path))
    gateway = await limited(limit, store=f"redis://127.0.0.1:{store.port}")
    await store.stop()
    model.says(calls("lookup", order="1"), "Done.")
    assert (await gateway.chat(as_user())).status == status
    assert (len(model.requests), bool(shop.ran)) == (rounds, status == 200)


async def test_use_is_reported_by_each_dimension(limited, model, store):
    gateway = await limited(store=store)
    model.says(reply(call("ping"), call("vanish")), "Done.")
    await gateway.chat(as_user())
    await gateway.chat(as_user("bob"), model="other")

    async def rows(query):
        listed = (await gateway.admin("GET", f"/admin/usage?{query}")).json["data"]
        return [
            [row[of] for of in ("name", "requests", "tokens", "cost_usd", "calls", "failed_calls")]
            for row in listed
        ]

    cost = pytest.approx(2 * ROUND)
    assert await rows("by=user") == [["ann", 1, 20, cost, 2, 1], ["bob", 1, 10, None, 0, 0]]
    assert await rows("by=key") == [["app", 2, 30, cost, 2, 1]]
    assert await rows("by=tool") == [["ping", 0, 0, None, 1, 0], ["vanish", 0, 0, None, 1, 1]]
    assert await rows(f"by=model&until={time.time() - 7200}") == []
    assert [run["cost_usd"] for run in (await gateway.admin("GET", "/admin/runs")).json["data"]] == [
        None,
        cost,
    ]
    assert await gateway.metric("gateway_cost_usd_total", upstream="main") == cost


@pytest.mark.parametrize(
    ("url", "model", "dollars"),
    [
        ("https://api.openai.com/v1", "gpt-4o-mini", pytest.approx(0.15 + 0.6)),
        ("https://api.openai.com/v1", "unheard-of", None),
        ("https://llm.example.com/v1", "gpt-4o-mini", None),
        ("http://127.0.0.1:1/v1", "gpt-4o-mini", None),
    ],
)
def test_a_published_price_holds_only_at_its_provider(url, model, dollars):
    price = Prices(Upstream(base_url=url)).of(model)
    assert (price and price.of(Tokens(10**6, 10**6), Surcharges())) == dollars


async def test_a_spent_quota_hides_nothing_that_ran(limited, model, shop):
    gateway, keyed = await limited({"tokens": 10}), as_user(**{"Idempotency-Key": "1"})
    model.says(calls("refund", amount=1), fails(500), "Paid.")
    assert [(await gateway.chat(keyed)).status for _ in range(3)] == [500, 200, 200]
    for _ in range(2):
        assert (await gateway.chat(as_user(**{"Idempotency-Key": "2"}))).status == 429
    assert (shop.names, len(model.requests)) == (["refund"], 3)


def test_audio_has_its_own_price():
    price = Prices(Upstream(base_url="https://api.openai.com/v1")).of("gpt-audio")
    usage = {"prompt_tokens": 100, "completion_tokens": 100}
    heard = usage | {f"{side}_tokens_details": {"audio_tokens": 100} for side in ("prompt", "completion")}
    assert price.of(reported(heard), Surcharges()) > 5 * price.of(reported(usage), Surcharges())
