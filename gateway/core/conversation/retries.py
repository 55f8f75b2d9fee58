"""Which journal a request writes to: a new one, or that of the run that it repeats."""

import asyncio
import time
from collections.abc import Iterable

from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.digests import digest
from gateway.core.errors import GatewayError, excerpt
from gateway.core.journal.journal import POLL, Journal, load
from gateway.core.journal.process import RETRY_WINDOW, Process
from gateway.core.journal.store import Found, Mark, StoreDown, Taken
from gateway.core.request import RunRequest

_PROOF_TIMEOUT = 10.0


async def open_journal(
    request: RunRequest, process: Process, prints: Fingerprints, found: Found | None
) -> Journal:
    """`found` has the marks under `prints.request`. A journal that we don't own holds the answer already."""
    journal = None
    if found is not None:
        try:
            if request.idempotency_key is not None:
                journal = await _by_idempotency_key(request, process, prints, found)
            elif prints.request in found:
                journal = await _resume(found[prints.request], process, RETRY_WINDOW)
        except StoreDown:
            found = None
    journal = journal or _new(request, process, prints)
    journal.retry_key, journal.store_was_down = prints.request, found is None
    return journal


def _new(request: RunRequest, process: Process, prints: Fingerprints) -> Journal:
    journal, caller = Journal(process, request.id), request.caller
    journal.open(
        api=request.api,
        caller=prints.caller,
        key=caller.key_name,
        agent=caller.agent_id,
        user=caller.user,
        model=excerpt(request.agent.model_id if request.agent else request.body.get("model", "")),
    )
    return journal


async def _by_idempotency_key(
    request: RunRequest, process: Process, prints: Fingerprints, found: Found
) -> Journal:
    key = "idempotent:" + digest([prints.caller, request.idempotency_key])
    exact = digest([request.api, request.scope.narrowed, request.body, *request.also])
    while True:
        claimed = (await process.store.lookup([key])).get(key, {})
        if any(body != exact for body in claimed.values()):
            message = "This Idempotency-Key was used before, with another request."
            raise GatewayError(422, message, code="idempotency_key_reused")
        if not claimed:
            resumed = await _resume(found.get(prints.request, ()), process, RETRY_WINDOW)
            journal = resumed or _new(request, process, prints)
            if await _claim(journal, Mark(key, journal.record.id, exact, process.retention)):
                return journal
            continue
        if (claimant := next(iter((await load(process, claimed)).values()), None)) is None:
            raise GatewayError(409, "The run that this Idempotency-Key stands for is no longer stored.")
        if "whole" in (claimant.record.answer or ()):
            return claimant
        if resumed := await _resume(claimed, process, process.retention):
            return resumed
        await asyncio.sleep(POLL)


async def _claim(journal: Journal, claim: Mark) -> bool:
    journal.connect()
    try:
        return await journal.commit(
            [{"kind": "claimed", "attempt": journal.attempt}], lambda: True, claims=[claim]
        )
    except Taken as error:
        if journal.attempt:
            journal.end(error)  # a run that we had just taken over
        else:
            journal.disconnect()  # a new run that was never stored
        return False
    except BaseException as error:
        journal.end(error)
        raise


async def _resume(run_ids: Iterable[str], process: Process, window: float) -> Journal | None:
    for _, journal in sorted((await load(process, run_ids)).items()):
        if await _is_abandoned(journal, process, window) and await _take_over(journal, process):
            return journal
    return None


async def _is_abandoned(journal: Journal, process: Process, window: float) -> bool:
    """Whether the run has failed, or lost its client or its process, within the window."""
    record, first_beat = journal.record, None
    deadline = time.monotonic() + _PROOF_TIMEOUT
    while record.ending is None and record.owner != process.id and time.monotonic() < deadline:
        owner = record.owner
        pulse = await process.pulse(owner)
        await journal.refresh()
        if record.ending is not None or record.owner != owner:
            first_beat = None
        elif pulse.beat is None:
            return pulse.recent or window > RETRY_WINDOW
        elif pulse.beat != (first_beat := first_beat or pulse.beat):
            return False  # its process is alive, and would have told us had the client gone
        else:
            await asyncio.sleep(POLL)
    return record.ending is None or (not record.delivered and time.time() - record.ending["time"] < window)


async def _take_over(journal: Journal, process: Process) -> bool:
    """The old owner is fenced off: from now on only the results of its calls under way count."""
    record = journal.record
    if record.id in process.connected:
        return False
    attempt = record.attempt + 1
    entry = {"kind": "resumed", "attempt": attempt, "owner": process.id, "time": time.time()}
    journal.connect()
    try:
        won = await journal.commit([entry], lambda: record.attempt < attempt and not record.delivered)
    except BaseException as error:  # the commit may have been made, and others must not wait for us
        journal.attempt = attempt
        journal.end(error)
        raise
    if won:
        journal.attempt = attempt
    else:
        journal.disconnect()
    return won
