"""Runs listed programs: no shell, a clean environment, and nothing left running afterwards."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tool_servers.kit import Tool, ToolError, tool

MAX_OUTPUT_BYTES = 1024 * 1024  # of each stream


def tools(allowed_commands: Sequence[str], cwd: str | Path = ".") -> list[Tool]:
    if not Path(cwd).is_dir():
        raise ValueError(f"its cwd {cwd} is not a folder")
    allowed = ", ".join(allowed_commands)

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments["command"] not in allowed_commands:
            raise ToolError(f"`command` must be exactly one of: {allowed}. Put its arguments in `args`.")
        return arguments

    @tool(
        description=f"Run a program, with no shell. Allowed: {allowed}.",
        requires_confirmation=True,
        refine=check,
    )
    async def run_command(command: str, args: tuple[str, ...] = ()) -> dict[str, Any]:
        return await _run(command, args, cwd)

    return [run_command]


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.stopped = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.streams[fd] += data[: MAX_OUTPUT_BYTES + 1 - len(self.streams[fd])]
        if len(self.streams[fd]) > MAX_OUTPUT_BYTES:
            self.stopped.set()

    def process_exited(self) -> None:
        self.stopped.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def text(self, fd: int) -> str:
        note = "\n[truncated: the program was stopped]" if len(self.streams[fd]) > MAX_OUTPUT_BYTES else ""
        return self.streams[fd][:MAX_OUTPUT_BYTES].decode(errors="replace") + note


async def _run(command: str, args: Sequence[str], cwd: str | Path) -> dict[str, Any]:
    if any("\0" in argument for argument in args):
        raise ToolError("`args` can't hold a NUL character.")
    env = {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"}
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output,
            command,
            *args,
            stdin=asyncio.subprocess.DEVNULL,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"`{command}` can't be started: {error.strerror}.") from None
    with contextlib.closing(process):
        try:
            await output.stopped.wait()
        finally:  # at a time-out too, which cancels this call
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.get_pid(), signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(output.closed.wait(), 1)
        return {"exit_code": process.get_returncode(), "stdout": output.text(1), "stderr": output.text(2)}
