"""Telling the operator of an admin key that the gateway has made up, and nobody else."""

import logging
import tempfile
from pathlib import Path

from gateway.config import Settings

log = logging.getLogger(__name__)


def announce_spare_key(key: str, console_url: str, settings: Settings, *, on_terminal: bool) -> None:
    """Print the key on a terminal. Any other log is collected and widely read, so it only names a file."""
    if on_terminal:
        log.info("The console is at %s#key=%s", console_url, key)
        return
    path = Path(f"{settings.store}.admin-key-{settings.listen.port}")  # gateways may share a store
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=path.name, delete=False) as draft:
            draft.write(key + "\n")  # such a file is readable by its owner only
        Path(draft.name).replace(path)
    except OSError as error:
        log.warning("The admin key can't be written to %s: %s. Set `admin_key`.", path, error.strerror)
    else:
        log.info("The console is at %s, and its admin key is in %s", console_url, path)
