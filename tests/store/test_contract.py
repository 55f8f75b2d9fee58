"""What holds for every store."""

import asyncio

import pytest

from gateway.app.wiring import make_store
from gateway.core.journal.store import Change, ClaimHeld, Conflict, Count, LimitReached, Mark, Piece
from tests.support.postgres import PgBouncer
from tests.support.servers import eventually


@pytest.fixture(params=["sqlite", "redis", "postgres", "pgbouncer"])
async def store(request, new_store):
    if request.param != "pgbouncer":
        yield await new_store(request.param)
        return
    server = request.getfixturevalue("postgres")
    with PgBouncer(server) as bouncer:
        yield bouncer.url(server.new_database())


@pytest.fixture
async def stores(store):
    """Two processes' views of one store."""
    pair = [make_store(store) for _ in range(2)]
    for one in pair:
        await one.open()
    yield pair
    for one in pair:
        await one.close()


async def test_of_rival_writers_exactly_one_appends(stores):
    changes = [Change("run", 0, b"%d" % n, [Mark("winner", str(n), "", 60)]) for n in range(10)]
    results = await asyncio.gather(
        *(stores[n % 2].commit(one) for n, one in enumerate(changes)), return_exceptions=True
    )
    assert sum(isinstance(result, Conflict) for result in results) == 9
    await stores[0].commit(Change("run", 1, b"\xff\0"))
    winner = results.index(None)
    assert await stores[1].read({"run": 0, "none": 0}) == {"run": [b"%d" % winner, b"\xff\0"]}
    assert await stores[1].read({"run": 1}) == {"run": [b"\xff\0"]}
    assert await stores[1].lookup(["winner", "none"]) == {"winner": {str(winner): ""}}


async def test_a_claim_is_all_or_nothing_and_only_its_holder_frees_it(stores):
    first, second = stores
    await first.commit(Change(claims=[Mark("a", "one", "", 60)]))
    await first.commit(Change(claims=[Mark("a", "one", "", 60)]))
    rival = Change("run", 0, b"x", claims=[Mark("b", "two", "", 60), Mark("a", "two", "", 60)])
    await second.commit(Change(marks=[Mark("a", "two", None)]))
    with pytest.raises(ClaimHeld):
        await second.commit(rival)
    assert (await second.lookup(["b"]), await second.read({"run": 0})) == ({}, {})
    await first.commit(Change(marks=[Mark("a", "one", None)]))
    await second.commit(rival)


async def test_each_field_expires_by_itself(stores):
    await stores[0].commit(Change(marks=[Mark("key", "long", "é:1", 60), Mark("key", "short", "", 0.05)]))
    await stores[0].commit(Change(claims=[Mark("claim", "one", "", 0.05)]))

    async def has_expired():
        return await stores[1].lookup(["key", "claim"]) == {"key": {"long": "é:1"}}

    await eventually(has_expired)
    await stores[1].commit(Change(claims=[Mark("claim", "two", "", 60)]))


async def test_counters_are_shared(stores):
    counted = await asyncio.gather(*(stores[n % 2].count("rate", 60) for n in range(10)))
    assert sorted(count for count, _ in counted) == list(range(1, 11))
    assert all(0 < left <= 60.001 for _, left in counted)


async def test_a_count_stops_at_its_limit_and_takes_its_change_with_it(stores):
    counts = [Count("all", "", 2, 60), Count("few", "ann", 1, 60, limit=3)]
    changes = [Change(f"run_{n}", 0, b"x", counts=counts) for n in range(8)]
    results = await asyncio.gather(
        *(stores[n % 2].commit(one) for n, one in enumerate(changes)), return_exceptions=True
    )
    assert [result.position for result in results if isinstance(result, LimitReached)] == [1] * 5
    assert await stores[0].lookup(["all", "few"]) == {"all": {"": "6"}, "few": {"ann": "3"}}
    assert len(await stores[1].runs("z", 9)) == 3


async def test_a_mark_is_replaced_only_if_it_is_as_expected(stores):
    def replacing(old, new):
        return Change(marks=[Mark("key", "", new, 60)], expected=[Mark("key", "", old)])

    await stores[0].commit(replacing(None, large := "a" * 5000))
    for old in (None, "a"):
        with pytest.raises(Conflict):
            await stores[1].commit(replacing(old, "b"))
    await stores[1].commit(replacing(large, "c"))
    assert await stores[0].lookup(["key"]) == {"key": {"": "c"}}


async def test_runs_are_listed_newest_first_and_pruned_oldest_first(stores):
    await asyncio.gather(*(stores[0].commit(Change(f"run_{n:03}", 0, b"x")) for n in range(500)))
    await stores[0].commit(Change("run_499", 1, b"y", [Mark("kept", "", "", 60)]))
    assert await stores[1].runs("z", 2) == ["run_499", "run_498"]
    assert await stores[1].runs_after("run_497", 9) == ["run_498", "run_499"]
    await stores[1].prune("run_497")
    assert await stores[0].runs("run_499", 9) == ["run_498", "run_497"]
    assert await stores[0].read({"run_000": 0}) == {} and await stores[0].lookup(["kept"])


async def test_a_cancellation_is_never_swallowed(stores):
    await stores[0].lookup(["key"])
    for turns in range(1, 40):
        task = asyncio.create_task(stores[0].count("key", 60))
        for _ in range(turns):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running


async def test_a_value_of_any_size_comes_back_and_can_be_replaced(stores):
    for version, size in enumerate([5, 100_000, 901, 200_000, 0]):
        value = "é" * size
        await stores[0].commit(Change("run", version, value.encode(), [Mark("key", "field", value, 60)]))
        assert await stores[1].read({"run": version}) == {"run": [value.encode()]}
        for keys in (["key"], ["key", "none"]):
            assert await stores[1].lookup(keys) == {"key": {"field": value}}


async def test_a_batch_can_only_follow_the_one_before_it(stores):
    with pytest.raises(Conflict):
        await stores[0].commit(Change("run", 5, b"x"))
    assert await stores[0].read({"run": 0}) == {}


async def test_pieces_are_bytes_that_expire_and_go_with_their_commit(stores):
    first, second = stores
    await first.commit(Change(pieces=[Piece("a", b"\xff\0", 60), Piece("brief", b"x", 0.001)]))
    with pytest.raises(Conflict):
        await first.commit(Change("run", 5, b"x", pieces=[Piece("refused", b"x", 60)]))
    assert (await second.piece("a")).content == b"\xff\0"
    assert 50 < (await second.piece("a")).seconds <= 60
    await second.commit(Change(pieces=[Piece("a", None)]))

    async def are_gone():
        return [await first.piece(key) for key in ("a", "brief", "refused")] == [None] * 3

    await eventually(are_gone)


async def test_a_scan_gives_each_live_mark_under_a_prefix(stores):
    wanted = [Mark(f"a*:{n % 3}", str(n), "long" * n, 60) for n in range(500)] + [Mark("a*:", "", "", 60)]
    others = [Mark(key, "", "", 60) for key in ("a", "ab:", "a*;")]
    await stores[0].commit(Change(marks=[*wanted, *others, Mark("a*:gone", "", "", 60).removal()]))
    found = [mark async for page in stores[1].scan("a*:") for mark in page]
    assert {(one.key, one.field, one.value) for one in found} == {
        (one.key, one.field, one.value) for one in wanted
    }
    assert all(50 < mark.seconds <= 60.01 for mark in found)


async def test_one_key_is_scanned_or_picked_from_without_its_neighbours(stores):
    wanted = [Mark("day:1", f'calls "é{n}"', str(n), 60) for n in range(1200)]
    await stores[0].commit(Change(marks=[*wanted, Mark("day:10", "calls", "0", 60)]))
    scanned = {mark.field async for page in stores[1].scan("day:1", exactly=True) for mark in page}
    assert scanned == {mark.field for mark in wanted}
    picked = await stores[1].pick([("day:1", 'calls "é7"'), ("day:1", "none"), ("none", "")])
    assert [(mark.key, mark.value) for mark in picked] == [("day:1", "7")]


async def test_a_run_is_removed_whole_and_takes_no_more_batches(stores):
    for version, batch in enumerate([b"x", b"y" * 5000]):
        await stores[0].commit(Change("run_1", version, batch))
    await stores[0].commit(Change("run_2", 0, b"z", pieces=[Piece("a", b"x", 60)]))
    await stores[1].commit(Change(removed_runs=["run_1"]))
    assert await stores[0].read({"run_1": 0, "run_2": 0}) == {"run_2": [b"z"]}
    assert await stores[0].runs("z", 9) == ["run_2"]
    assert [key async for keys in stores[0].piece_keys() for key in keys] == ["a"]
    with pytest.raises(Conflict):
        await stores[0].commit(Change("run_1", 2, b"late"))


async def test_of_rivals_for_overlapping_claims_no_two_hold_one(stores):
    def claiming(n):
        return Change(claims=[Mark(f"claim:{(n + step) % 8}", str(n), "", 60) for step in (1, 0)])

    results = await asyncio.gather(
        *(stores[n % 2].commit(claiming(n)) for n in range(64)), return_exceptions=True
    )
    assert {type(result) for result in results} == {type(None), ClaimHeld}
    holders = await stores[0].lookup([f"claim:{n}" for n in range(8)])
    assert {len(fields) for fields in holders.values()} == {1}
