import asyncio
import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from gateway.core.errors import SetupError
from gateway.core.journal.store import Change, Mark, Piece
from gateway.store import sqlite_format
from gateway.store.sqlite import SqliteStore
from tests.support.servers import call, eventually, reply

FORMAT_1 = Path(__file__).with_name("samples") / "format-1.db"


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


async def test_an_older_format_is_migrated_in_one_transaction(tmp_path, monkeypatch):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    released = sqlite_format.MIGRATIONS
    monkeypatch.setattr(sqlite_format, "MIGRATIONS", [*released, ["DROP TABLE marks", "NOT SQL"]])
    with pytest.raises(sqlite3.Error):
        sqlite_format.connect(path, lock_wait=0)
    monkeypatch.setattr(sqlite_format, "MIGRATIONS", [*released, ["CREATE TABLE later (a)"]])
    sqlite_format.connect(path, lock_wait=0).close()
    assert sql(path, "PRAGMA user_version") == [(len(released) + 1,)] and sql(path, "SELECT * FROM marks")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 99"), "has format 99"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "another program's"),
        (lambda path: path.write_bytes(b"my notes" * 999), "not a database"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, spoil, message):
    spoil(path := Path(shutil.copy(FORMAT_1, tmp_path)))
    before = path.read_bytes()
    with pytest.raises(SetupError, match=message):
        await SqliteStore(path).open()
    assert path.read_bytes() == before


async def test_only_its_owner_can_read_it(gateway):
    folder = gateway.path.parent / ".tool-gateway"
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


async def test_expired_marks_are_removed(tmp_path):
    store = SqliteStore(tmp_path / "state.db")
    await store.commit(Change(marks=[Mark("key", str(n), "", 60 * (n % 2)) for n in range(1000)]))
    await store.prune("")
    await store.close()
    assert sql(tmp_path / "state.db", "SELECT count(*) FROM marks") == [(500,)]


async def test_large_values_lie_apart_and_go_with_their_rows(tmp_path):
    path, large = tmp_path / "state.db", "é" * 5000
    store = SqliteStore(path)
    await store.commit(Change("run", 0, large.encode(), [Mark("a", "", large, 60), Mark("b", "", large, 0)]))
    assert sql(path, "SELECT body FROM batches UNION SELECT value FROM marks") == [(None,)]
    await store.commit(Change(marks=[Mark("a", "", None)]))
    await store.prune("z")
    await store.close()
    assert sql(path, "SELECT run FROM large_batches UNION SELECT key FROM large_marks") == []


@pytest.mark.parametrize(
    "bulky",
    [
        lambda name, body: Change(pieces=[Piece(name, body, 60)]),
        lambda name, body: Change(name, 0, body),
        lambda name, body: Change(marks=[Mark(name, "", "." * len(body), 60)]),
    ],
)
async def test_a_flood_of_large_writes_leaves_no_long_log_for_others_to_wait_on(tmp_path, bulky):
    store = SqliteStore(tmp_path / "state.db")
    await store.open()
    await asyncio.gather(*(store.commit(bulky(str(number), bytes(1 << 20))) for number in range(64)))
    log_size = (tmp_path / "state.db-wal").stat().st_size
    await store.close()
    assert log_size < 32 << 20 and (tmp_path / "state.db").stat().st_size > 64 << 20


def test_the_migration_moves_large_values_out(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    longest = "SELECT max(length(body)) > 900, (SELECT max(length(value)) > 200 FROM marks) FROM batches"
    assert sql(path, longest) == [(1, 1)]
    sqlite_format.connect(path, lock_wait=0).close()
    assert sql(path, longest) == [(0, 0)]


@pytest.mark.parametrize("fault", ["locked", "full"])
async def test_while_it_cannot_be_written_only_read_only_tools_run(gateway, model, shop, monkeypatch, fault):
    monkeypatch.setattr("gateway.store.sqlite.LOCK_PATIENCE", 0.05)
    ours, other = (
        gateway.service.journals.store._file().database,
        sqlite3.connect(gateway.service.snapshot().settings.store),
    )
    if fault == "locked":
        other.execute("BEGIN IMMEDIATE")
    else:
        ours.execute("PRAGMA max_page_count = 1")
    model.says(reply(call("refund", amount=5), call("lookup", order="7" * 9999)), "Partly.")
    assert (await gateway.ask()).text == "Partly."
    assert (shop.names, model.outcomes) == (["lookup"], ["unavailable", "ok"])
    assert (await gateway.http("GET", "/readyz")).status == 503

    other.close()
    ours.execute("PRAGMA max_page_count = 99999")

    await eventually(gateway.is_ready)
    assert (await gateway.tool("refund", amount=5)).status == 200


@pytest.mark.parametrize("name", ["state.db", "state.db-wal"])
async def test_a_lost_file_is_noticed_and_nothing_runs_until_it_is_back(gateway, shop, caplog, name):
    file = gateway.path.parent / ".tool-gateway" / name
    moved = file.rename(file.with_name("moved"))
    await eventually(lambda: "deleted or replaced" in caplog.text)
    assert not await gateway.is_ready() and not file.exists()
    assert (await gateway.tool("refund", amount=5)).status != 200 and not shop.ran
    moved.rename(file)
    await eventually(gateway.is_ready)


async def test_upkeep_makes_no_new_log_in_place_of_one_that_goes_just_after_its_look(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.store.sqlite_upkeep.Upkeep._inodes", lambda self: [1, 2])
    store, log = SqliteStore(tmp_path / "state.db"), tmp_path / "state.db-wal"
    await store.open()
    log.unlink()
    await store.prune("")
    assert not log.exists()
    await store.close()


async def test_the_log_stays_short_under_steady_writes(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.store.sqlite_upkeep._CHECKPOINT_EVERY", 0.001)
    store, log, sizes = SqliteStore(tmp_path / "state.db"), tmp_path / "state.db-wal", []

    async def has_begun_anew():
        for _ in range(50):
            await store.commit(Change(marks=[Mark("key", "", str(len(sizes)), 60)]))
            sizes.append(log.stat().st_size)
        return sizes[-1] == sizes[-2]

    await eventually(has_begun_anew)
    await store.close()
