"""The marks by which later requests find a run that has no delivered answer to be known by."""

from msgspec import Struct

from gateway.core.journal import marks
from gateway.core.journal.leases import RETRY_WINDOW
from gateway.core.journal.marks import Stage
from gateway.core.journal.record import Record
from gateway.core.journal.store import Mark

SDK_RETRY_WINDOW = 10.0  # after a delivery


def sdk_retry_window(record: Record) -> float:
    """For how many seconds after its delivery an SDK's retry shares a run's calls.

    With no user and no thread, a late retry may be anyone's, and must not be given another's results.
    """
    is_one_person = record.caller.is_one_person or record.opened.thread
    return RETRY_WINDOW if is_one_person and record.may_have_changed_something else SDK_RETRY_WINDOW


class RetryIndex(Struct, frozen=True):
    request: str  # its fingerprint, by which a retry finds the run
    place: str | None  # where it stands in its conversation, by which the next turn does
    retention: float
    depth: int = 0  # how many messages the request has, apart from asides

    def on_opening(self, run_id: str) -> list[Mark]:
        return [marks.retried(self.request, run_id, Stage.OPEN, self.retention)]

    def on_first_call(self, run_id: str) -> list[Mark]:
        resumable = marks.retried(self.request, run_id, Stage.RESUMABLE, self.retention)
        return [resumable, *self._at_its_place(run_id)]

    def on_ending(self, record: Record, *, delivered: bool) -> list[Mark]:
        lingering = marks.retried(self.request, record.id, Stage.DELIVERED, sdk_retry_window(record))
        if not record.calls:
            return [lingering.removal()]
        if not delivered:
            return []
        may_change = record.may_have_changed_something or any(
            call.is_deferred for call in record.calls.values()
        )
        if self.place and record.opened.thread and may_change:
            return [lingering, marks.regenerable(self.place, record.id, self.depth, self.retention)]
        return [lingering, *(mark.removal() for mark in self._at_its_place(record.id))]

    def _at_its_place(self, run_id: str) -> list[Mark]:
        return [marks.undelivered(self.place, run_id, self.retention)] if self.place else []
