"""A made-up sales database of 40,000 orders. To use your own, change `connect`."""

import contextlib
import sqlite3
import time
from typing import Any

from tool_servers import ToolError, tool

LONGEST_QUERY = 10  # seconds
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def connect() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    regions = ("north", "south", "east", "west")
    rows = ((n, regions[n % 4], n % 97, f"buyer{n % 500}@example.com") for n in range(40_000))
    database.execute("create table orders (id, region, euros, email)")
    database.executemany("insert into orders values (?, ?, ?, ?)", rows)
    return database


@tool(read_only=True)
def query(sql: str) -> list[dict[str, Any]]:
    """Run one SQLite SELECT. The table is orders(id, region, euros, email)."""
    deadline = time.monotonic() + LONGEST_QUERY
    with contextlib.closing(connect()) as database:
        database.row_factory = sqlite3.Row
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
        )
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            return [dict(row) for row in database.execute(sql)]
        except sqlite3.Error as error:
            raise ToolError(str(error)) from None


@tool(read_only=True)
def list_orders() -> list[dict[str, Any]]:
    """List every order, with its region and its amount in euros."""
    return query('select id as "order", region, euros from orders')
