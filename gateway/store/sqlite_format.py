"""The SQLite file: its format, how it is opened, and how an older format is brought up to date."""

import os
import sqlite3
from pathlib import Path

from gateway.core.errors import SetupError
from gateway.core.journal.store import newer_format

_APPLICATION_ID = int.from_bytes(b"TGwy")

# The statements at index N lead from format N to N + 1. Released steps never change.
MIGRATIONS = [
    [
        "CREATE TABLE batches (run TEXT, version INTEGER, body BLOB, "
        "PRIMARY KEY (run, version)) WITHOUT ROWID",
        "CREATE TABLE marks (key TEXT, field TEXT, expires REAL, value TEXT, "
        "PRIMARY KEY (key, field)) WITHOUT ROWID",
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
        if version < len(MIGRATIONS):
            _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def _version(database: sqlite3.Connection, path: Path) -> int:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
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
