"""The store that replicas share, on disk: one PostgreSQL database. Each operation is one statement."""

import itertools
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from gateway.core.journal.store import (
    PAGE_BYTES,
    Change,
    ClaimHeld,
    Conflict,
    Found,
    LimitReached,
    Mark,
    Piece,
    patience_for,
)
from gateway.store.postgres_format import NOW
from gateway.store.postgres_pool import TIMEOUT, Connections, Rows

_COMMIT = """SELECT gateway_commit(%b, %s::integer, %b,
    %s::text[], %b::bytea[], %b::bytea[], %b::bytea[], %s::float8[], %s::numeric[])"""
_LOOK_UP = f"SELECT key, field, value FROM gateway_marks WHERE key = ANY(%b) AND expires > (SELECT {NOW})"
_SCAN = f"""SELECT key, field, value, expires - {NOW} FROM (
        SELECT *, sum(length(value)) OVER (ORDER BY key, field) - length(value) AS bytes_before
        FROM gateway_marks WHERE (key, field) >= (%b, %b) AND key < %b ORDER BY key, field LIMIT 500
    ) AS page WHERE bytes_before < {PAGE_BYTES} ORDER BY key, field"""
_PICK = f"""SELECT key, field, value, expires - {NOW} FROM unnest(%b::bytea[], %b::bytea[]) AS t(key, field)
    JOIN gateway_marks USING (key, field) WHERE expires > {NOW}"""
_READ = """SELECT run, body FROM unnest(%b::bytea[], %s::integer[]) AS wanted(id, since)
    JOIN gateway_batches ON run = id AND version >= since ORDER BY run, version"""
_COUNT = f"""INSERT INTO gateway_marks AS old VALUES (%b, '', {NOW} + %s, '1')
    ON CONFLICT (key, field) DO UPDATE SET
        expires = CASE WHEN old.expires > {NOW} THEN old.expires ELSE excluded.expires END,
        value = CASE WHEN old.expires > {NOW}
            THEN (encode(old.value, 'escape')::bigint + 1)::text::bytea ELSE '1' END
    RETURNING value, expires - {NOW}"""
# It passes over the rows that a writer has locked, so that it never waits for one.
_PRUNE = """DELETE FROM {0} WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM {0} WHERE {1} LIMIT {2} FOR UPDATE SKIP LOCKED)) RETURNING 1"""
_HAS_EXPIRED = f"expires <= (SELECT {NOW})"
_UNSAFE = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"

Item = tuple[str, bytes, bytes, bytes | None, float, int | None]  # as `gateway_commit` takes it


class PostgresStore:
    def __init__(self, url: str) -> None:
        self._connections = Connections(url)
        self._ask = self._connections.ask

    async def open(self) -> None:
        await self._connections.open()

    async def inspect(self) -> list[str]:
        return [
            f"The store has `{name} = off`, so after a power cut a call could run twice. Set it to `on`."
            for (name,) in await self._connections.inspect(_UNSAFE)
        ]

    async def freeze(self) -> None:
        await self._connections.freeze()

    async def close(self) -> None:
        await self._connections.close()

    async def commit(self, change: Change) -> None:
        columns = [list(column) for column in zip(*_items_of(change), strict=True)] or [[]] * 6
        journal = change.run and change.run.encode(), change.version, change.batch
        ((refusal,),) = await self._ask(_COMMIT, [*journal, *columns], TIMEOUT + patience_for(change))
        if refusal is not None:
            raise {"taken": ClaimHeld(), "conflict": Conflict()}.get(refusal) or LimitReached(int(refusal))

    async def lookup(self, keys: Sequence[str]) -> Found:
        found: dict[str, dict[str, str]] = {}
        for key, field, value in await self._ask(_LOOK_UP, [[key.encode() for key in keys]]):
            found.setdefault(key.decode(), {})[field.decode()] = value.decode()
        return found

    async def pick(self, places: Sequence[tuple[str, str]]) -> list[Mark]:
        keys, fields = [key.encode() for key, _ in places], [field.encode() for _, field in places]
        return _live_marks(await self._ask(_PICK, [keys, fields]))

    async def scan(self, prefix: str, *, exactly: bool = False) -> AsyncIterator[list[Mark]]:
        first, end = (prefix.encode(), b""), prefix.encode() + (b"\0" if exactly else b"\xff")
        while rows := await self._ask(_SCAN, [*first, end]):
            first = rows[-1][0], rows[-1][1] + b"\0"
            yield _live_marks(rows)

    async def piece(self, key: str) -> Piece | None:
        query = f"SELECT content, expires - {NOW} FROM gateway_pieces WHERE key = %b AND expires > {NOW}"
        return next((Piece(key, *row) for row in await self._ask(query, [key.encode()])), None)

    async def piece_keys(self) -> AsyncIterator[list[str]]:
        query, after = "SELECT key FROM gateway_pieces WHERE key > %b ORDER BY key LIMIT 200", ""
        while keys := await self._texts(query, after.encode()):
            yield keys
            after = keys[-1]

    async def read(self, since: Mapping[str, int]) -> Mapping[str, Sequence[bytes]]:
        rows = await self._ask(_READ, [[run.encode() for run in since], list(since.values())])
        return {
            run.decode(): [row[1] for row in group]
            for run, group in itertools.groupby(rows, lambda row: row[0])
        }

    async def runs(self, before: str, limit: int) -> list[str]:
        query = "SELECT run FROM gateway_batches WHERE run < %b AND version = 0 ORDER BY run DESC LIMIT %s"
        return await self._texts(query, before.encode(), limit)

    async def runs_after(self, after: str, limit: int) -> list[str]:
        query = "SELECT run FROM gateway_batches WHERE run > %b AND version = 0 ORDER BY run LIMIT %s"
        return await self._texts(query, after.encode(), limit)

    async def count(self, key: str, seconds: float) -> tuple[int, float]:
        ((value, left),) = await self._ask(_COUNT, [key.encode(), seconds])
        return int(value), left

    async def prune(self, before: str) -> None:
        steps = [
            (_PRUNE.format("gateway_batches", "run < %b ORDER BY run, version", 200), [before.encode()]),
            (_PRUNE.format("gateway_pieces", _HAS_EXPIRED, 8), []),
            (_PRUNE.format("gateway_marks", _HAS_EXPIRED, 200), []),
        ]
        for query, values in steps:
            while await self._ask(query, values):
                pass

    async def _texts(self, query: str, *values: object) -> list[str]:
        return [text.decode() for (text,) in await self._ask(query, values)]


def _live_marks(rows: Rows) -> list[Mark]:
    return [
        Mark(key.decode(), field.decode(), text.decode(), left) for key, field, text, left in rows if left > 0
    ]


def _items_of(change: Change) -> Iterator[Item]:
    """In the order in which they are checked, and then written."""

    def of_marks(kind: str, marks: Sequence[Mark]) -> Iterator[Item]:
        for mark in marks:
            value = None if mark.value is None else mark.value.encode()
            yield kind, mark.key.encode(), mark.field.encode(), value, float(mark.seconds), None

    yield from of_marks("mark", change.marks)
    yield from of_marks("claim", change.claims)
    for key, field, amount, seconds, limit in change.counts:
        yield "count", key.encode(), field.encode(), b"%d" % amount, float(seconds), limit
    yield from of_marks("expected", change.expected)
    for key, content, seconds in change.pieces:
        yield "piece", key.encode(), b"", content, float(seconds), None
    for run in change.removed_runs:
        yield "run", run.encode(), b"", None, 0.0, None
