"""Which journal a request writes to: a new one, or that of the run that it repeats."""

import time
from collections.abc import Iterable

from gateway.core.digests import digest
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.entries import RunClaimed, RunEnded, RunOpened, RunTakenOver
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import BEAT, Pulse
from gateway.core.journal.marks import Stage
from gateway.core.journal.record import Record
from gateway.core.journal.serving import PROOF_PAUSE, has_ended_recently, not_served_elsewhere
from gateway.core.journal.store import ClaimHeld, Found, Mark, StoreDown
from gateway.core.jsontext import loads
from gateway.core.memory.fingerprints import Fingerprints, exact_digest
from gateway.core.memory.threads import thread_id_of
from gateway.core.questions import questions
from gateway.core.request import RunRequest
from gateway.core.retries.attempt import ending_in
from gateway.core.retries.index import RetryIndex, sdk_retry_window

NO_SUCH_QUESTION = "no_such_question"  # an error's code

_RESTORED = (
    "This request had no answer yet when a backup was taken, and the gateway was restored from that. "
    "It may have gone on to make more calls; check before you ask anew."
)
_MAX_TWINS = 8  # of the identical runs, an SDK's retry looks at the newest


async def open_journal(
    request: RunRequest,
    journals: Journals,
    prints: Fingerprints,
    found: Found | None,
    place: str | None = None,
    depth: int = 0,
) -> Journal:
    """The journal for a request. One that we don't own holds the answer already.

    `found` has the marks under `prints.request`, and is None if the store is down. `place` is where
    the request stands in its conversation.
    """
    journal = None
    if found is not None:
        try:
            if request.idempotency_key is not None:
                journal = await _by_idempotency_key(request, journals, prints, found)
            elif prints.request in found:
                journal = await _resume(request, _resumable(found, prints), journals)
                if journal is None and request.sdk_retries:
                    twins = await _not_refused_since(request, found[prints.request], journals)
                    journal = await _share(twins, journals, thread_id_of(request))
        except StoreDown:
            found = None
    journal = journal or _new(request, journals, prints)
    journal.retry_index = RetryIndex(prints.request, place, journals.retention, depth)
    journal.store_was_down = found is None
    return journal


def show_to_retries(request: RunRequest, journal: Journal, journals: Journals) -> None:
    """Store an SDK's run at once. Its next try may come before the first call, and must not make that too."""
    if request.sdk_retries is None or not journal.is_owner or journal.store_was_down:
        return
    if journal.record.resumable:
        journal.become_findable()
    elif journal.retry_index is not None:
        journal.stage_marks(journal.retry_index.on_opening(journal.record.id))
        journal.require_durable()
    journals.work.spawn(journal.save())


async def resume_at_question(request: RunRequest, journals: Journals, prints: Fingerprints) -> Journal:
    """The journal of the direct call whose question the request replies to. It must repeat that call."""
    assert request.consent is not None
    asked = request.consent.approval_id
    found = await journals.store.lookup([asked]) if questions.is_id(asked) else {}
    for journal in (await journals.load(found.get(asked, {}).values())).values():
        if _asked_about(journal.record, request, prints):
            while not await _take_over(journal, journals, even_if_delivered=True):
                await journal.wait_for_change(PROOF_PAUSE)
            journal.retry_index = RetryIndex(prints.request, None, journals.retention)
            return journal
    raise GatewayError(400, "No question was asked about this call.", code=NO_SUCH_QUESTION)


def _asked_about(record: Record, request: RunRequest, prints: Fingerprints) -> bool:
    opened = record.opened
    if (opened.api, opened.caller, opened.thread_id) != (request.api, prints.caller, thread_id_of(request)):
        return False
    assert request.call is not None
    (call,) = record.calls.values()
    asked, repeated = (digest(loads(written)) for written in (call.written, request.call.arguments))
    return (call.name, asked) == (request.call.name, repeated)


def is_in_retry_window(record: Record, owner: Pulse, now: float) -> bool:
    """Whether an identical request may still resume a run that has lost its client or its process."""
    for call in record.calls.values():
        if call.approval and call.approval.approver == "operator" and call.may_yet_start(now):
            return True
    return has_ended_recently(record, owner, now)


def _new(request: RunRequest, journals: Journals, prints: Fingerprints) -> Journal:
    opening = RunOpened.by(request.caller, journals.lease.process, request.api, request.model, request.thread)
    opening.caller, opening.thread_id = prints.caller, thread_id_of(request)
    return journals.open(request.id, opening)


async def _by_idempotency_key(
    request: RunRequest, journals: Journals, prints: Fingerprints, found: Found
) -> Journal:
    """The run that the key stands for, once it has an answer or can be resumed.

    A new key gets a run first.
    """
    assert request.idempotency_key is not None
    key = marks.idempotency_key(prints.caller, request.idempotency_key)
    exact = exact_digest(request)
    while True:
        claimed = (await journals.store.lookup([key])).get(key, {})
        if any(body != exact for body in claimed.values()):
            message = "This Idempotency-Key was used before, with another request."
            raise GatewayError(422, message, code="idempotency_key_reused")
        if not claimed:
            resumed = await _resume(request, _resumable(found, prints), journals)
            journal = resumed or _new(request, journals, prints)
            if await _claim(
                journal, journals, marks.idempotent(key, journal.record.id, exact, journals.retention)
            ):
                return journal
            continue
        if (claimant := next(iter((await journals.load(claimed)).values()), None)) is None:
            raise GatewayError(409, "The run that this Idempotency-Key stands for is no longer stored.")
        if claimant.record.answer and claimant.record.answer.repeatable:
            return claimant
        if resumed := await _resume(request, claimed, journals, at_any_age=True):
            return resumed
        await claimant.wait_for_change(BEAT)


async def _claim(journal: Journal, journals: Journals, claim: Mark) -> bool:
    try:
        return await journal.commit([RunClaimed()], claims=[claim])
    except ClaimHeld:
        if journal.attempt:  # a run that we had just taken over; a new one was never stored
            journals.end(journal, RunEnded(409, error="Another request holds its Idempotency-Key."))
        return False
    except BaseException as error:
        journals.end(journal, ending_in(error))
        raise


def _resumable(found: Found, prints: Fingerprints) -> list[str]:
    return [run for run, stage in found.get(prints.request, {}).items() if stage == Stage.RESUMABLE]


async def _resume(
    request: RunRequest, run_ids: Iterable[str], journals: Journals, *, at_any_age: bool = False
) -> Journal | None:
    """Take over the oldest of these runs that has lost its client, if there is one."""
    loaded = await journals.load(run_id for run_id in run_ids if not journals.is_serving(run_id))
    ours = [
        journal
        for _, journal in sorted(loaded.items())
        if at_any_age or not (_may_be_anothers(journal.record, request) or _is_stale(journal.record, request))
    ]
    async for journal, owner in not_served_elsewhere(ours, journals):
        if journal.record.delivered:
            continue
        is_recent = at_any_age or is_in_retry_window(journal.record, owner, time.time())
        if is_recent and await _take_over(journal, journals):
            return journal
    return None


def _may_be_anothers(record: Record, request: RunRequest) -> bool:
    """Whether the run may be another person's. Where no user is named, only threads tell people apart."""
    ours, theirs = thread_id_of(request), record.opened.thread_id
    return bool(ours and theirs) and ours != theirs and not request.caller.is_one_person


def _is_stale(record: Record, request: RunRequest) -> bool:
    """Whether the run has only read, and the client wants to see things as they are now."""
    calls = record.calls.values()
    return request.wants_fresh_reads and all(call.runner and call.report.only_reads for call in calls)


async def _not_refused_since(request: RunRequest, run_ids: Iterable[str], journals: Journals) -> list[str]:
    """If a later first try at the same request got an error, the SDK is retrying that, and not these runs."""
    if request.refusal_key is None:
        return list(run_ids)
    refused = (await journals.store.lookup([request.refusal_key])).get(request.refusal_key, {}).get("", "")
    return [run_id for run_id in run_ids if run_id >= refused]


async def _share(run_ids: Iterable[str], journals: Journals, thread_id: str) -> Journal | None:
    """The run that an SDK's retry repeats: one that was just delivered, or one that is still being served.

    In the second case this waits until that run ends.
    """
    for _, journal in sorted((await journals.load(sorted(run_ids)[-_MAX_TWINS:])).items(), reverse=True):
        if journal.record.opened.thread_id == thread_id and await _take_over_when_free(journal, journals):
            return journal
    return None


async def _take_over_when_free(journal: Journal, journals: Journals) -> bool:
    """Wait until nobody serves the run, and take it over. False if it ended too long ago to be ours."""
    record, was_connected = journal.record, False
    while True:
        owner = None
        if not journals.is_serving(record.id):
            _, owner = await anext(not_served_elsewhere([journal], journals), (None, None))
        if owner is None:
            await journal.wait_for_change(BEAT)
        elif not (was_connected or _was_just_delivered(record) or _has_just_broken_off(record, owner)):
            return False
        elif await _take_over(journal, journals, even_if_delivered=True):
            return True
        was_connected = True


def _has_just_broken_off(record: Record, owner: Pulse) -> bool:
    """The marks said that the run had made no call, but it may have made one and failed since."""
    return record.resumable and not record.delivered and is_in_retry_window(record, owner, time.time())


def _was_just_delivered(record: Record) -> bool:
    ending = record.ending
    return ending is not None and ending.delivered and time.time() - ending.time < sdk_retry_window(record)


async def _take_over(journal: Journal, journals: Journals, *, even_if_delivered: bool = False) -> bool:
    """Become the run's owner. False if another request has it, or was quicker.

    From then on the old owner can write nothing but the results of its calls under way.
    """
    record = journal.record
    if record.ending is not None and record.ending.is_final:
        raise GatewayError(409, _RESTORED, code="run_not_resumable", headers={"x-should-retry": "false"})
    if journals.is_serving(record.id) or (record.id in journals.connected and not even_if_delivered):
        return False
    attempt = record.attempt + 1
    entry = RunTakenOver(attempt, journals.lease.process, time.time())

    def is_free() -> bool:
        return record.attempt < attempt and (even_if_delivered or not record.delivered)

    journals.connected[record.id] = journal
    try:
        won = await journal.commit([entry], is_free)
    except BaseException as error:  # the commit may have been made, and others must not wait for us
        journal.attempt = attempt
        journals.end(journal, ending_in(error))
        raise
    if won:
        journal.attempt = attempt
    else:
        journals.disconnect(journal)
    return won
