"""Telling whether another process is still serving a run's client.

A process records a hang-up before it next renews its lease. So once its lease is renewed, each of its runs
that has not ended is being served. That takes up to a beat to see, and one wait does for any number of runs.
"""

import time
from collections.abc import AsyncIterator, Sequence

from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import BEAT, RETRY_WINDOW, Pulse
from gateway.core.journal.record import Record

PROOF_PAUSE = BEAT / 4
_PROOF_TIMEOUT = 10.0
_JUST_NOW = Pulse(beat=None, recent=True)


async def not_served_elsewhere(
    runs: Sequence[Journal], journals: Journals
) -> AsyncIterator[tuple[Journal, Pulse]]:
    """Each run that has ended, is our own or has lost its process, with that process's pulse."""
    deadline = time.monotonic() + _PROOF_TIMEOUT
    first_beats: dict[tuple[str, str], str] = {}  # by run and process
    while runs:
        in_doubt = []
        for run in runs:
            is_known = run.record.ending is not None or run.record.owner == journals.lease.process
            if is_known or time.monotonic() > deadline:
                yield run, _JUST_NOW
            else:
                in_doubt.append((run, run.record.owner))
        pulse_of = await journals.lease.pulses({owner for _, owner in in_doubt})
        await journals.refresh([run for run, _ in in_doubt])
        changed, unproven = [], []
        for run, owner in in_doubt:
            if run.record.ending is not None or run.record.owner != owner:
                changed.append(run)
            elif (beat := pulse_of[owner].beat) is None:
                yield run, pulse_of[owner]
            elif beat == first_beats.setdefault((run.record.id, owner), beat):
                unproven.append(run)
        if unproven and not changed:
            await unproven[0].wait_for_change(PROOF_PAUSE)
        runs = changed + unproven


def has_ended_recently(record: Record, owner: Pulse, now: float) -> bool:
    """Whether the run ended, or its process was last seen, within the window for retries."""
    return owner.recent if record.ending is None else now - record.ending.time < RETRY_WINDOW
