"""The tutorial and the guides, followed as a reader would follow them.

A block whose first line names a file is saved as that file. In a `console` block, each command after a `$`
is run, and must print the lines below it, in which `…` is any text. Only the ports are changed.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, blocks_of, name_of
from tests.support.processes import ROOT, installed
from tests.support.servers import eventually, free_port

WALKTHROUGHS = [
    page
    for page in (DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md")))
    if "```console" in page.read_text()
]
SERVERS = {"tool-gateway serve": "8080", "tool-gateway stand-in": "8081", "prometheus": "9090"}
DONE = "-- done --"


class Terminal:
    """One shell. A server is started in its background, where the reader would open another terminal."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {port: str(free_port()) for port in SERVERS.values()}
        self._printed = ""

    async def start(self):
        variables = {"HOME": str(self.folder), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        pipe = asyncio.subprocess.PIPE
        self._shell = await asyncio.create_subprocess_exec(
            "bash", cwd=self.folder, env=variables, stdin=pipe, stdout=pipe, start_new_session=True
        )
        return self

    async def stop(self):
        os.killpg(self._shell.pid, signal.SIGKILL)
        await self._shell.communicate()

    def with_our_ports(self, text):
        return re.sub(r"\b(8080|8081|9090)\b", lambda found: self.ports[found[0]], text)

    async def follow(self, command, expected):
        for server, port in SERVERS.items():
            if command.startswith(server):
                await self._start_server(command, int(self.ports[port]))
                return
        command = self._with_what_the_reader_pastes(command)
        pattern = ".*".join(re.escape(line).replace("…", ".*") for line in expected.splitlines())

        async def prints_it():
            self._printed = await self._run(command)
            return re.search(pattern, self._printed, re.DOTALL)

        # A reader is slower than an approved call or a scrape, so a command that only looks may look again.
        if re.search(r"/metrics|/api/v1/query|deployed_versions", command):
            with contextlib.suppress(TimeoutError):
                await eventually(prints_it, 40)
        assert await prints_it(), f"$ {command}\n{self._printed}"

    def _with_what_the_reader_pastes(self, command):
        if "tgk_…" in command:
            return command.replace("tgk_…", re.search(r"tgk_[\w-]+", self._printed)[0])
        return command.replace(" ID", f" {self._printed.split()[0]}") if " approve ID" in command else command

    async def _start_server(self, command, port):
        if command.startswith("prometheus"):
            installed("prometheus")
        listen = f"--listen 127.0.0.1:{port}" if " serve" in command else ""
        await self._run(f"{command} {listen} >> {self.folder}/servers.log 2>&1 &")

        async def is_listening():
            with contextlib.suppress(OSError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return True

        await eventually(is_listening, 60)

    async def _run(self, command):
        self._shell.stdin.write(f"{{ {command}\n}} 2>&1 < /dev/null; echo {DONE}\n".encode())
        return (await self._shell.stdout.readuntil(f"{DONE}\n".encode())).decode()


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name_of)
async def test_each_command_prints_what_the_page_shows(page, started, tmp_path):
    installed("curl"), installed("openssl")
    terminal = await started(Terminal(tmp_path))
    shutil.copytree(ROOT / "config", tmp_path / "config", ignore=shutil.ignore_patterns(".*"))
    for example in tmp_path.glob("config/*.yaml"):
        example.write_text(terminal.with_our_ports(example.read_text()))

    for block in blocks_of(page):
        text = terminal.with_our_ports(block.text)
        if block.file:
            with (tmp_path / block.file).open("a" if block.is_an_addition else "w") as file:
                file.write(text)
        elif block.language == "console":
            for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, _, expected = step.partition("\n")
                await terminal.follow(command, expected)
