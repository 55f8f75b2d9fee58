"""Writing the log's lines on a thread, so that a reader that has stopped can't stop the gateway."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable
from typing import TextIO

_MAX_WAITING = 4 << 20  # bytes
_GATHER = 0.02  # seconds for which lines wait for others, so that a busy gateway writes many at once


class LineWriter:
    """Lines that don't fit in its buffer, or that the stream refuses, are dropped."""

    def __init__(self, stream: TextIO) -> None:
        self.on_drop: Callable[[], object] = lambda: None
        self._stream = stream
        self._process: int | None = None  # that has the thread, which a fork leaves behind
        self._reset()

    def _reset(self) -> None:
        self._lines: deque[bytes] = deque()
        self._given = self._done = 0  # bytes
        self._is_stuck = False
        self._has_lines = threading.Event()
        self._is_urgent = threading.Event()
        self._progress = threading.Condition()

    def write(self, text: str) -> None:
        if self._process != os.getpid():
            self._start()
        line = (text + "\n").encode(errors="backslashreplace")
        if self._given - self._done + len(line) > _MAX_WAITING:
            self.on_drop()
            return
        self._given += len(line)
        self._lines.append(line)
        if not self._has_lines.is_set():
            self._has_lines.set()

    def flush(self, seconds: float) -> None:
        """Wait until all is written, for so long at most. After one wait in vain, others don't wait."""
        if self._process != os.getpid() or self._is_stuck:
            return
        with self._progress:
            self._is_urgent.set()
            self._is_stuck = not self._progress.wait_for(lambda: self._done >= self._given, seconds)

    def _start(self) -> None:
        self._process = os.getpid()
        self._reset()
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def _keep_writing(self) -> None:
        while self._has_lines.wait():
            self._is_urgent.wait(_GATHER)
            self._has_lines.clear()
            self._is_urgent.clear()
            while self._lines:
                self._write_some()
            with self._progress:
                self._is_stuck = False
                self._progress.notify_all()

    def _write_some(self) -> None:
        """No more than a pipe takes in one piece, so that the lines of several workers don't mix."""
        data = self._lines.popleft()
        while self._lines and len(data) + len(self._lines[0]) <= select.PIPE_BUF:
            data += self._lines.popleft()
        size = len(data)
        try:
            while data:
                data = data[os.write(self._stream.fileno(), data) :]
        except (OSError, ValueError):
            for _ in range(data.count(b"\n")):
                self.on_drop()
        self._done += size
