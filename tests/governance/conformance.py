"""Runs the MCP conformance suite's scenarios for a server with only tools against `/mcp`.

Usage: python -m tests.governance.conformance COMMAND...

The command starts npm's `@modelcontextprotocol/conformance`, which needs Node 22. It runs in a network of
its own.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.support.gateways import Gateway
from tests.support.processes import confined

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
CALLS = ["simple-text", "image", "audio", "embedded-resource", "mixed-content", "error", "with-progress"]
IN_BOTH = [
    "tools-list",
    *(f"tools-call-{name}" for name in CALLS),
    "json-schema-2020-12",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
SCENARIOS = {
    HANDSHAKE: ["server-initialize", "server-session-lifecycle", "ping", *IN_BOTH],
    STATELESS: [
        "server-stateless",
        "caching",
        "http-header-validation",
        "http-custom-header-server-validation",
        *IN_BOTH,
    ],
}


async def run_all(report, *command):
    tools = {
        "type": "mcp",
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("conformance_tools.py"))],
    }
    folder, lines = Path(report).parent, []
    gateway = await Gateway(folder, {"tool_servers": {"suite": tools}}).start()
    for revision, scenarios in SCENARIOS.items():
        for scenario in scenarios:
            options = ["--url", gateway.url + "/mcp", "--scenario", scenario, "--spec-version", revision]
            process = await asyncio.create_subprocess_exec(
                *command, "server", *options, cwd=folder, stdout=asyncio.subprocess.PIPE
            )
            printed = (await process.communicate())[0].decode()
            lines.append(f"{'FAILED' if process.returncode else 'passed'} {revision} {scenario}")
            lines += (f"    {line}" for line in printed.splitlines() if "FAILURE" in line or "Error:" in line)
    await gateway.stop()
    Path(report).write_text("\n".join(lines))


if __name__ == "__main__":
    if sys.argv[1] == "--confined":
        asyncio.run(run_all(*sys.argv[2:]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report")
            asyncio.run(confined("tests.governance.conformance", "--confined", str(report), *sys.argv[1:]))
            print(report.read_text())
