"""A long result is kept whole. The model gets a preview, and reads the rest by its id."""

import asyncio
import json
import re

import pytest

from tests.support.gateways import user
from tests.support.servers import calls, eventually

LOG = "".join(f"línea {n:06}\n" for n in range(30_000))


def id_in(text):
    return re.search(r"res_\w+", text)[0]


async def test_a_result_that_fits_is_shown_whole_and_no_reader_is_offered(desk, shown, model):
    assert await shown(await desk(), "log", lines=3000) == LOG[:39_000]
    assert "read_result" not in model.offered()


async def test_pages_join_up_across_the_pieces_of_every_store(desk, shown, store, model):
    gateway, history, read = await desk(store=store, limits={"max_result_chars": 100_000}), [], ""
    preview = await shown(gateway, "log", history=history, lines=30_000)
    assert len(preview) <= 4000
    assert re.search("390,000 characters.*000000.*029999", preview, re.DOTALL)
    while len(read) < len(LOG):
        page = await shown(gateway, "read_result", history=history, id=id_in(preview), offset=len(read))
        assert len(page) <= 100_000
        read += page.rpartition("\n")[0]
    assert read == LOG
    beyond = await shown(gateway, "read_result", history=history, id=id_in(preview), offset=len(LOG) + 1)
    assert "past the end" in beyond


async def test_a_search_gives_offsets_in_characters_and_counts_the_rest(desk, shown):
    gateway, history = await desk(limits={"max_result_chars": 1000}), []
    kept = id_in(await shown(gateway, "log", history=history, lines=30_000))
    found = await shown(gateway, "read_result", history=history, id=kept, search=r"^línea 029")
    assert len(found) <= 1000
    assert found.startswith(f"1000 matches.\n[offset {LOG.index('línea 029')}] línea 029000\n")
    assert "more did not fit" in found


async def test_json_shows_its_shape_and_is_redacted_to_its_end(desk, shown):
    gateway, history = await desk(redact=[{"pattern": r"card=\d+"}]), []
    preview = await shown(gateway, "orders", history=history, count=20_000)
    assert '{"title": "Sales", "rows": [{"id": 0, "note": "[redacted]"}' in preview
    assert "<20,000 items in all>" in preview
    assert (
        await shown(gateway, "read_result", history=history, id=id_in(preview), search="card") == "0 matches."
    )


async def test_only_its_own_user_can_read_a_result(desk, shown):
    gateway = await desk(code={})
    kept = id_in(await shown(gateway, "log", lines=5000))
    assert "There is no result" in await shown(gateway, "read_result", who="bob", id=kept)
    assert (await shown(gateway, "read_result", id=kept)).startswith("línea 000000")


async def test_old_long_results_make_way_before_short_ones_and_can_be_read(desk, shown, model):
    gateway = await desk(limits={"max_restored_chars": 30_000})
    model.says(calls("log", lines=1), *(calls("log", lines=1000) for _ in range(4)), "Done.")
    answer = await gateway.ask(user(), user="ann")
    short, oldest, *_, newest = model.results
    assert (short, newest) == (LOG[:13], LOG[:13_000])
    page = await shown(gateway, "read_result", history=[user(), answer.message], id=id_in(oldest))
    assert page.startswith(LOG[:13_000])


async def test_past_the_bytes_that_a_run_may_keep_a_result_is_cut(desk, shown):
    cut = await shown(await desk(limits={"max_kept_bytes": 50_000}), "log", lines=5000)
    assert cut.startswith(LOG[:40_000])
    assert "may keep only 50,000 bytes" in cut


async def test_a_direct_call_gets_it_all_also_when_it_is_repeated(desk, store):
    gateway = await desk(store=store)
    for _ in range(2):
        answer = await gateway.http("POST", "/v1/tools/orders", {"count": 9000}, {"Idempotency-Key": "k"})
        assert len(json.loads(answer.text)["rows"]) == 9000


@pytest.mark.parametrize(("max_timeout", "status"), [(30, 200), (1.2, 504)])
async def test_progress_restarts_the_timeout_up_to_a_limit(desk, max_timeout, status):
    gateway = await desk(options={"timeout": 1, "max_timeout": max_timeout})
    assert (await gateway.tool("crawl", steps=40)).status == status


async def test_a_new_message_is_answered_while_a_slow_call_goes_on(gateway, model, shop, monkeypatch):
    monkeypatch.setattr("gateway.core.calls.earlier.LONGEST_WAIT", 0)
    model.says(calls("hold"), "Still going.", "It is done.")
    asking = asyncio.create_task(gateway.ask(user("Go"), user="ann"))
    await eventually(lambda: shop.ran)
    await gateway.hang_up(asking)
    answer = await gateway.ask(user("Go"), user("Are you there?"), user="ann")
    assert model.outcomes == ["pending"]
    shop.release.set()
    await gateway.records(("hold", "done", "ok"))
    await gateway.ask(user("Go"), user("Are you there?"), answer.message, user("Now?"), user="ann")
    assert model.outcomes == ["ok"]
