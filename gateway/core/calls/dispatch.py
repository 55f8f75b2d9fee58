"""Where a call is sent: its intent is stored first, it goes out at most once, and its result is stored."""

import secrets
import time
from collections.abc import Callable, Container, Sequence

from msgspec.structs import replace

from gateway.core.calls import own_calls
from gateway.core.calls.check import Checked
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.ending import Ending
from gateway.core.calls.next_step import Step
from gateway.core.calls.outage import Fallback, in_an_outage, situation_of
from gateway.core.errors import NOT_SENT, Outcome, ToolFailure
from gateway.core.journal import marks
from gateway.core.journal.call import Call, facts_from
from gateway.core.journal.entries import CallNotSent, CallStarted, CheckReport
from gateway.core.journal.store import Count, LimitReached, Mark, StoreDown
from gateway.core.jsontext import Json
from gateway.core.memory import threads
from gateway.core.policy.settings import Quota
from gateway.core.tool_server import Invocation
from gateway.core.usage.quotas import Meter, spent


class Dispatch:
    """One try at sending a call that has been permitted."""

    def __init__(
        self, call: Call, checked: Checked, group: CallGroup, context: CallContext, quotas: Sequence[Quota]
    ) -> None:
        self._call = call
        self._checked = checked
        self._group = group
        self._journal = group.journal
        self._context = context
        self._retention = context.journals.retention
        self._threads = context.threads_of(group.journal)
        self._claims: list[Mark] = []
        self._counts: dict[Count, Quota] = {}
        if call.runner is not None:  # a read that goes again still has its claims and counts
            return
        if checked.claims:
            # Each try has a holder of its own, or a release that is stored late could free a later try's
            # claim.
            self._claims = marks.once(checked.claims, f"{call.ref}/{secrets.token_hex(4)}")
        if quotas and checked.facts is not None:
            self._counts = Meter(quotas, context.request.caller).of_call(checked.facts)

    async def send(self, report: CheckReport, provided: Callable[[], bool]) -> None:
        """Send the call, unless the condition fails first. Raises ToolFailure, StoreDown or ClaimHeld."""
        server = self._checked.tool.server
        await server.take_slot()
        try:
            intent = CallStarted(self._call.ref, report, self._context.journals.lease.process, time.time())
            if not await self._store(intent, lambda: provided() and not self._context.stop_starting_calls):
                return
            if self._context.stop_starting_calls:
                # The client left as we wrote, and its retry may have found no run.
                await self._take_back(intent)
                return
            self._group.tell(self._call, "running")
            if report.is_script:  # the lifecycle has it run from here
                return
            await self._invoke(intent)
        finally:
            server.free_slot()
        self._context.watcher.call_ended(self._call)
        self._group.tell(self._call, "done")
        await self._journal.save()

    async def _store(self, intent: CallStarted, provided: Callable[[], bool]) -> bool:
        """Commit the intent with the call's claims and counts. False if the condition no longer holds."""
        if not provided():
            return False
        journal = self._journal
        counted = threads.count_as_ran(self._threads, intent.ref, intent.report.tool, self._retention)
        try:
            if journal.store_was_down:
                raise StoreDown
            journal.become_findable()
            return await journal.commit(
                [intent],
                provided,
                counted,
                self._claims,
                list(self._counts),
                is_durable=not intent.report.only_reads,
            )
        except LimitReached as reached:
            quota = list(self._counts.values())[reached.position]
            self._context.watcher.over_quota(quota.measure)
            raise ToolFailure(Outcome.DENIED, spent(quota)) from None
        except StoreDown:
            situation = situation_of(self._call, journal, needs_a_record=self._needs_a_record())
            if in_an_outage(Step.SEND, situation) is not Fallback.GO_AHEAD:
                self._undo(intent)  # the commit may have been made after all
                raise
        journal.stage(intent, *counted)
        return True

    def _needs_a_record(self) -> bool:
        """Whether the call may change something, or any later decision will rest on it."""
        counts_for_a_rule = self._threads and self._context.snapshot.policy.ever_reads_called
        takes_something = self._claims or self._counts or self._call.approval
        is_to_be_replayed = self._checked.tool.runs_scripts or self._call.parent
        return bool(takes_something or counts_for_a_rule or is_to_be_replayed) or not self._checked.only_reads

    async def _take_back(self, intent: CallStarted) -> None:
        """The intent is stored, but the call was not sent. It may be sent later."""
        self._undo(intent)
        self._give_back_counts()
        await self._journal.save()

    def _undo(self, intent: CallStarted) -> None:
        # This may be stored after another request has sent the call, so the thread goes on counting it as
        # possible.
        possible = threads.count_as_awaited(self._threads, intent.ref, intent.report.tool, self._retention)
        self._journal.stage(CallNotSent(intent.ref, intent.time), *self._releases(), *possible)

    def _give_back_counts(self, measures: Container[str] = ("calls", "sum")) -> None:
        counts = (count for count, quota in self._counts.items() if quota.measure in measures)
        self._journal.stage_counts(count._replace(amount=-count.amount, limit=None) for count in counts)

    def _releases(self) -> list[Mark]:
        return [claim.removal() for claim in self._claims]

    async def _invoke(self, intent: CallStarted) -> None:
        """Call the tool, and stage its result."""
        call, tool, context = self._call, self._checked.tool, self._context
        invocation, began = self._invocation(), time.perf_counter()
        ending = Ending(call, tool, self._journal, context)
        try:
            if tool.is_own:
                entry = await own_calls.answer(invocation, ending)
            else:
                entry = await ending.of_output(
                    await tool.server.call(invocation, read_only=intent.report.only_reads)
                )
        except ToolFailure as failure:
            if failure.outcome is Outcome.UNAVAILABLE and call.is_deferred:
                await self._take_back(intent)
                raise
            entry = await ending.of_failure(failure)
            self._give_back_after(failure)
        entry.seconds = round(time.perf_counter() - began, 6)
        self._journal.stage(entry)
        if self._threads:
            learned = replace(facts_from([call] if call.by_model else []), unsure=self._journal.record.unsure)
            self._journal.stage_marks(threads.noting(self._threads, learned, self._retention))

    def _give_back_after(self, failure: ToolFailure) -> None:
        """A call that surely did nothing frees its claims.

        One that was not even sent doesn't count either.
        """
        if failure.had_no_effect:
            self._journal.stage_marks(self._releases())
            self._give_back_counts(["sum"])
        if failure.outcome in NOT_SENT:
            self._give_back_counts(["calls"])
            self._journal.stage_marks(threads.discount(self._threads, self._call.ref))

    def _invocation(self) -> Invocation:
        call, tool, context, record = self._call, self._checked.tool, self._context, self._journal.record
        return Invocation(
            tool=tool.names.own,
            arguments=self._checked.arguments.sent,
            idempotency_key=call.ref,
            run_id=record.id,
            key=context.request.caller.key_name,
            user=context.request.caller.user,
            is_verified=context.request.caller.is_verified,
            key_serial=context.request.caller.key_serial,
            bearer=context.request.caller.token if tool.server.options.needs_callers_token else "",
            progress=self._report_progress,
            state=context.history.tool_state(record, tool.names.server) if tool.checked.spec.stateful else {},
            trace=context.watcher.call_began(call),
        )

    def _report_progress(self, progress: Json) -> None:
        shown = self._context.snapshot.newest().results.of_progress(progress, self._checked.tool.names)
        self._group.tell(self._call, "running", progress=shown)
