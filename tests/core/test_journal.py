"""Several writers, one journal."""

import asyncio
import time

import pytest

from gateway.core.calls import operators
from gateway.core.calls.trail import Trail
from gateway.core.errors import GatewayError
from gateway.core.journal.call import NOT_RUN
from gateway.core.journal.entries import (
    Approval,
    ApprovalAsked,
    ApprovalDecided,
    CallAbandoned,
    CallFinished,
    CallNotSent,
    CallRefused,
    CallStarted,
    CheckReport,
    ModelReplied,
    QuestionShown,
    RunAnswered,
    RunEnded,
    RunOpened,
    RunTakenOver,
)
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import Pulse
from gateway.core.journal.record import Record
from gateway.core.journal.store import Mark
from gateway.core.memory.rounds import Trimming, replay
from gateway.core.messages.message import ASSISTANT, Message, ToolCall
from gateway.core.policy.settings import Limits
from gateway.core.results.parts import Result, TextPart
from gateway.store.sqlite import SqliteStore

RUN, REF = "run_1", "run_1-0-0-0"
APPROVAL = "apr-" + "1" * 24
PING = ModelReplied(0, Message(ASSISTANT, [ToolCall("call_1", "ping", "{}")]))
DONE = Result("ok", [TextPart("pong")])


@pytest.fixture
async def processes(tmp_path):
    pair = [Journals(SqliteStore(tmp_path / "state.db"), 60) for _ in range(2)]
    yield pair
    for journals in pair:
        await journals.close()


@pytest.fixture
async def writers(processes):
    """A run's owner, and a guest in another process."""
    owner = processes[0].open(RUN, RunOpened("first", "chat"))
    await owner.commit([PING])
    return owner, (await processes[1].load([RUN]))[RUN]


def folded(*entries):
    record = Record(RUN)
    for entry in (RunOpened("first", "chat"), PING, *entries):
        record.apply(entry)
    return record


def started(time):
    return CallStarted(REF, CheckReport(), "first", time)


def asked(approval_id=APPROVAL, approver="user"):
    return ApprovalAsked(REF, CheckReport(), Approval(approval_id, approver, "", time.time() + 60))


async def test_a_condition_is_checked_again_when_another_writer_got_there_first(writers):
    async def start(journal):
        return await journal.commit([started(1)], lambda: journal.record.calls[REF].is_unsent)

    assert sorted(await asyncio.gather(*map(start, writers))) == [False, True]


async def test_a_replaced_owner_can_commit_nothing(writers):
    owner, guest = writers
    await guest.commit([RunTakenOver(1, "second", 0)])
    for step in (owner.commit([started(1)]), owner.refresh()):
        with pytest.raises(GatewayError, match="taken over"):
            await step
    await guest.refresh()
    assert guest.record.calls[REF].is_unsent


async def test_of_what_a_replaced_owner_staged_only_results_count(writers):
    owner, guest = writers
    await owner.commit([started(1)])
    await guest.commit([RunTakenOver(1, "second", 0)])
    for entry in (CallFinished(REF, DONE), RunAnswered("stop"), RunEnded(200, delivered=True)):
        owner.stage(entry)
    await owner.save()
    await guest.refresh()
    assert (guest.record.calls[REF].result, guest.record.answer, guest.record.ending) == (DONE, None, None)


async def test_a_waiter_is_woken_by_another_process(writers):
    owner, guest = writers
    waiting = asyncio.create_task(guest.wait_for_change(3600))
    await owner.commit([started(1)])
    await asyncio.wait_for(waiting, 20)
    assert guest.record.calls[REF].started == 1


async def test_of_two_operators_at_two_replicas_only_the_first_decides(processes, writers):
    await writers[0].commit([asked(approver="operator")], marks=[Mark(APPROVAL, "", RUN, 60)])
    decisions = (
        operators.decide(journals, [APPROVAL], Limits(), approved=True, by="ann", remark=None)
        for journals in processes
    )
    errors = await asyncio.gather(*decisions, return_exceptions=True)
    assert [error.status for error in errors if isinstance(error, Exception)] == [409]


def test_a_refusal_or_an_abandonment_stored_late_does_not_hide_a_send():
    for late in (CallRefused(REF, CheckReport(), NOT_RUN, seen_start=None), CallAbandoned(REF)):
        assert folded(started(1), late, CallFinished(REF, DONE)).calls[REF].result == DONE


def test_only_its_own_start_is_undone():
    assert folded(started(1), CallNotSent(REF, 1)).calls[REF].is_unsent
    assert not folded(started(2), CallNotSent(REF, 1)).calls[REF].is_unsent


def test_an_entry_that_is_repeated_counts_once():
    no, yes = (ApprovalDecided(REF, approved, "user", 9) for approved in (False, True))
    record = folded(PING, question := asked(), no, question, yes, QuestionShown(REF, 99))
    assert len(record.rounds) == 1
    assert (record.calls[REF].approval.approved, record.calls[REF].approval.expires) == (False, 9)
    assert folded(started(1), CallFinished(REF, DONE), CallFinished(REF, NOT_RUN)).calls[REF].result == DONE
    assert folded(RunTakenOver(2, "third", 0), RunTakenOver(1, "second", 0)).owner == "third"


def test_a_call_with_no_result_is_never_replayed_as_unsent_if_it_was_sent():
    assert "outcome_unknown" in replay(folded(started(1)).rounds[0], Trimming())[1].text
    assert "was not run" in replay(folded().rounds[0], Trimming())[1].text


async def test_what_is_staged_comes_after_what_others_wrote_first(writers):
    owner, guest = writers
    await guest.commit([started(1)])
    owner.stage(CallNotSent(REF, 1))
    await owner.save()
    await guest.refresh()
    assert owner.record.calls[REF].is_unsent and guest.record.calls[REF].is_unsent


def test_an_earlier_attempts_answer_is_not_the_status_of_a_later_one():
    record = folded(RunAnswered("stop"), RunEnded(499), RunTakenOver(1, "second", 0))
    assert Trail({"second": Pulse("alive", True)}, 0).status(record) == (None, None)
