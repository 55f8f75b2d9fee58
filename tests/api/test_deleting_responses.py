"""A deleted response's messages go, unless another response holds them."""

import contextlib
import re
import sqlite3

from gateway.server.runs.stored_histories import Histories


async def respond(gateway, words, **more):
    return (await gateway.client.responses.create(model="model", input=words + " and more" * 300, **more)).id


async def stored_text(gateway, tmp_path):
    await Histories(gateway.service.journals).sweep()
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as store:
        return "".join(store.iterdump())


async def test_a_message_goes_with_the_last_response_that_holds_it(serve, model, tmp_path):
    gateway = await serve(store=str(tmp_path / "state.db"))
    model.says("One.", "Two.", "Three.")
    first = await respond(gateway, "my salary")
    second = await respond(gateway, "my address", previous_response_id=first)
    await gateway.client.responses.delete(first)
    assert "my salary" in await stored_text(gateway, tmp_path)
    await gateway.client.responses.create(
        model="model", input="Go on", previous_response_id=second, store=False
    )
    assert "my salary" in str(model.messages)
    await gateway.client.responses.delete(second)
    assert not re.search("my salary|my address", await stored_text(gateway, tmp_path))


async def test_a_message_that_is_said_again_before_the_sweep_stays(serve, model, store):
    gateway = await serve(store=store)
    model.says("One.", "Two.", "Three.")
    await gateway.client.responses.delete(await respond(gateway, "my salary"))
    again = await respond(gateway, "my salary")
    await Histories(gateway.service.journals).sweep()
    await respond(gateway, "go on", previous_response_id=again)
    assert "my salary" in model.messages[0]["content"]
