"""The SQLite file: its format, how it is opened, and how an older format is brought up to date.

`batches` and `marks` are WITHOUT ROWID, which makes a write one page. But a search of such a table reads
every row that it passes whole, so a value too long for a page lies in `large_batches` or `large_marks`,
under the same key, and is NULL in its own row.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

from gateway.core.errors import SetupError
from gateway.core.journal.store import newer_format

_APPLICATION_ID = int.from_bytes(b"TGwy")

LARGE_BATCH_BYTES = 900  # with its key, a row must stay within a quarter of a page
LARGE_MARK_CHARS = 200

# The statements at index N lead from format N to N + 1. Released steps never change.
MIGRATIONS = [
    [
        "CREATE TABLE batches (run TEXT, version INTEGER, body BLOB, "
        "PRIMARY KEY (run, version)) WITHOUT ROWID",
        "CREATE TABLE marks (key TEXT, field TEXT, expires REAL, value TEXT, "
        "PRIMARY KEY (key, field)) WITHOUT ROWID",
    ],
    [
        "CREATE TABLE large_batches (run TEXT, version INTEGER, body BLOB, UNIQUE (run, version))",
        "CREATE TABLE large_marks (key TEXT, field TEXT, value TEXT, UNIQUE (key, field))",
        "INSERT INTO large_batches SELECT * FROM batches WHERE length(body) > 900",
        "UPDATE batches SET body = NULL WHERE length(body) > 900",
        "INSERT INTO large_marks SELECT key, field, value FROM marks WHERE length(value) > 200",
        "UPDATE marks SET value = NULL WHERE length(value) > 200",
        "CREATE TRIGGER batch_removed AFTER DELETE ON batches WHEN old.body IS NULL BEGIN "
        "DELETE FROM large_batches WHERE run = old.run AND version = old.version; END",
        "CREATE TRIGGER mark_removed AFTER DELETE ON marks BEGIN "
        "DELETE FROM large_marks WHERE key = old.key AND field = old.field; END",
    ],
    [
        "CREATE TABLE pieces (key TEXT PRIMARY KEY, expires REAL, content BLOB)",
        "CREATE INDEX pieces_by_expiry ON pieces (expires)",
    ],
]


def connect(path: Path, *, lock_wait: float) -> sqlite3.Connection:
    """A file that is not ours, or is newer than we know, is a SetupError and is left as it is."""
    if not path.exists():  # SQLite gives the same mode to the files that it keeps beside this one
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    database = sqlite3.connect(path, timeout=lock_wait, isolation_level=None, check_same_thread=False)
    try:
        version = _version(database, path)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")  # survives a killed process, not a power cut
        database.execute("PRAGMA secure_delete = ON")  # what is erased must not stay in the file's free pages
        if version < len(MIGRATIONS):
            _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def connect_to_read(path: Path) -> sqlite3.Connection:
    """A view of the file as it is now, which changes nothing in it, even if its format is an older one."""
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    try:
        for step in MIGRATIONS[_version(database, path) :]:  # the tables that it lacks are empty
            for statement in step:
                if statement.startswith("CREATE TABLE"):
                    database.execute(statement.replace("CREATE", "CREATE TEMP", 1))
        database.execute("BEGIN")
        database.execute("SELECT 1 FROM marks LIMIT 1").fetchall()
    except BaseException:
        database.close()
        raise
    return database


def make_self_contained(path: Path) -> None:
    """Leave a closed file with no write-ahead log, so that it can be read from a folder that is read-only."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = DELETE")


def _version(database: sqlite3.Connection, path: Path) -> int:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise SetupError(f"The store {path} is another program's database. Set `store` to a new file.")
    if version > len(MIGRATIONS):
        raise newer_format(f"The store {path}", version, len(MIGRATIONS))
    return int(version)


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[_version(database, path) :]:  # another process may have been quicker
            for statement in step:
                database.execute(statement)
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
