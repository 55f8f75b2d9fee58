"""Start-up, and memory when idle, with many streams or approvals, with a slow reader and over a soak.

Usage: python -m benchmarks.memory [MINUTES_OF_SOAK]
"""

import asyncio
import compileall
import resource
import statistics
import sys

import aiohttp

from benchmarks.harness import backend, chat, gateway, load

MOST_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
STREAMS = min(10_000, MOST_FILES // 3000 * 1000)  # the gateway keeps three file descriptors for each
APPROVALS = 1000
ASK = {"tool": "echo", "action": "ask", "approver": "operator"}


async def open_stream(session, target, kind):
    response = await session.post(target.url + "/v1/chat/completions", json=chat(kind, stream=True))
    assert b"word" in await response.content.readline()
    return response


async def with_many_streams(target):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        streams = []
        while len(streams) < STREAMS:
            batch = range(min(500, STREAMS - len(streams)))
            streams += await asyncio.gather(*(open_stream(session, target, "trickle") for _ in batch))
        await asyncio.sleep(10)
        assert not any(stream.closed for stream in streams)
        print(f"With {len(streams)} open streams: {target.megabytes:.0f} MB")


async def with_waiting_approvals(target):
    """Each holds its request."""
    async with aiohttp.ClientSession(target.url, connector=aiohttp.TCPConnector(limit=0)) as session:
        held = [
            asyncio.ensure_future(session.post("/v1/chat/completions", json=chat(f"use echo {number}")))
            for number in range(APPROVALS)
        ]
        await asyncio.sleep(10)
        before = target.cpu_seconds
        await asyncio.sleep(60)
        share = (target.cpu_seconds - before) / 60
        async with session.get("/metrics") as metrics:
            assert f"gateway_approvals_pending {APPROVALS}" in await metrics.text()
        assert all(request.cancel() for request in held)
        print(f"With {APPROVALS} waiting approvals: {share:.1%} of a core, {target.megabytes:.0f} MB")


async def with_a_slow_reader(target, back):
    async with aiohttp.ClientSession() as session:
        unread, sent = await open_stream(session, target, "torrent"), []
        for _ in range(2):
            await asyncio.sleep(10)
            async with session.get(back.url + "/written") as response:
                sent.append((await response.json())["torrent"] / 1e6)
        _, served = await asyncio.to_thread(load, target, chat("hello"), 2)
        print(
            f"An endless stream that nobody reads: its upstream has sent {sent[0]:.1f} MB after 10 s, and ",
            end="",
        )
        print(
            f"{sent[1]:.1f} MB after 20 s; {served // 2} other requests a second; {target.megabytes:.0f} MB"
        )
        unread.close()


def soak(target, minutes):
    mix, served, sizes = (
        [chat("hello"), chat("use echo"), chat("use echo", history=200), chat("hi", stream=True)],
        0,
        [],
    )
    for _ in range(minutes):
        served += sum(load(target, body, 15)[1] for body in mix)
        sizes.append(round(target.megabytes))
    print(f"After each minute of a soak of {served} requests: {sizes} MB")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
    for package in ("gateway", "tool_servers"):  # as pip does on installing
        compileall.compile_dir(package, quiet=1)
    with backend() as back:
        starts = []
        for _ in range(9):
            with gateway(back.url) as fresh:
                starts.append((fresh.start_up, fresh.megabytes))
        seconds, megabytes = map(statistics.median, zip(*starts, strict=True))
        print(f"Listening after {seconds:.2f} s, in {megabytes:.1f} MB")
        with gateway(back.url, limits={"max_runs_in_flight": STREAMS}) as target:
            asyncio.run(with_many_streams(target))
        with gateway(back.url, permissions={"rules": [ASK]}) as target:
            asyncio.run(with_waiting_approvals(target))
        with gateway(back.url) as target:
            asyncio.run(with_a_slow_reader(target, back))
        with gateway(back.url) as target:
            soak(target, int(sys.argv[1]) if sys.argv[1:] else 10)


if __name__ == "__main__":
    main()
