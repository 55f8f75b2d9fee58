"""The log: one line an event, readable on a terminal and JSON anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Sequence
from typing import TextIO

from gateway.core.jsontext import Json, to_text
from gateway.core.policy.regexes import Regex
from gateway.core.redaction import Redactor
from gateway.core.results.blanking import blanked_at_once
from gateway.telemetry.lines import LineWriter

_PATIENCE = (
    0.05  # for a line about the gateway itself. Those are few, and should be out before their effects.
)


class Log(logging.Handler):
    """Takes the `logging` module's records, and each run's line directly, which costs a tenth as much."""

    def __init__(self, stream: TextIO | None = None, *, runs: bool = True) -> None:
        super().__init__()
        self.lines = LineWriter(stream or sys.stderr)
        self.is_terminal = (stream or sys.stderr).isatty()
        self._format = _readable if self.is_terminal or not runs else to_text
        self.redactor = Redactor()
        self.patterns: Sequence[Regex] = ()  # of `redact`, whatever their tools: a line may quote any
        self._runs = runs

    def install(self) -> None:
        logging.basicConfig(level=logging.WARNING, handlers=[self], force=True)
        logging.getLogger("gateway").setLevel(logging.INFO if self._runs else logging.WARNING)

    def run(self, fields: Json) -> None:
        if self._runs:
            line = self._format({"time": time.time(), "level": "info", "message": "run", **fields})
            with self.lock or contextlib.nullcontext():  # which `logging` holds for other threads' lines
                self.lines.write(line)

    def emit(self, record: logging.LogRecord) -> None:
        message = self._redacted(record.getMessage())
        line = {"time": record.created, "level": record.levelname.lower(), "message": message}
        if record.exc_info:
            line["traceback"] = self._redacted(logging.Formatter().formatException(record.exc_info))
        self.lines.write(self._format(line))
        self.lines.flush(_PATIENCE)

    def flush(self) -> None:
        """`logging` calls this as the process ends."""
        self.lines.flush(1.0)

    def _redacted(self, text: str) -> str:
        text = self.redactor.error(text)
        return blanked_at_once(text, self.patterns) if self.patterns else text


def printable(text: str, keep: str = "") -> str:
    """Text from outside can neither forge a line nor drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def _readable(line: Json) -> str:
    moment = time.strftime("%H:%M:%S", time.localtime(line.pop("time")))
    level, message, traceback = line.pop("level"), line.pop("message"), line.pop("traceback", "")
    words = [moment, *([] if level == "info" else [level.upper()]), message]
    for name, value in line.items():
        if value not in (None, "", []):
            words.append(f"{name}={value if isinstance(value, str) and ' ' not in value else to_text(value)}")
    return "\n".join(filter(None, [printable(" ".join(words)), printable(traceback, "\n")]))
