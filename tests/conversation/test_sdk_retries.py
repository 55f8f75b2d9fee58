"""An SDK's retry, which says so, repeats no call of a run that is connected or was just delivered."""

import asyncio

import pytest

from tests.support.gateways import user
from tests.support.servers import Sends, calls, eventually, frames


def attempt(count, **more):
    return {"x-stainless-retry-count": str(count), **more}


@pytest.fixture
def refunds(model):
    """The model refunds unless it sees that it has."""
    model.improvise = lambda _: "Refunded." if model.results else calls("refund", amount=5)


@pytest.mark.parametrize(
    ("again", "count"),
    [(attempt(1), 1), (attempt(0), 2), ({}, 2), (attempt(1, **{"x-gateway-thread": "its own"}), 2)],
)
async def test_it_shares_a_run_that_was_just_delivered(gateway, refunds, shop, again, count):
    await gateway.chat(attempt(0))
    assert (await gateway.chat(again)).json["choices"][0]["message"]["content"] == "Refunded."
    assert len(shop.ran) == count


async def test_after_ten_seconds_it_is_a_new_run(gateway, refunds, shop, monkeypatch):
    await gateway.chat(attempt(0))
    monkeypatch.setattr("gateway.core.retries.index.SDK_RETRY_WINDOW", 0)
    await gateway.chat(attempt(1))
    assert len(shop.ran) == 2


async def test_retries_wait_for_a_run_that_has_yet_to_make_its_call(serve, model, refunds, shop, store):
    gateway, second = [await serve(store=store) for _ in range(2)]
    model.says(Sends([thinking := asyncio.Event(), *frames(calls("refund", amount=5))]))
    first = asyncio.create_task(gateway.chat(attempt(0), stream=True))
    await eventually(lambda: model.requests)
    retries = asyncio.gather(*(one.chat(attempt(1), stream=True) for one in (gateway, second, second)))
    await asyncio.sleep(0.3)
    thinking.set()
    answers = [await first, *await retries]
    assert [answer.status for answer in answers] == [200] * 4 and len(shop.ran) == 1


async def test_it_gets_the_same_question(gateway, model, shop):
    model.says(calls("erase"), "Erased.")
    first, again = [(await gateway.chat(attempt(count))).json["choices"][0]["message"] for count in range(2)]
    await gateway.chat(messages=[user(), again, user("yes")])
    assert again["content"] == first["content"] and shop.names == ["erase"]
