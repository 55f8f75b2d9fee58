"""Keeps one process's snapshot in step with the file, and with the keys and agents in the store."""

import asyncio
import contextlib
import itertools
import logging

from gateway.app.admin_key import announce_spare_key
from gateway.app.replica import Replica
from gateway.app.snapshots import SnapshotBuilder
from gateway.config.differences import differences
from gateway.config.settings import Settings
from gateway.core.audit.changes import record_reload
from gateway.core.errors import SetupError
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import StoreDown
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

REFRESH_EVERY = 1.0  # to keep up with what other processes store


class Configurator:
    def __init__(
        self, replica: Replica, snapshots: SnapshotBuilder, journals: Journals, run_log: Log, metrics: Metrics
    ) -> None:
        self.rejection: str | None = None
        self._replica = replica
        self._snapshots = snapshots
        self._journals = journals
        self._log = run_log
        self._metrics = metrics
        self._reloading = asyncio.Lock()
        self._changes_made = itertools.count()

    async def adopt(self, settings: Settings) -> None:
        await self._snapshots.adopt(settings, settings.admin_key or self._replica.spare_admin_key)
        self._log.patterns = [rule.pattern for rule in settings.redact]

    async def reload(self) -> None:
        async with self._reloading:
            before = self._snapshots.in_force().settings
            try:
                await self.adopt(after := await asyncio.to_thread(self._replica.source.read_again, before))
            except SetupError as error:
                log.error("The configuration was not reloaded: %s", error)
                self._metrics.reload_failures.inc()
                self.rejection = self._log.redactor.error(str(error)) if self._replica.source.path else None
                raise
            self.rejection = None
            if before.admin_key and not after.admin_key:
                announce_spare_key(
                    self._replica.spare_admin_key, "/console", after, on_terminal=self._log.is_terminal
                )
            if change := differences(before, after, self._log.redactor):
                await record_reload(self._journals, change, self._replica.via, next(self._changes_made))
        log.info("The configuration was reloaded")

    async def reload_if_good(self) -> None:
        with contextlib.suppress(SetupError):
            await self.reload()

    async def refresh(self) -> None:
        await self._snapshots.refresh_stored()

    async def refresh_if_up(self) -> None:
        with contextlib.suppress(StoreDown):
            await self.refresh()
