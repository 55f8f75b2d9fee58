"""Leads one call from wherever it is to its result: check, decide on the next step, act, and look again.

A call may be met at any stage, since another attempt or another process may have begun it. So each step is
committed on the condition that the call has not moved on since we looked.
"""

import time
from collections.abc import Sequence

from gateway.core.calls import approvals, earlier, joining
from gateway.core.calls.called import Called, called_before
from gateway.core.calls.check import Checked, Circumstances, check, is_as_shown
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.dispatch import Dispatch
from gateway.core.calls.next_step import Step, next_step
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.journal.entries import ApprovalAsked, CallRefused, Findings
from gateway.core.journal.leases import BEAT
from gateway.core.journal.record import MAY_HAVE_RUN, Call
from gateway.core.journal.store import StoreDown, Taken
from gateway.core.policy import once
from gateway.core.policy.rules import Decision
from gateway.core.snapshot import Snapshot
from gateway.core.tools import finder
from gateway.core.tools.catalog import CatalogTool

_NOT_RECORDED = "The gateway's store is down, so the call could not be recorded and was not sent."


class CallLifecycle:
    def __init__(self, call: Call, group: CallGroup, context: CallContext, before: Sequence[Call]) -> None:
        """`before` has the calls that this one runs in order after, and that have had to wait."""
        self._call = call
        self._group = group
        self._journal = group.journal
        self._context = context
        self._before = before
        self._findings = call.findings
        self._seen = call.started, call.approval

    async def settle(self) -> None:
        """Returns when the call is settled or must wait beyond this request, or the client has gone."""
        call = self._call
        while not call.is_settled and not self._context.client_gone:
            self._seen = call.started, call.approval
            try:
                if call.runner is not None and await self._wait_for_earlier_send():
                    continue
                if await self._advance() is Step.PAUSE:
                    return
            except ToolFailure as failure:
                if failure.outcome is Outcome.UNAVAILABLE and call.is_deferred:
                    return  # it stays approved, and is tried again
                await self._refuse(failure)
            except StoreDown:
                if self._another_may_have_sent_it:
                    await self._journal.save()
                    raise
                await self._refuse(ToolFailure(Outcome.UNAVAILABLE, _NOT_RECORDED))

    @property
    def _is_held(self) -> bool:
        """A call that has waited for an approval, its own or another's, meets the newest configuration."""
        return self._call.approval is not None or bool(self._before)

    @property
    def _another_may_have_sent_it(self) -> bool:
        """Whether the run may be a retry for all we know, or another request may have got at the call."""
        return self._journal.store_was_down or self._is_shared

    @property
    def _is_shared(self) -> bool:
        """An approval or an Idempotency-Key invites a second request, which may take the run over unseen."""
        journal = self._journal
        return not journal.is_first_attempt or journal.record.claimed or self._call.approval is not None

    def _is_unmoved(self) -> bool:
        call = self._call
        return not call.is_settled and (call.started, call.approval) == self._seen

    async def _advance(self) -> Step | None:
        call, context = self._call, self._context
        with context.snapshot.newest() if self._is_held else context.snapshot as snapshot:
            checked, now = await self._check(snapshot), time.time()
            if not self._is_unmoved():
                return None
            decision, approval = checked.decision, call.approval
            behind_question = not all(other.is_settled for other in self._before)
            step = next_step(approval, decision, behind_question=behind_question, now=now)
            if step is Step.SEND:
                await self._send(checked, snapshot)
        match step:
            case Step.REFUSE if decision.in_doubt and self._journal.store_was_down:
                raise StoreDown  # the doubt may be the outage's, and the call may have run before it
            case Step.REFUSE:
                raise ToolFailure(Outcome.DENIED, decision.reason)
            case Step.ASK:
                await self._ask(decision)
            case Step.AWAIT_OPERATOR if approval:
                await self._journal.wait_for_change(approval.expires - now)
        return step

    async def _check(self, snapshot: Snapshot) -> Checked:
        """Raises a ToolFailure if the call can't be considered. What is found on the way is kept."""
        call, group, caller = self._call, self._group, self._context.request.caller
        if call.findings.server is None and (offered := self._context.offer.tools.get(call.name)):
            self._findings = Findings(offered.names.server, offered.names.own)
        tool = self._held_tool(snapshot) if self._is_held else self._context.offer.admit(call.name)
        if any(changed.spec.name == tool.names.own for changed in tool.server.withheld):
            raise ToolFailure(Outcome.DENIED, "The tool has changed, and is withheld until it is accepted.")
        if (
            len(group.calls) > (limit := snapshot.limits.max_calls_per_round)
            and call not in group.calls[:limit]
        ):
            raise ToolFailure(Outcome.DENIED, f"At most {limit} calls of one reply are run.")
        if any(other.is_deferred or other.leader_ref for other in self._before):
            raise ToolFailure(
                Outcome.DENIED, "It was to run after a call that awaits approval, so it was not run."
            )
        is_needed = snapshot.policy.reads_called(tool.names)
        called = await called_before(call, group, self._context) if is_needed else Called()
        record = self._journal.record
        in_doubt = self._context.history.calls_in_doubt(record, but=group.calls)
        circumstances = Circumstances(caller, called, bool(record.rounds), in_doubt)
        checked = await check(tool, call.written, snapshot.policy, circumstances)
        if call.approval and not is_as_shown(checked, call.findings):
            raise ToolFailure(Outcome.DENIED, "The call is no longer the one that was put up for approval.")
        rule, ruling = checked.decision.rule, checked.ruling
        if call.approval and checked.decision.action == "allow":  # it keeps the rule that asked
            rule, ruling = call.findings.rule, call.findings.ruling
        self._findings = Findings(
            tool.names.server, tool.names.own, checked.arguments.shown, rule, ruling, checked.only_reads
        )
        return checked

    def _held_tool(self, newest: Snapshot) -> CatalogTool:
        call, context = self._call, self._context
        if call.approval and call.name not in context.offer.tools:
            raise ToolFailure(Outcome.DENIED, "The tool is no longer on offer.")
        offered = context.offer.admit(call.name)
        tool = (
            offered if offered.names.server == finder.SERVER else newest.toolbox.catalog.tools.get(call.name)
        )
        if tool is None or tool.names[:2] != offered.names[:2]:
            raise ToolFailure(Outcome.DENIED, "The tool or its server no longer exists.")
        if refusal := self._lost_access(tool, newest):
            raise ToolFailure(Outcome.DENIED, refusal)
        return tool

    def _lost_access(self, tool: CatalogTool, newest: Snapshot) -> str | None:
        """Why the caller may no longer use the tool. A stored agent can change within one snapshot."""
        if tool.names.server == finder.SERVER:
            return None
        return newest.access.refusal(
            self._context.request.caller, tool.names, plugin=tool.server.options.plugin
        )

    async def _ask(self, decision: Decision) -> None:
        group, context = self._group, self._context
        asks_user = decision.approver == "user"
        can_ask_user = context.request.can_ask_user and self._journal.is_owner
        if not (can_ask_user if asks_user else context.request.can_wait or not decision.wait):
            message = f"The {decision.approver} must approve it, and can't be asked in this request."
            raise ToolFailure(Outcome.DENIED, f"{decision.reason} {message}")
        if self._journal.store_was_down:
            raise StoreDown
        approval_id = approvals.new_id()
        if asks_user:
            approval_id = group.question_id = group.question_id or approval_id
            await earlier.close_questions_about(self._findings, context)
        asked = approvals.entry_for(
            self._call, self._findings, decision, approval_id, context.snapshot.limits
        )
        if not decision.wait:
            await self._defer(asked)
        elif await approvals.ask(self._journal, asked, self._is_unmoved, context):
            group.report(self._call, "waiting", waiting_for=decision.approver, reason=decision.reason)

    async def _defer(self, asked: ApprovalAsked) -> None:
        """Put the call before the operators with no request waiting, unless the same call is there."""
        call, journal, context = self._call, self._journal, self._context
        claims = joining.lead_claims(asked, journal, context)
        if leader := await joining.find_leader(asked, claims, journal, context):
            has_moved = await joining.join(asked, leader, journal, self._is_unmoved, context)
        else:
            try:
                has_moved = await approvals.ask(journal, asked, self._is_unmoved, context, claims)
            except Taken:
                return  # by the same call, which the next look will find
        if has_moved:
            self._group.report(call, "waiting", waiting_for="operator", reason=asked.approval.reason)

    async def _send(self, checked: Checked, judged_by: Snapshot) -> None:
        call, is_held = self._call, self._is_held

        def is_still_permitted() -> bool:
            """The call may wait for room at its server, and much can change meanwhile."""
            if is_held and (
                judged_by is not judged_by.newest() or self._lost_access(checked.tool, judged_by)
            ):
                return False
            return self._is_unmoved() and not (call.approval and call.approval.refusal(time.time()))

        quotas = judged_by.access.quotas_of(self._context.request.caller)
        try:
            await Dispatch(call, checked, self._group, self._context, quotas).send(
                self._findings, is_still_permitted
            )
        except Taken:
            raise once.repeat(judged_by.policy, checked.tool.names) from None

    async def _refuse(self, failure: ToolFailure) -> None:
        """End the call without sending it. If it was sent before, no other reason would be the truth."""
        call, seen_start = self._call, self._seen[0]
        if call.approval and (refusal := call.approval.refusal(time.time())):
            failure = ToolFailure(Outcome.DENIED, refusal)
        result = self._context.snapshot.results.of_refusal(failure) if seen_start is None else MAY_HAVE_RUN
        entry = CallRefused(call.ref, self._findings, result, seen_start)
        withdrawal = approvals.withdrawal(call, self._journal.record)
        try:
            if not await self._journal.commit([entry], self._is_unmoved, withdrawal):
                return
        except StoreDown:
            if self._is_shared:
                raise  # we can't see whether another request has sent it meanwhile
            self._journal.stage(entry, *withdrawal)
        self._context.watcher.call_ended(call)
        self._group.report(call, "done")

    async def _wait_for_earlier_send(self) -> bool:
        """Wait a moment for a call that was sent before. False if no result can come, and it may go again."""
        call, tool = self._call, self._context.offer.tools.get(self._call.name)
        result_may_come = await earlier.result_may_come(call, self._context)
        await self._journal.wait_for_change(BEAT if result_may_come else 0)
        if call.result is not None:
            self._group.report(call, "done")
        if result_may_come or not self._is_unmoved():
            return True
        if not (call.findings.only_reads or (tool and tool.read_only)):
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, "It was sent by a process that has died.")
        return False
