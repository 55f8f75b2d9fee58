"""Leads one call from whatever state it is in to its result: check it, take the next step, and look again."""

import time
from collections.abc import Sequence

from gateway.core.calls import approvals, earlier, joining
from gateway.core.calls.check import Checked
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.dispatch import Dispatch
from gateway.core.calls.next_step import Step, next_step
from gateway.core.calls.outage import Fallback, in_an_outage, situation_of
from gateway.core.calls.vetting import Vetting
from gateway.core.errors import Outcome, ShuttingDown, ToolFailure
from gateway.core.journal.call import MAY_HAVE_RUN, Call
from gateway.core.journal.entries import CallRefused
from gateway.core.journal.leases import BEAT
from gateway.core.journal.store import ClaimHeld, StoreDown
from gateway.core.policy import once
from gateway.core.policy.rules import Decision
from gateway.core.results.parts import Result
from gateway.core.snapshot import Snapshot

_NOT_RECORDED = ToolFailure(
    Outcome.UNAVAILABLE, "The gateway's store is down, so the call could not be recorded and was not sent."
)


class CallLifecycle:
    def __init__(
        self, call: Call, group: CallGroup, context: CallContext, before: Sequence[Call] = ()
    ) -> None:
        """`before` has the calls that this one runs in order after, and that have had to wait."""
        self._call = call
        self._group = group
        self._journal = group.journal
        self._context = context
        self._before = before
        self._vetting = Vetting(call, group, context, before)
        self._seen = call.started, call.approval  # as they were when we last looked

    async def settle(self) -> None:
        """Returns when the call is settled or must wait beyond this request, or the client has gone."""
        call = self._call
        while not call.is_settled and not self._context.stop_starting_calls:
            self._seen = call.started, call.approval
            if call.is_in_script:
                assert self._context.run_script is not None
                await self._context.run_script(call, self._group, self._context)
                return
            try:
                if call.is_sent and await self._wait_for_earlier_send():
                    continue
                if await self._advance() is Step.PAUSE:
                    return
            except ToolFailure as failure:
                if failure.outcome is Outcome.UNAVAILABLE and call.is_deferred:
                    return  # it stays approved, and is tried again
                await self._refuse(failure)
            except StoreDown:
                if in_an_outage(Step.SEND, situation_of(call, self._journal)) is Fallback.FAIL_THE_REQUEST:
                    await self._journal.save()
                    raise
                await self._refuse(_NOT_RECORDED)

    def _is_unmoved(self) -> bool:
        """The condition of every commit: nobody else has moved the call on since we looked."""
        call = self._call
        return not call.is_settled and (call.started, call.approval) == self._seen

    async def _advance(self) -> Step | None:
        """Take one step, and say which. None if the call moved on while it was being checked."""
        call, context = self._call, self._context
        with context.snapshot.newest() if self._vetting.is_held else context.snapshot as snapshot:
            checked = await self._vetting.check(snapshot)
            if not self._is_unmoved():
                return None
            decision, now = checked.decision, time.time()
            behind_question = not all(other.is_settled for other in self._before)
            step = next_step(call.state(now), call.approval, decision, behind_question=behind_question)
            if step is Step.ASK and decision.approver == "user" and self._is_the_question_full():
                step = Step.PAUSE  # it will be in the next one
            if step is Step.SEND:
                await self._send(checked, snapshot)

        # The snapshot has been let go, so that a long wait doesn't keep an old configuration's servers open.
        if step is Step.REFUSE:
            await self._refuse(ToolFailure(Outcome.DENIED, decision.reason), is_in_doubt=decision.in_doubt)
        elif step is Step.ASK:
            await self._ask(decision)
        elif step is Step.AWAIT_OPERATOR and call.approval is not None:
            if context.journals.is_shutting_down:  # the approval stands, and a retry finds it at any replica
                raise ShuttingDown
            await self._journal.wait_for_change(call.approval.expires - now)
        return step

    async def _ask(self, decision: Decision) -> None:
        group, context, report = self._group, self._context, self._vetting.report
        if not self._can_ask(decision):
            message = f"The {decision.approver} must approve it, and can't be asked in this request."
            raise ToolFailure(Outcome.DENIED, f"{decision.reason} {message}")
        if self._journal.store_was_down:
            raise StoreDown

        approval_id = approvals.new_id()
        provided = self._is_unmoved
        if decision.approver == "user":
            approval_id, provided = group.question_id(approval_id), self._still_fits_the_question
            await earlier.close_questions_about(report, context)
        asked = approvals.entry_for(self._call, report, decision, approval_id, context.snapshot.limits)
        ask = approvals.ask if decision.wait else joining.ask_or_join
        if await ask(self._journal, asked, provided, context):
            group.tell(self._call, "waiting", waiting_for=decision.approver, reason=decision.reason)

    def _can_ask(self, decision: Decision) -> bool:
        if decision.approver == "user":
            return self._context.can_ask_the_user_about(self._journal)
        if decision.wait:
            return self._context.request.can_wait
        return not self._vetting.report.is_script  # which can't run with no request

    def _is_the_question_full(self) -> bool:
        asked = self._journal.record.awaiting_the_user
        return len(asked) >= self._context.snapshot.limits.max_calls_per_round

    def _still_fits_the_question(self) -> bool:
        return self._is_unmoved() and not self._is_the_question_full()

    async def _send(self, checked: Checked, judged_by: Snapshot) -> None:
        call, is_held = self._call, self._vetting.is_held

        def is_still_permitted() -> bool:
            """The call may wait for room at its server, and much can change meanwhile."""
            if is_held and (
                judged_by is not judged_by.newest() or self._vetting.lost_access(checked.tool, judged_by)
            ):
                return False
            return self._is_unmoved() and call.refusal(time.time()) is None

        quotas = judged_by.access.quotas_of(self._context.request.caller)
        try:
            await Dispatch(call, checked, self._group, self._context, quotas).send(
                self._vetting.report, is_still_permitted
            )
        except ClaimHeld:
            raise once.repeat(judged_by.policy, checked.tool.names) from None

    async def _refuse(self, failure: ToolFailure, *, is_in_doubt: bool = False) -> None:
        """End the call without sending it.

        `is_in_doubt`: it is refused only because a rule failed to evaluate.
        """
        call, journal = self._call, self._journal
        fallback = in_an_outage(Step.REFUSE, situation_of(call, journal, is_in_doubt=is_in_doubt))
        if journal.store_was_down and fallback is Fallback.FAIL_THE_REQUEST:
            raise StoreDown
        entry = CallRefused(
            call.ref, self._vetting.report, self._result_of(failure), seen_start=self._seen[0]
        )
        withdrawal = approvals.withdrawal(call, journal.record)
        try:
            if not await journal.commit([entry], self._is_unmoved, withdrawal):
                return
        except StoreDown:
            if fallback is Fallback.FAIL_THE_REQUEST:
                raise
            journal.stage(entry, *withdrawal)
        self._context.watcher.call_ended(call)
        self._group.tell(call, "done")

    def _result_of(self, failure: ToolFailure) -> Result:
        """If the call was sent once before, any refusal would say that it never ran, which may be untrue."""
        if self._seen[0] is not None:
            return MAY_HAVE_RUN
        if refusal := self._call.refusal(time.time()):
            failure = ToolFailure(Outcome.DENIED, refusal)
        return self._context.snapshot.results.of_refusal(failure)

    async def _wait_for_earlier_send(self) -> bool:
        """Wait a moment for a call that another attempt sent.

        False if no result can come, and it may go again.
        """
        call, tool = self._call, self._context.tool_of(self._call)
        result_may_come = await earlier.result_may_come(call, self._context)
        await self._journal.wait_for_change(BEAT if result_may_come else 0)
        if call.result is not None:
            self._group.tell(call, "done")
        if result_may_come or not self._is_unmoved():
            return True
        if not (call.report.only_reads or (tool and tool.read_only)):
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, "It was sent by a process that has died.")
        return False
