"""Starts programs on loopback and loads them. The one under test has core 0; the rest share core 1."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RULE = {"tool": "echo", "when": "args.text == 'no'", "action": "deny"}
_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer sk-bench"
local before, run, after, count, threads = [==[%s]==], "%d-", [==[%s]==], 0, {}
wrong = 0
function setup(thread) threads[1] = thread end
function request() count = count + 1; return wrk.format(nil, nil, nil, before .. run .. count .. after) end
function response(status, _, body)
  if status ~= 200 or not body:find('done"', 1, true) then wrong = wrong + 1 end
end
function done(summary) print(summary.requests, threads[1]:get("wrong")) end
"""


@dataclass
class Running:
    pid: int
    url: str
    start_up: float

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def megabytes(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(*command, core, port=None, **options):
    """`{port}` in the command stands for its port."""
    port, began = port or free_port(), time.monotonic()
    words = ["taskset", "-c", str(core), *(str(word).replace("{port}", str(port)) for word in command)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            while process.poll() is None and time.monotonic() - began < 120:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            else:
                sys.exit(f"It did not start: {' '.join(words)}")
            yield Running(process.pid, f"http://127.0.0.1:{port}", time.monotonic() - began)
        finally:
            process.kill()


def backend():
    return running(sys.executable, "-m", "benchmarks.backend", "{port}", core=1)


@contextlib.contextmanager
def gateway(url, *, port=None, **sections):
    """With its default store, log and metrics, and one rule to evaluate."""
    config = {
        "upstreams": {"mock": {"base_url": url + "/v1"}},
        "tool_servers": {"bench": {"type": "http", "url": url}},
        "permissions": {"rules": [RULE]},
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "gateway.yaml")).write_text(json.dumps(config | sections))
        command = [sys.executable, "-m", "gateway", "serve", "--config", path, "--listen", "127.0.0.1:{port}"]
        with running(*command, core=0, port=port) as started:
            yield started


def chat(text, *, history=0, **fields):
    """`history` messages of 1 kB come first. `@@` becomes a number, so that no two requests are alike."""
    earlier = [
        {"role": ("user", "assistant")[at % 2], "content": f"{at} " + "text " * 200} for at in range(history)
    ]
    return {"model": "mock", "messages": [*earlier, {"role": "user", "content": text + " @@"}], **fields}


def route_of(body):
    if "input" in body:
        return "/v1/responses"
    return "/v1/messages" if "max_tokens" in body else "/v1/chat/completions"


def load(target, body, seconds):
    """Gives the microseconds of CPU for each request, and their number. Every answer is checked."""
    before, after = json.dumps(body).split("@@")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT % (before, time.time_ns(), after))
        script.flush()
        flags = [
            "-t1",
            f"-c{32 if body.get('stream') else 16}",
            f"-d{seconds}s",
            "--timeout=60s",
            "-s",
            script.name,
        ]
        spent = -target.cpu_seconds
        report = subprocess.check_output(["taskset", "-c", "1", "wrk", *flags, target.url + route_of(body)])
        spent += target.cpu_seconds
    requests, wrong = map(int, report.split()[-2:])
    if wrong or not requests:
        sys.exit(f"{wrong} of {requests} answers were wrong")
    return spent / requests * 1e6, requests


def compare(first, second, *, pairs=9, seconds=2):
    """Each is a target and a body. They take turns, since a shared machine's speed drifts."""
    costs = [[load(*side, seconds)[0] for side in (first, second)] for _ in range(pairs + 1)][1:]
    ratios = sorted(b / a for a, b in costs)
    a, b = map(statistics.median, zip(*costs, strict=True))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    return f"{a:.0f} us and {b:.0f} us, {statistics.median(ratios):.2f} times ({spread})"
