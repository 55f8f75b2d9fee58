"""The CPU and memory that `tool-gateway replay` takes over 100,000 calls, which a gateway has really made."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import RULE, backend, chat, gateway, load

CALLS = 100_000
DRAFTS = {
    "a rule on the arguments": [RULE | {"when": "args.text == 'no' || user == 'ann'"}],
    "a rule on `called` that changes every call": [RULE | {"when": "!('login' in called)"}],
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        store, made = str(Path(folder, "state.db")), 0
        with backend() as back, gateway(back.url, store=store) as running:
            while made < CALLS:
                made += load(running, chat("use echo"), 2)[1]
        Path(folder, "gateway.yaml").write_text(json.dumps({"store": store}))
        for name, rules in DRAFTS.items():
            Path(folder, "draft.yaml").write_text(json.dumps({"permissions": {"rules": rules}}))
            command = [sys.executable, "-m", "gateway", "replay", "draft.yaml"]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            print(f"{name}: {used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
