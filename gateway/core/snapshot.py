"""What a run is served with."""

from collections.abc import Callable
from dataclasses import dataclass

from gateway.core.journal.process import Process
from gateway.core.jsontext import Json
from gateway.core.model import Model
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import Limits
from gateway.core.tools.catalog import Toolbox


@dataclass(eq=False)
class Snapshot:
    """All that one configuration gives."""

    model: Model
    toolbox: Toolbox
    policy: Policy
    limits: Limits
    process: Process
    announce: Callable[[Json], None]  # told of each approval that waits for an operator
    users: int = 0  # the requests and calls that still need its parts
    successor: "Snapshot | None" = None

    @property
    def newest(self) -> "Snapshot":
        snapshot = self
        while snapshot.successor is not None:
            snapshot = snapshot.successor
        return snapshot
