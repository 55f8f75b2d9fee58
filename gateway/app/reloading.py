"""The configuration in force, and how another takes its place."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gateway.config import Settings, load
from gateway.config.document import Document
from gateway.core.errors import SetupError

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.4


@dataclass
class ConfigSource:
    """Where the settings come from: the file, and the command line's overrides."""

    path: Path | None = None
    listen: str | None = None
    upstream: str | None = None
    last_read: bytes | None = field(default=None, init=False, repr=False)  # whether or not it was good

    def read(self) -> Settings:
        self.last_read = self.contents()
        return load(self.path, listen=self.listen, upstream=self.upstream)

    def contents(self) -> bytes | None:
        """By content and through links, since Kubernetes swaps a link and leaves the times alone."""
        with contextlib.suppress(OSError):
            return self.path.read_bytes() if self.path else None
        return None

    def read_again(self, running: Settings) -> Settings:
        if self.path is None:
            raise SetupError("The gateway was started without a file, so there is nothing to reload.")
        self.last_read = contents = self.contents()
        if contents is not None and _is_empty(contents):
            raise SetupError(f"{self.path} is empty. If that is meant, write `{{}}` in it.")
        try:
            fresh = self.read()
        except (OSError, RuntimeError, TypeError) as error:  # whatever is in a file, the gateway goes on
            raise SetupError(f"{self.path} can't be used: {error}") from None
        for name in ("listen", "store"):
            if getattr(fresh, name) != getattr(running, name):
                log.warning("A change of `%s` takes effect at the next start", name)
        if fresh.listen != running.listen:  # what is safe depends on where we really listen
            fresh = load(self.path, listen=str(running.listen), upstream=self.upstream)
        return fresh.model_copy(update={"store": running.store})

    async def watch(self, changed: Callable[[], object]) -> None:
        """A file counts as changed once it has stood still for a moment, since it may be half written."""
        seen = self.last_read
        while self.path is not None:
            await asyncio.sleep(_LOOK_EVERY)
            before, seen = seen, await asyncio.to_thread(self.contents)
            if seen == before and seen != self.last_read:
                self.last_read = seen
                changed()


def _is_empty(contents: bytes) -> bool:
    """A file that is being written may so far hold nothing, or only comments."""
    try:
        return Document("", contents).value is None
    except SetupError:
        return False
