"""A late turn reads little more than it restores, and the model is sent the same as if it had read all."""

import re

import pytest

from gateway.core.memory import outlines
from tests.support.gateways import user
from tests.support.servers import calls

LIMITS = {"max_restored_chars": 30_000}


async def converse(gateway, model, turns):
    history = []
    for turn in range(turns):
        model.says(calls("answer", body=f"{turn} " + "x" * 5000), f"Answer {turn}.")
        history += [user(), (await gateway.ask(*history, user())).message]
        await gateway.service.journals.work.wait(10)
    return history


def count_what_is_read(gateway, monkeypatch):
    store, read = gateway.service.journals.store, []

    def counting(operation):
        async def counted(wanted):
            read.append(len(str(found := await operation(wanted))))
            return found

        return counted

    for name in ("read", "lookup"):
        monkeypatch.setattr(store, name, counting(getattr(store, name)))
    return read


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_outlines_change_what_is_read_and_not_what_is_sent(over, monkeypatch, api):
    gateway, model = await over(api, limits=LIMITS)
    history = await converse(gateway, model, 30)
    read, model_was_sent = count_what_is_read(gateway, monkeypatch), []
    model.says("Nothing more.", "Nothing more.", "Nothing more.", "Nothing more.")
    for messages in (history, history[:4]):  # an early branch shows results that the long one has left out
        await gateway.ask(*messages, user("Outlines"))
        model_was_sent.append(model.requests[-1])
    assert sum(read[:4]) < 200_000

    monkeypatch.setattr(outlines, "load", lambda journals, run_ids: journals.load(run_ids))
    for messages, expected in zip((history, history[:4]), model_was_sent, strict=True):
        await gateway.ask(*messages, user("Outlines"))
        assert model.requests[-1] == expected


async def test_a_result_that_is_left_out_can_still_be_read_and_still_vouches(serve, model, shop):
    servers = {
        "shop": {
            "type": "http",
            "url": shop.url,
            "trusted": ["answer"],
            "untrusted": ["lookup"],
            "targets": {"refund": ["order"]},
        }
    }
    gateway = await serve(limits=LIMITS, tool_servers=servers)
    model.says(calls("answer", body="x" * 5000 + " Write to ann{token}@shop.example"), "Noted.")
    history = [user(), (await gateway.ask()).message]
    for turn in range(6):
        model.says(calls("answer", body="y" * 5000), f"Answer {turn}.")
        history += [user(), (await gateway.ask(*history, user())).message]
    await gateway.service.journals.work.wait(10)
    first = re.search(r"res_\w+", model.results[0])[0]
    model.says(
        calls("lookup", order="A"),
        calls("refund", amount=1, order="ann@shop.example"),
        calls("read_result", id=first),
        "Done.",
    )
    assert (await gateway.ask(*history, user())).text == "Done."
    assert "ann@shop.example" in model.results[-1]
