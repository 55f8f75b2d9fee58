"""What a company asks of a large store, and how long a small call waits meanwhile.

Usage: python -m benchmarks.company [trips|erasure|backup|usage|pruning]...
"""

import asyncio
import contextlib
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from yarl import URL

from benchmarks.harness import backend, chat, gateway, running
from benchmarks.stalls import peak_megabytes
from gateway.core.journal import codec, marks
from gateway.core.journal.entries import RunAnswered, RunOpened
from gateway.core.journal.run_ids import new_run_id
from gateway.core.journal.store import Change, Mark, Piece
from gateway.core.usage.sums import DAY, counter_name
from gateway.store.sqlite import SqliteStore
from tests.support.forwarder import Forwarder
from tests.support.postgres import Postgres

ADMIN = {"Authorization": "Bearer bench"}
RUNS, THEIR_RUNS, USERS = 1_000_000, 2_000, 20_000


class Counting(Forwarder):
    """Each read from a client is one round trip, since a client waits for its answer."""

    trips = 0

    async def connect(self, reader, writer):
        read = reader.read

        async def counted(size):
            data = await read(size)
            self.trips += bool(data)
            return data

        reader.read = counted
        await super().connect(reader, writer)


async def trips_of(url_at, port, back):
    link = await Counting(port).start()
    with contextlib.ExitStack() as stack:
        served = await asyncio.to_thread(
            stack.enter_context, gateway(back.url, store=url_at(link.port), admin_key="bench")
        )
        async with aiohttp.ClientSession(served.url, raise_for_status=True) as session:
            counts = {}
            for name, text in {"plain": "hello", "one call": "use echo"}.items():
                each = []
                for number in range(101):
                    before = link.trips
                    await (await session.post("/v1/chat/completions", json=chat(f"{text} {number}"))).read()
                    await asyncio.sleep(0.02)  # for what is stored after the answer
                    each.append(link.trips - before)
                counts[name] = statistics.median(each)
    await link.stop()
    return counts


async def trips():
    with backend() as back, Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        with running(
            "redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--dir", folder, core=1
        ) as redis:
            print(
                "Round trips on Redis:",
                await trips_of("redis://127.0.0.1:{}".format, URL(redis.url).port, back),
            )
        print("On PostgreSQL:", await trips_of(lambda port: postgres.url(port=port), postgres.port, back))


def run_by(user):
    run_id = new_run_id()
    batch = codec.encode([RunOpened("gone", "chat", user=user, time=time.time()), RunAnswered("stop")])
    return Change(run_id, 0, batch, [marks.run_of_person(user, run_id, "", 86400)])


async def beside_small_calls(session, work):
    """Gives the work's result, and a sentence on its time and on the longest of the calls beside it."""
    began, longest, working = time.perf_counter(), 0.0, asyncio.ensure_future(work)
    while not working.done():
        asked = time.perf_counter()
        await (await session.post("/v1/tools/echo", json={"text": "hi"})).read()
        longest = max(longest, time.perf_counter() - asked)
    took = time.perf_counter() - began
    return working.result(), f"took {took:.2f} s. Others waited {longest * 1e3:.0f} ms at most."


@contextlib.asynccontextmanager
async def serving(path):
    with backend() as back, gateway(back.url, store=str(path), admin_key="bench") as served:
        async with aiohttp.ClientSession(served.url, headers=ADMIN, raise_for_status=True) as session:
            yield session


async def usage():
    with tempfile.TemporaryDirectory() as folder:
        store, today = SqliteStore(path := Path(folder, "state.db")), int(time.time()) // DAY * DAY
        rows = [("all", ""), *(("user", f"user{number}") for number in range(USERS))]
        for day in range(today - 29 * DAY, today + DAY, DAY):
            counted = [
                Mark(marks.usage_key(by, DAY, day), counter_name(measure, name), "7", DAY)
                for by, name in rows
                for measure in ("requests", "calls", "priced_tokens", "nanodollars")
            ]
            await store.commit(Change(marks=counted))
        await store.close()
        async with serving(path) as session:
            for label in ("The first page of usage", "A later one"):
                page = session.get("/admin/usage?by=user&step=day&limit=50")
                answer, timing = await beside_small_calls(session, page)
                assert (await answer.json())["count"] >= USERS
                print(label, timing)


async def pruning():
    with tempfile.TemporaryDirectory() as folder:
        store, content = SqliteStore(path := Path(folder, "state.db")), os.urandom(128 * 1024)
        for number in range(8000):
            await store.commit(Change(pieces=[Piece(f"file:{number}:0", content, 0)]))
        await store.close()

        async def pruned():
            with contextlib.closing(sqlite3.connect(path)) as database:
                while database.execute("SELECT 1 FROM pieces LIMIT 1").fetchall():  # noqa: ASYNC110
                    await asyncio.sleep(0.2)

        async with serving(path) as session:
            print("Pruning 1 GB of files", (await beside_small_calls(session, pruned()))[1])


async def erasure():
    with tempfile.TemporaryDirectory() as folder:
        store = SqliteStore(path := Path(folder, "state.db"))
        await store.commit(Change(marks=[Mark(marks.UPGRADES, "3 people", repr(7 * 86400.0), 86400)]))
        for at in range(0, RUNS, 1000):
            users = (
                "leaver" if n % (RUNS // THEIR_RUNS) == 0 else f"user{n % USERS}"
                for n in range(at, at + 1000)
            )
            await asyncio.gather(*(store.commit(run_by(user)) for user in users))
        await store.close()
        async with serving(path) as session:
            answer, timing = await beside_small_calls(session, session.delete("/admin/users/leaver"))
            print(f"Erasing {(await answer.json())['runs']:,} of {RUNS:,} runs", timing)


async def backup():
    with tempfile.TemporaryDirectory() as folder:
        store, content = SqliteStore(path := Path(folder, "state.db")), os.urandom(128 * 1024)
        for at in range(0, 250_000, 1000):
            await asyncio.gather(*(store.commit(run_by(f"{n:2000}")) for n in range(at, at + 1000)))
        for number in range(10_000):
            await store.commit(Change(pieces=[Piece(f"file:{number}:0", content, 86400)]))
        await store.close()
        Path(folder, "gateway.yaml").write_text("store: state.db")
        began = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "gateway", "backup", "copy.db", cwd=folder
        )
        peak = 0
        while process.returncode is None:
            with contextlib.suppress(OSError, TypeError):
                peak = peak_megabytes(process)
            await asyncio.sleep(0.1)
        size, took = path.stat().st_size / 1e9, time.perf_counter() - began
    print(f"Backed up {size:.1f} GB in {took:.0f} s, in {peak:.0f} MB of memory.")


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (trips, erasure, backup, usage, pruning)}
    for name in sys.argv[1:] or benchmarks:
        asyncio.run(benchmarks[name]())
