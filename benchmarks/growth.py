"""How the CPU for a run with one call grows with the history, the tools, the rules and the stored runs."""

import asyncio
import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.harness import RULE, backend, chat, compare, gateway
from gateway.core.journal.run_ids import new_run_id
from gateway.core.journal.store import Change, Mark
from gateway.store.sqlite import SqliteStore

BODY = chat("use echo")
briefly = partial(compare, pairs=5, seconds=1)


async def filled(path, runs):
    store = SqliteStore(path)
    for _ in range(runs // 1000):
        marks = (Mark(os.urandom(16).hex(), "", "", 3600) for _ in range(1000))
        await asyncio.gather(
            *(store.commit(Change(new_run_id(), 0, b"[]".ljust(400), [mark])) for mark in marks)
        )
    await store.close()
    return str(path)


def store_with(runs, path, back):
    """A gateway opens it while it is empty, so that no upgrade goes through the runs as they are measured."""
    with gateway(back.url, store=str(path)):
        time.sleep(3)
    return asyncio.run(filled(path, runs))


def conversation(target, turns):
    """The next request of a conversation that the gateway has really had, with a call in each turn."""
    messages = []
    for turn in range(turns):
        messages.append({"role": "user", "content": f"use echo, turn {turn} of {turns}"})
        body = json.dumps({"model": "mock", "messages": messages}).encode()
        with build_opener(ProxyHandler({})).open(target.url + "/v1/chat/completions", body) as answer:
            messages.append(json.load(answer)["choices"][0]["message"])
    return BODY | {"messages": [*messages, *BODY["messages"]]}


def main():
    with backend() as back, tempfile.TemporaryDirectory() as folder:
        with gateway(back.url) as one:
            print(
                "200 kB and 2 MB of history:",
                briefly(*((one, chat("use echo", history=n)) for n in (200, 2000))),
            )
            print("50 and 500 turns:", briefly(*((one, conversation(one, n)) for n in (50, 500))))
        cases = {
            "100 and 5,000 tools": [
                {"tool_servers": {"bench": {"type": "http", "url": f"{back.url}?count={n}"}}}
                for n in (100, 5000)
            ],
            "10 and 100 rules on the tool": [{"permissions": {"rules": [RULE] * n}} for n in (10, 100)],
            "100,000 and 1,000,000 stored runs": [
                {"store": store_with(n, Path(folder, str(n)), back)} for n in (10**5, 10**6)
            ],
        }
        for name, (few, many) in cases.items():
            with gateway(back.url, **few) as small, gateway(back.url, **many) as large:
                print(
                    f"{name}:",
                    briefly((small, BODY), (large, BODY)),
                    f"; the larger starts in {large.start_up:.1f} s",
                )


if __name__ == "__main__":
    main()
