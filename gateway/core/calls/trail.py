"""Where each run and call stands, as the audit trail tells it.

Much that ends a call writes no entry: an approval lapses, a client never retries, a process dies. So a
call's standing is worked out from its record, the time, and which processes are alive.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from gateway.core.errors import HUNG_UP, Outcome
from gateway.core.journal.call import MAY_HAVE_RUN, Call, State
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import Pulse
from gateway.core.journal.record import Record
from gateway.core.results.parts import Result
from gateway.core.retries.opening import is_in_retry_window


class Shown(StrEnum):
    """A call's `state` in the audit trail."""

    WAITING = "waiting"  # for an approver, or for its turn
    APPROVED = "approved"  # and not yet sent
    RUNNING = "running"
    DONE = "done"  # it has an outcome
    ABANDONED = "abandoned"  # it never ran and never will


class Standing(NamedTuple):
    state: Shown
    result: Result | None = None


@dataclass(frozen=True)
class Trail:
    """Reads records as of one moment."""

    pulses: Mapping[str, Pulse]  # of the processes that own these runs or have sent their calls
    now: float

    @classmethod
    async def of(cls, records: Collection[Record], journals: Journals) -> "Trail":
        owners = {record.owner for record in records}
        runners = {call.runner for record in records for call in record.calls.values() if call.runner}
        return cls(await journals.lease.pulses(owners | runners), time.time())

    def status(self, record: Record) -> tuple[int | None, str | None]:
        """The status that a run's client got, if any yet, and the error's message."""
        if record.ending is not None:
            return record.ending.status, record.ending.error
        if record.answer is not None and record.answer.attempt == record.attempt:
            return record.answer.status, None
        return (
            (None, None)
            if self.pulses[record.owner].beat
            else (HUNG_UP, "The gateway stopped before it answered.")
        )

    def has_lost_its_client(self, record: Record) -> bool:
        """Whether a run that holds a call for an operator has nobody waiting for its answer any more.

        A run that has asked its user has answered already. The request that brought the yes waits instead.
        """
        if record.answer is not None and record.answer.question is not None:
            return False
        return record.ending is not None or self.pulses[record.owner].beat is None

    def standing(self, call: Call, record: Record) -> Standing:
        state = call.state(self.now)
        match state:
            case State.DONE | State.JOINED:
                return Standing(Shown.DONE, call.result)
            case State.IN_SCRIPT if self._can_go_on(record):
                is_waiting = any(inner.state(self.now) is State.WAITING for inner in call.inner)
                return Standing(Shown.WAITING if is_waiting else Shown.RUNNING)
            case State.IN_SCRIPT | State.ABANDONED if call.report.is_script and call.started:
                return Standing(Shown.DONE, call.result_for_the_model)
            case State.ABANDONED:
                return Standing(Shown.ABANDONED)
            case State.SENT:
                return (
                    Standing(Shown.RUNNING) if self._is_running(call) else Standing(Shown.DONE, MAY_HAVE_RUN)
                )
            case State.DECLINED | State.LAPSED:
                return Standing(Shown.DONE, Result.of_failure(Outcome.DENIED, call.refusal(self.now) or ""))
        if not (call.is_deferred or self._can_go_on(record)):
            return Standing(Shown.ABANDONED)
        return Standing(Shown.APPROVED if state is State.APPROVED else Shown.WAITING)

    def _is_running(self, call: Call) -> bool:
        return call.is_sent and call.runner is not None and self.pulses[call.runner].beat is not None

    def _can_go_on(self, record: Record) -> bool:
        """Whether some request may yet start the run's unsent calls."""
        if record.answer is not None and record.answer.question is not None:
            calls = record.calls.values()
            is_open = any(call.approval and self.now < call.approval.expires for call in calls)
            return is_open or any(map(self._is_running, calls))
        owner = self.pulses[record.owner]
        if record.claimed or (record.ending is None and owner.beat):
            return True
        return record.resumable and is_in_retry_window(record, owner, self.now)
