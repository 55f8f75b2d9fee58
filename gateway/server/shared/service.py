"""What the routes are given to work with."""

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.config.settings import Settings
from gateway.core.audit.pins import Pins
from gateway.core.calls.deferred import DeferredCalls
from gateway.core.errors import GatewayError
from gateway.core.journal.journals import Journals
from gateway.core.policy.settings import ADMIN
from gateway.core.run.agents import Agents
from gateway.core.snapshot import Snapshot
from gateway.core.usage.ledger import Ledger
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

    @functools.cached_property
    def clients(self) -> Keyring[tuple[ClientKey, str]]:
        """By each secret, its key and its proof."""
        return Keyring(
            {secret: (key, key.proofs[secret]) for key in self.settings.keys for secret in key.key}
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


class Traffic:
    """The client requests that are being served. Each is counted within `with traffic:`."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.is_draining = False

    def __enter__(self) -> None:
        self.in_flight += 1

    def __exit__(self, *_: object) -> None:
        self.in_flight -= 1


@dataclass(frozen=True, eq=False)
class Service:
    snapshot: Callable[[], ServedSnapshot]  # gives the one in force
    journals: Journals
    agents: Agents
    ledger: Ledger
    pins: Pins
    rates: RateLimiter
    signals: WorkerSignals
    watch: Callable[[str, Mapping[str, str]], Watcher]  # from the API's name and the request's headers
    reload: Callable[[], Awaitable[None]]  # raises SetupError
    via: str  # how this replica names itself in `Via`
    deferred_calls: DeferredCalls | None  # None: this process leaves them to those that serve
    demo_questions: Sequence[str] = ()  # if the model is the demo's stand-in, what it can answer
    traffic: Traffic = field(default_factory=Traffic)
