"""The marks by which later requests find a run that has no delivered answer to be known by."""

from msgspec import Struct

from gateway.core.journal import marks
from gateway.core.journal.marks import Stage
from gateway.core.journal.record import Record
from gateway.core.journal.store import Mark

SDK_RETRY_WINDOW = 10.0  # after a delivery


class Signposts(Struct, frozen=True):
    request: str  # its fingerprint, by which a retry finds the run
    place: str | None  # where it stands in its conversation, by which the next turn does
    retention: float

    def on_opening(self, run_id: str) -> list[Mark]:
        return [marks.retried(self.request, run_id, Stage.OPEN, self.retention)]

    def on_first_call(self, run_id: str) -> list[Mark]:
        resumable = marks.retried(self.request, run_id, Stage.RESUMABLE, self.retention)
        return [resumable, *self._at_its_place(run_id)]

    def on_ending(self, record: Record, *, delivered: bool) -> list[Mark]:
        lingering = marks.retried(self.request, record.id, Stage.DELIVERED, SDK_RETRY_WINDOW)
        if not record.calls:
            return [lingering.removal()]
        return [lingering, *(mark.removal() for mark in self._at_its_place(record.id))] if delivered else []

    def _at_its_place(self, run_id: str) -> list[Mark]:
        return [marks.undelivered(self.place, run_id, self.retention)] if self.place else []
