"""What the calls of one request are judged with, and whom they report to."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from gateway.core.catalog.catalog import CatalogTool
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
    # Takes a script as far as it can go. Scripts make calls, so this part of the core can't import them.
    run_script: "Callable[[Call, CallGroup, CallContext], Awaitable[None]] | None" = None

    def tool_of(self, call: Call) -> CatalogTool | None:
        """The tool that a call names, if it is on offer."""
        return self.offer.tool_of(call.name, in_a_script=call.parent is not None)

    def can_ask_the_user_about(self, journal: Journal) -> bool:
        """A question is an answer.

        So it can be about the request's own run, or one that its yes has resumed.
        """
        replied_to = self.history.replied_to
        is_ours = journal.is_owner or (replied_to is not None and replied_to.journal is journal)
        return self.request.can_ask_user and is_ours

    def threads_of(self, journal: Journal) -> set[str]:
        """The ids of the threads that a run's calls count in: its own, and this request's."""
        ours = self.history.thread.id if self.history.thread else ""
        return {journal.record.opened.thread_id, ours} - {""}


@dataclass(slots=True)
class CallGroup:
    """The calls that were made together: those of one reply, one direct call, or a script's that are open."""

    journal: Journal
    calls: list[Call]
    sequential: bool = False
    outer: "CallGroup | None" = None  # for a script's calls: the group that the script is in
    _question_id: str | None = None
    on_update: Callable[[CallUpdated], None] | None = None

    @classmethod
    def of_latest_round(cls, journal: Journal) -> "CallGroup":
        """A run goes on only once a round is settled, so the model's open calls are all in the last."""
        latest = journal.record.rounds[-1]
        return cls(journal, list(latest.calls.values()), latest.sequential)

    def question_id(self, new_id: str) -> str:
        """One question covers all that the user must approve, be it within a script."""
        if self.outer is not None:
            return self.outer.question_id(new_id)
        asked = (call.approval.id for call in self.journal.record.awaiting_the_user if call.approval)
        self._question_id = self._question_id or next(asked, new_id)
        return self._question_id

    def tell(self, call: Call, status: str, **more: Any) -> None:
        """Tell a client that follows the calls of one step."""
        if self.outer is not None:
            self.outer.tell(call, status, **more)
        elif self.on_update is not None:
            self.on_update(CallUpdated(call.trace() | {"status": status, **more}))
