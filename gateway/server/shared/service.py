"""What the routes are given to work with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from gateway.config import Settings
from gateway.config.access import ClientKey
from gateway.core.errors import GatewayError
from gateway.core.run.agents import Agents
from gateway.core.snapshot import Snapshot
from gateway.core.watcher import Watcher
from gateway.server.shared.credentials import Keyring, bearer, unauthorized
from gateway.server.shared.worker_signals import WorkerSignals

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

ADMIN = "admin"


@dataclass(eq=False)
class Service:
    agents: Agents
    signals: WorkerSignals
    watch: Callable[[str, Mapping[str, str]], Watcher]  # from the API's name and the request's headers
    reload: Callable[[], Awaitable[None]]  # raises SetupError
    via: str  # how this replica names itself in `Via`
    in_flight: int = 0
    draining: bool = False

    # These change together, at a reload.
    settings: Settings = field(init=False)
    snapshot: Snapshot = field(init=False)
    admin_key: str = field(init=False, repr=False)
    clients: Keyring[ClientKey] = field(init=False)
    operators: Keyring[str] = field(init=False)  # ADMIN, or an approver's name

    def adopt(self, settings: Settings, snapshot: Snapshot, admin_key: str) -> None:
        self.settings, self.snapshot, self.admin_key = settings, snapshot, admin_key
        self.clients = Keyring({one.key: one for one in settings.keys})
        self.operators = Keyring({one.key: one.name for one in settings.approvers} | {admin_key: ADMIN})
        self.agents.from_file = settings.agents

    def operator(self, http: web.BaseRequest, *, approvers: bool = False) -> str:
        if (who := self.operators.holder(bearer(http))) is None:
            raise unauthorized("This route needs the admin key as its bearer token.")
        if who != ADMIN and not approvers:
            raise GatewayError(403, "An approver's key reaches only /admin/approvals.")
        return who
