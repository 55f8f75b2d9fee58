import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from gateway.core.errors import SetupError
from gateway.core.journal.store import Change, Mark
from gateway.store import sqlite_format
from gateway.store.sqlite import SqliteStore
from tests.support.gateways import user
from tests.support.servers import call, calls, eventually, reply

# Written by `record_conversation` at the format that its name says. Never write it again.
FORMAT_1 = Path(__file__).with_name("format-1.db")
SECTIONS = {
    "permissions": {"once": [{"tool": "refund", "per": "args.order"}]},
    "limits": {"retention_days": 36_500},
}
KEY = {"Idempotency-Key": "kept"}


async def record_conversation(gateway, model):
    model.says(calls("refund", amount=5, order="A7"), "Refunded.")
    await gateway.ask(user("Refund A7"), user="ada", extra_headers=KEY)


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


async def test_a_file_of_format_1_opens_whole(serve, model, shop, tmp_path):
    gateway = await serve(store=str(shutil.copy(FORMAT_1, tmp_path)), **SECTIONS)
    answer = await gateway.ask(user("Refund A7"), user="ada", extra_headers=KEY)
    model.says(calls("refund", amount=5, order="A7"), "No.")
    await gateway.ask(user("Refund A7"), answer.message, user("Again"), user="ada")
    assert (answer.text, model.outcomes, shop.ran) == ("Refunded.", ["ok", "denied"], [])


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


@pytest.mark.parametrize("fault", ["locked", "full"])
async def test_while_it_cannot_be_written_only_read_only_tools_run(gateway, model, shop, monkeypatch, fault):
    monkeypatch.setattr("gateway.store.sqlite.LOCK_PATIENCE", 0.05)
    ours, other = (
        gateway.service.snapshot.process.store._connection(),
        sqlite3.connect(gateway.service.settings.store),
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
