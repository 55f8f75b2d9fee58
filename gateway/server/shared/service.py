"""What the routes are given to work with."""

import functools
import resource
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.config.settings import Settings
from gateway.config.stored import StoredSettings
from gateway.core.audit.pins import Pins
from gateway.core.calls.deferred import DeferredCalls
from gateway.core.errors import GatewayError
from gateway.core.journal.journals import Journals
from gateway.core.model import UpstreamHealth
from gateway.core.policy.agents import Agents
from gateway.core.policy.settings import ADMIN
from gateway.core.snapshot import Snapshot
from gateway.core.usage.ledger import Ledger
from gateway.core.usage.reports import Reports
from gateway.core.watcher import Watcher
from gateway.server.shared.credentials import Checker, Keyring, bearer, unauthorized
from gateway.server.shared.lineage import Lineage
from gateway.server.shared.rates import RateLimiter
from gateway.server.shared.worker_signals import WorkerSignals

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ServedSnapshot(Snapshot):
    """A snapshot, with what the routes need of the same configuration."""

    settings: Settings
    admin_key: str = field(repr=False)
    lineage: Lineage
    token_checkers: Mapping[str, Checker]  # by the name of each key with `jwt`
    stored: StoredSettings
    upstreams: Callable[[], list[UpstreamHealth]]

    @property
    def agents(self) -> Agents:
        return self.access.agents

    @functools.cached_property
    def keys(self) -> dict[str, ClientKey]:
        """The file's keys and the stored ones, by name."""
        return {key.name: key for key in (*self.settings.keys, *self.stored.keys_beside(self.settings))}

    @functools.cached_property
    def clients(self) -> Keyring[tuple[ClientKey, str]]:
        """By each secret, its key and its proof."""
        stored: Sequence[ClientKey] = self.stored.keys_beside(self.settings)
        return Keyring(
            {secret: (key, key.proofs[secret]) for key in self.settings.keys for secret in key.key},
            {hashed: (key, proof) for key in stored for hashed, proof in key.proofs.items()},
        )

    @functools.cached_property
    def _operators(self) -> Keyring[str]:
        approvers = {approver.key: approver.name for approver in self.settings.approvers}
        return Keyring(approvers | {self.admin_key: ADMIN})

    def operator(self, http: web.BaseRequest, *, approvers: bool = False) -> str:
        """ADMIN or, where `approvers` are let in, an approver's name."""
        if (who := self._operators.holder(bearer(http))) is None:
            raise unauthorized("This route needs the admin key as its bearer token.")
        if who != ADMIN and not approvers:
            raise GatewayError(403, "An approver's key reaches only /admin/approvals.")
        return who


_SPARE_DESCRIPTORS = 100


class Traffic:
    """The client requests that are being served. Each is counted within `with traffic:`."""

    def __init__(self) -> None:
        self.in_flight = 0
        # A run takes a descriptor for its client, one for its model and one for a tool.
        self.room = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS) // 3

    def __enter__(self) -> None:
        self.in_flight += 1

    def __exit__(self, *_: object) -> None:
        self.in_flight -= 1


class Configuration(Protocol):
    """Where the snapshots come from."""

    rejection: str | None  # why the file as it is now is not in force

    async def reload(self) -> None:
        """Read the file again. Raises SetupError."""

    async def refresh(self) -> None:
        """Read the stored keys and agents again. Raises StoreDown."""


@dataclass(frozen=True, eq=False)
class Service:
    snapshot: Callable[[], ServedSnapshot]  # gives the one in force
    journals: Journals
    ledger: Ledger
    reports: Reports
    pins: Pins
    rates: RateLimiter
    signals: WorkerSignals
    watch: Callable[[str, Mapping[str, str]], Watcher]  # from the API's name and the request's headers
    configuration: Configuration
    erase: Callable[[str, str | None, str], Awaitable[int]]  # a user, under a key or all, for an operator
    via: str  # how this replica names itself in `Via`
    deferred_calls: DeferredCalls | None  # None: this process leaves them to those that serve
    demo_questions: Sequence[str] = ()  # if the model is the demo's stand-in, what it can answer
    traffic: Traffic = field(default_factory=Traffic)
