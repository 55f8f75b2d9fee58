"""The longest wait that others see beside each costly input, and the memory that it takes.

Usage: python -m benchmarks.stalls [SCALE [WORD_OF_A_NAME]]. It exits 1 if an input passes its bounds.
"""

import contextlib
import http.client
import os
import re
import resource
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.costly_inputs import INPUTS, REDACT, RULES, direct, upstreams
from benchmarks.harness import gateway, running

TRIES = 3
JSON = {"Content-Type": "application/json"}
SMALL_CALL = direct("redacted", text="secret-1", times=1, around="%s")


def connection_to(target):
    return contextlib.closing(http.client.HTTPConnection(target.url.removeprefix("http://"), timeout=120))


def post(target, given):
    with connection_to(target) as connection, contextlib.suppress(BrokenPipeError, ConnectionResetError):
        connection.request("POST", given.path, given.body.encode(), JSON)
        response = connection.getresponse()
        response.read()
        return response.status


def peak_megabytes(target):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{target.pid}/status").read_text())[1]) / 1e3


def measure(model, tools, given):
    """On a fresh gateway. Gives the status, the longest time of a small call in ms, and the megabytes."""
    sections = {"upstreams": upstreams(model.url), "permissions": {"rules": RULES}, "redact": REDACT}
    sections["tool_servers"] = {"bench": {"type": "http", "url": tools.url}}
    if "run_code" in given.body:
        sections["tool_servers"]["code"] = {"type": "builtin", "name": "code"}
    with gateway(tools.url, **sections) as target, ThreadPoolExecutor(1) as pool:
        resource.prlimit(target.pid, resource.RLIMIT_AS, (6 << 30, 6 << 30))
        post(target, SMALL_CALL)
        before, longest, posting = peak_megabytes(target), 0.0, pool.submit(post, target, given)
        with connection_to(target) as connection:
            while not posting.done():
                began = time.perf_counter()
                connection.request("POST", SMALL_CALL.path, SMALL_CALL.body, JSON)
                assert connection.getresponse().read() == b"[redacted]"
                longest = max(longest, time.perf_counter() - began)
                time.sleep(0.002)
        return posting.result(), longest * 1e3, peak_megabytes(target) - before


def main(scale="10", word=""):
    os.sched_setaffinity(0, {1})
    misses = 0
    stand_in = sys.executable, "-m", "benchmarks.costly_inputs", "{port}"
    # Two processes, or the small call would also wait while the model reads a costly request.
    with running(*stand_in, core=1) as model, running(*stand_in, core=1) as tools:
        for name, given in ((name, make(int(scale))) for name, make in INPUTS.items() if word in name):
            size = (len(given.body) + given.fetched) / 1e6
            try:
                statuses, *figures = zip(*(measure(model, tools, given) for _ in range(TRIES)), strict=True)
            except OSError as error:
                statuses, figures = [type(error).__name__], [[float("inf")]] * 2
            stall, memory = map(statistics.median, figures)
            most_stall, most_memory = 50 + 100 * size, 16 + 30 * size
            misses += (is_over := stall > most_stall or memory > most_memory or statuses[0] == 500)
            print(
                f"{name:32} {size:7.3f} MB  {statuses[0]}  {stall:5.0f} of {most_stall:4.0f} ms  "
                f"{memory:4.0f} of {most_memory:4.0f} MB  {'OVER' if is_over else ''}",
                flush=True,
            )
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
