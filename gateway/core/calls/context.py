"""What the calls of one request are judged with, and whom they report to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.core.catalog.offer import Offer
from gateway.core.journal.call import Call
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.memory.history import History
from gateway.core.messages.events import CallUpdated
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.watcher import Watcher


@dataclass(slots=True)
class CallContext:
    request: RunRequest
    snapshot: Snapshot
    journals: Journals
    watcher: Watcher
    offer: Offer
    history: History
    stop_starting_calls: bool = False  # the client has gone, or the request has failed

    def threads_of(self, journal: Journal) -> set[str]:
        """The ids of the threads that a run's calls count in: its own, and this request's."""
        ours = self.history.thread.id if self.history.thread else ""
        return {journal.record.opened.thread_id, ours} - {""}


@dataclass(slots=True)
class CallGroup:
    """The calls that were made together: those of one reply, or one direct call."""

    journal: Journal
    calls: list[Call]
    sequential: bool = False
    question_id: str | None = None  # one question covers all that the user must approve
    on_update: Callable[[CallUpdated], None] | None = None

    @classmethod
    def of_latest_round(cls, journal: Journal) -> "CallGroup":
        """A run goes on only once a round is settled, so any call of its model's that is open is in the last.
        """
        latest = journal.record.rounds[-1]
        asked = (call.approval.id for call in journal.record.awaiting_the_user if call.approval)
        return cls(journal, list(latest.calls.values()), latest.sequential, next(asked, None))

    def tell(self, call: Call, status: str, **more: Any) -> None:
        """Tell a client that follows the calls of one step."""
        if self.on_update is not None:
            self.on_update(CallUpdated(call.trace() | {"status": status, **more}))
