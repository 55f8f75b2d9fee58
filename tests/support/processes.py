"""Programs that tests start on loopback, and end again."""

import asyncio
import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.servers import eventually, free_port

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
NODE_MODULES = ROOT / "tests/node/node_modules"
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


def installed(*names):
    """The first of these programs that is here. Without one the test is skipped, or fails in CI."""
    search = os.pathsep.join(
        [str(Path(sys.executable).parent), str(NODE_MODULES / ".bin"), os.environ["PATH"]]
    )
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]}, which .ci/run installs")


class Program:
    """`{port}` in the command stands for the port that it should listen on."""

    def __init__(self, *command, cwd=None):
        self.port, self._cwd = free_port(), cwd
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [str(word).replace("{port}", str(self.port)) for word in command]

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(*self._command, cwd=self._cwd)
        await eventually(self._is_listening, 60)
        return self

    async def stop(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    async def _is_listening(self):
        assert self.process.returncode is None, self._command
        with contextlib.suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", self.port))[1].close()
            return True


def redis(folder, *options):
    """It keeps its data in the folder, so that it can be killed and started again."""
    quiet = ["--bind", "127.0.0.1", "--save", "", "--appendonly", "yes", "--logfile", "log"]
    return Program(
        installed("redis-server", "valkey-server"), "--port", "{port}", *quiet, *options, cwd=folder
    )


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


async def confined(module, *arguments):
    """Runs a module of the tests in a network of its own, where a third-party client can reach only them."""
    script = f'{installed("ip")} link set lo up && exec "$@"'
    namespace = [installed("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    command = [*namespace, "sh", "-c", script, "sh", sys.executable, "-m", module, *arguments]
    process = await asyncio.create_subprocess_exec(
        *command, cwd=ROOT, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    return output.decode()
