"""Several processes on one socket. The parent serves nothing: it starts them, and passes signals on."""

import contextlib
import logging
import os
import signal
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable
from typing import NoReturn

from gateway.app.gateway import GRACE
from gateway.app.reloading import ConfigSource
from gateway.config import Settings
from gateway.core.errors import SetupError
from gateway.telemetry import metrics

log = logging.getLogger(__name__)

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_CANNOT_START = 3
_TICK = 0.1
_SHORTEST_LIFE = 1.0  # so that a worker that dies at once is not replaced in a busy loop

# From the settings, a descriptor that ends when the parent does, and whether it is the very first worker.
Work = Callable[[Settings, int, bool], None]


class Workers:
    def __init__(self, source: ConfigSource, settings: Settings, listener: socket.socket, work: Work) -> None:
        self._source = source
        self._settings = settings
        self._listener = listener
        self._work = work
        self._born: dict[int, float] = {}  # by process id
        self._signals: deque[int] = deque()
        self._lifeline, self._held_end = os.pipe()

    def serve(self, count: int) -> None:
        for number in SIGNALS:
            signal.signal(number, lambda number, _: self._signals.append(number))
        with tempfile.TemporaryDirectory(prefix="tool-gateway-") as folder:
            metrics.share_between_workers(folder)
            try:
                self._supervise({self._start(first=at == 0) for at in range(count)})
            finally:
                self._stop()

    def _supervise(self, first_born: set[int]) -> None:
        vacancies: list[float] = []  # when each may be filled
        while True:
            time.sleep(_TICK)
            while self._signals:
                if self._signals.popleft() != signal.SIGHUP:
                    return
                self._tell_all(signal.SIGHUP)
            self._follow_the_file()
            for pid, code, born in self._reap():
                if code == _CANNOT_START and pid in first_born:
                    raise SetupError("A worker could not start; the line above says why.")
                log.error("Worker %d ended with status %d, and is being replaced", pid, code)
                vacancies.append(born + _SHORTEST_LIFE)
            for due in [moment for moment in vacancies if moment <= time.monotonic()]:
                vacancies.remove(due)
                self._start(first=False)

    def _follow_the_file(self) -> None:
        """A replacement must begin with the last good settings, even if the file is bad by then."""
        if self._source.contents() != self._source.last_read:
            with contextlib.suppress(SetupError):
                self._settings = self._source.read_again(self._settings)

    def _start(self, *, first: bool) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until the worker has handlers of its own
        if (pid := os.fork()) == 0:
            self._be_a_worker(first)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        self._born[pid] = time.monotonic()
        return pid

    def _be_a_worker(self, first: bool) -> NoReturn:
        code = 1
        try:
            os.close(self._held_end)
            self._work(self._settings, self._lifeline, first)
            code = 0
        except SetupError as error:
            log.error("%s", error)
            code = _CANNOT_START
        except Exception:
            log.exception("A worker failed")
        finally:
            logging.shutdown()
            os._exit(code)  # the parent's clean-up is not ours to run

    def _reap(self) -> list[tuple[int, int, float]]:
        ended = []
        for pid in list(self._born):
            if (waited := os.waitpid(pid, os.WNOHANG))[0]:
                metrics.forget_worker(pid)
                ended.append((pid, os.waitstatus_to_exitcode(waited[1]), self._born.pop(pid)))
        return ended

    def _tell_all(self, number: int) -> None:
        for pid in self._born:
            os.kill(pid, number)

    def _stop(self) -> None:
        self._listener.close()
        self._tell_all(signal.SIGTERM)
        deadline = time.monotonic() + GRACE + 10
        while self._born:
            time.sleep(_TICK / 5)
            if time.monotonic() > deadline:
                self._tell_all(signal.SIGKILL)
            self._reap()
