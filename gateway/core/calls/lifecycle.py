"""The phases of a call: resolve, parse, normalise, validate, decide, approve, run, check, record.

A call may be met at any stage, since another attempt or another process may have begun it. So each step
is committed on the condition that the call has not moved on, and then the call is looked at afresh.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

from gateway.core.calls import approvals
from gateway.core.calls.context import Context
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.events import CallUpdated
from gateway.core.journal.journal import POLL, Journal
from gateway.core.journal.process import LEASE
from gateway.core.journal.record import Call
from gateway.core.journal.store import Mark, StoreDown, Taken
from gateway.core.jsontext import Json, dumps
from gateway.core.messages import arguments_of
from gateway.core.policy import once
from gateway.core.policy.rules import Decision, Facts
from gateway.core.tools import finder
from gateway.core.tools.catalog import CatalogTool
from gateway.core.tools.results import check_output, result_fields
from gateway.core.tools.types import Invocation, Output

_ALLOW = Decision("allow")
_STORE_DOWN = "The gateway's store is down, so the call could not be recorded and was not sent."
_DIED = "The gateway stopped while this call was under way. It may have run; check before you repeat it."


class Calls:
    """Takes the calls of a journal's latest round through their phases."""

    def __init__(
        self, journal: Journal, context: Context, tell: Callable[[CallUpdated], None] | None
    ) -> None:
        self.client_gone = False
        self._journal = journal
        self._context = context
        self._snapshot = context.snapshot
        self._tell = tell
        self._ours = [call for call in journal.record.rounds[-1].calls if call.ours]
        self._question: str | None = None
        for call in self._ours:
            if call.server is None and (tool := context.offer.tools.get(call.name)):
                call.server, call.tool = tool.names.server, tool.names.own
            if call.approval and call.awaits("user"):
                self._question = call.approval.id

    async def settle(self, call: Call, *, held: bool) -> None:
        """Ends with an outcome, unless the call awaits the user or is `held` behind one that does."""
        while call.outcome is None and not self.client_gone:
            unmoved = _unmoved(call)
            try:
                if not await self._step(call, unmoved, held):
                    return
            except StoreDown:
                await self._refuse(call, ToolFailure(Outcome.UNAVAILABLE, _STORE_DOWN), unmoved)
            except ToolFailure as failure:
                await self._refuse(call, failure, unmoved)

    async def _step(self, call: Call, unmoved: Callable[[], bool], held: bool) -> bool:
        if call.runner is not None:
            if await self._is_under_way(call):
                return True
            if not ((known := self._context.offer.tools.get(call.name)) and known.read_only):
                raise ToolFailure(Outcome.OUTCOME_UNKNOWN, _DIED)
        approval = call.approval
        if approval and (refusal := approvals.refusal(approval)):
            raise ToolFailure(Outcome.DENIED, refusal)
        tool, judged = self._check(call)
        facts = self._facts(call, tool, judged)
        decision = self._decide(call, tool, facts)
        claims = once.claim_keys(self._snapshot.policy, facts)
        if approval and approval.approved is None:
            while approval.approver == "operator" and approval.pending and unmoved() and not self.client_gone:
                await self._poll()
            return approval.approver == "operator"
        if decision.action == "ask" and not (
            approval and approval.approver in ("operator", decision.approver)
        ):
            if held and decision.approver == "operator":
                return False
            await self._ask(call, decision)
            return True
        if not held:
            try:
                await self._send(call, tool, claims, unmoved)
            except Taken:
                raise once.repeat(self._snapshot.policy, facts) from None
        return not held

    def _check(self, call: Call) -> tuple[CatalogTool, Json]:
        tool = self._context.offer.admit(call.name)
        if len(self._ours) > (limit := self._snapshot.limits.max_calls_per_round) and not any(
            call is one for one in self._ours[:limit]
        ):
            raise ToolFailure(Outcome.DENIED, f"At most {limit} calls of one reply are run.")
        judged, sent = tool.check(arguments_of(call.wire))
        approved = dumps([call.server, call.tool, call.arguments], sort=True) if call.approval else None
        # In store format 1, a call was put up for approval with every default filled in.
        forms = (dumps([tool.names.server, tool.names.own, form], sort=True) for form in (sent, judged))
        if approved and approved not in forms:
            raise ToolFailure(Outcome.DENIED, "The call is no longer the one that was put up for approval.")
        call.server, call.tool, call.arguments = tool.names.server, tool.names.own, sent
        return tool, judged

    def _facts(self, call: Call, tool: CatalogTool, judged: Json) -> Facts:
        others = [one.tool for one in self._ours if one.tool and one is not call]
        called = self._context.called(self._journal.record)
        return Facts(tool.names, judged, self._context.request.caller, called, others)

    def _decide(self, call: Call, tool: CatalogTool, facts: Facts) -> Decision:
        if tool.names.server == finder.SERVER:
            return _ALLOW
        policy = (self._snapshot.newest if call.approval else self._snapshot).policy
        decision = policy.decide(facts, requires_confirmation=tool.requires_confirmation(facts.arguments))
        if decision.action != "allow" or call.approval is None:
            call.rule = decision.rule
        if decision.action == "deny":
            raise ToolFailure(Outcome.DENIED, decision.reason)
        return decision

    async def _ask(self, call: Call, decision: Decision) -> None:
        request, is_guest = self._context.request, self._journal.attempt is None
        if request.api == "tools" or (decision.approver == "user" and (is_guest or not request.takes_prose)):
            message = f"The {decision.approver} must approve it, and can't be asked in this request."
            raise ToolFailure(Outcome.DENIED, f"{decision.reason} {message}")
        if self._journal.store_was_down:
            raise StoreDown
        approval_id = approvals.new_id()
        if decision.approver == "user":
            approval_id = self._question = self._question or approval_id
        await approvals.ask(self._journal, call, decision, approval_id, self._snapshot)
        self._trace(call, "waiting", waiting_for=decision.approver, reason=decision.reason)

    async def _send(
        self, call: Call, tool: CatalogTool, keys: list[str], unmoved: Callable[[], bool]
    ) -> None:
        journal, process = self._journal, self._snapshot.process
        claims = [Mark(key, call.ref, "", process.retention) for key in keys]
        releases = [Mark(key, call.ref, None) for key in keys]
        await tool.source.take_slot()
        try:
            if self.client_gone:
                return
            entry = call.entry("started", runner=process.id, started=time.time())
            try:
                if journal.store_was_down:
                    raise StoreDown
                journal.become_resumable()
                if not await journal.commit(
                    [entry], lambda: unmoved() and not self.client_gone, claims=claims
                ):
                    return
            except StoreDown:
                if claims or call.approval or not tool.read_only:
                    journal.unmark(releases)  # the commit may have been made after all
                    raise
                journal.note(entry)
            if self.client_gone:  # while we committed; its retry may have come and found no run to resume
                journal.note(call.entry("started", runner=None, started=None), *releases)
                await journal.save()
                return
            began = time.perf_counter()
            result = await self._run(call, tool)
        finally:
            tool.source.free_slot()
        fields = result_fields(result, self._snapshot.limits.max_result_chars)
        fields["seconds"] = round(time.perf_counter() - began, 6)
        had_no_effect = isinstance(result, ToolFailure) and result.had_no_effect
        journal.note(
            {"kind": "finished", "ref": call.ref, "call": fields}, *(releases if had_no_effect else ())
        )
        self._ended(call)
        await journal.save()

    async def _run(self, call: Call, tool: CatalogTool) -> Output | ToolFailure:
        assert call.arguments is not None
        record, caller = self._journal.record, self._context.request.caller
        self._trace(call, "running")
        invocation = Invocation(
            tool=tool.names.own,
            arguments=call.arguments,
            idempotency_key=call.ref,
            run_id=record.id,
            key=caller.key_name,
            user=caller.user,
            progress=lambda progress: self._trace(call, "running", progress=progress),
            state=self._context.state(record, tool.names.server) if tool.checked.spec.stateful else {},
            trace=self._context.watcher.call_began(call),
        )
        try:
            output = await tool.source.call(invocation)
            check_output(output, tool.checked.output_schema)
        except ToolFailure as failure:
            return failure
        return output

    async def _refuse(self, call: Call, failure: ToolFailure, unmoved: Callable[[], bool]) -> None:
        """End a call without sending it. If it was sent before, no other reason would be the truth."""
        if call.runner is not None:
            failure = ToolFailure(Outcome.OUTCOME_UNKNOWN, _DIED)
        entry = call.entry("finished", **result_fields(failure, self._snapshot.limits.max_result_chars))
        entry["seen"] = call.started
        marks = approvals.withdrawal(call)
        try:
            if not await self._journal.commit([entry], unmoved, marks):
                return
        except StoreDown:
            self._journal.note(entry, *marks)
        self._ended(call)

    async def _is_under_way(self, call: Call) -> bool:
        """Wait a moment for a call that was sent earlier. False once no result can come."""
        assert call.runner is not None and call.started is not None
        tool, runner, alive = self._context.offer.tools.get(call.name), call.runner, True
        overdue = time.time() > call.started + (tool.source.options.timeout if tool else 0) + 2 * LEASE
        with contextlib.suppress(StoreDown):
            alive = (await self._snapshot.process.pulse(runner)).beat is not None
        await self._poll()
        if call.outcome is not None:
            self._trace(call, "done")
        return call.outcome is not None or call.runner != runner or (alive and not overdue)

    async def _poll(self) -> None:
        await asyncio.sleep(POLL)
        with contextlib.suppress(StoreDown):
            await self._journal.refresh()

    def _ended(self, call: Call) -> None:
        self._context.watcher.call_ended(call)
        self._trace(call, "done")

    def _trace(self, call: Call, status: str, **more: Any) -> None:
        if self._tell is not None:
            self._tell(CallUpdated(call.trace() | {"status": status, **more}))


def _unmoved(call: Call) -> Callable[[], bool]:
    started, approval = call.started, call.approval
    return lambda: call.outcome is None and call.started == started and call.approval is approval
