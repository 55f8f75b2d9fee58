"""Where a call is sent: its intent is stored first, it goes out at most once, and its result is stored."""

import secrets
import time
from collections.abc import Callable, Sequence

from gateway.core.calls.check import Checked
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.conversation import threads
from gateway.core.errors import NOT_SENT, Outcome, ToolFailure
from gateway.core.journal import marks
from gateway.core.journal.entries import CallFinished, CallNotSent, CallStarted, Findings
from gateway.core.journal.record import Call
from gateway.core.journal.store import Mark, Spent, StoreDown
from gateway.core.jsontext import Json
from gateway.core.policy.settings import Quota
from gateway.core.tools import finder
from gateway.core.tools.results import ResultPath
from gateway.core.tools.types import Invocation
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
        self._threads = context.threads_of(group.journal)
        # Each try holds its own claims, or a release that is stored late could free a later try's.
        values = checked.claims if call.runner is None else ()  # a call that is sent again has them still
        holder = f"{call.ref}/{secrets.token_hex(4)}" if values else ""
        self._claims = marks.once(values, holder)
        is_counted = quotas and call.runner is None and checked.tool.names.server != finder.SERVER
        self._counts = Meter(quotas, context.request.caller).of_call(checked.tool.names) if is_counted else {}

    async def send(self, findings: Findings, provided: Callable[[], bool]) -> None:
        """Send the call unless the condition fails first. Raises ToolFailure, StoreDown or Taken."""
        server = self._checked.tool.server
        await server.take_slot()
        try:
            if not await self._start(findings, lambda: provided() and not self._context.client_gone):
                return
            await self._invoke()
        finally:
            server.free_slot()
        self._context.watcher.call_ended(self._call)
        self._group.report(self._call, "done")
        await self._journal.save()

    async def _start(self, findings: Findings, provided: Callable[[], bool]) -> bool:
        if not provided():
            return False
        call, journal = self._call, self._journal
        intent = CallStarted(call.ref, findings, self._context.journals.lease.process, time.time())
        counted = threads.count_as_ran(
            self._threads, call.ref, findings.tool, self._context.journals.retention
        )
        try:
            if journal.store_was_down:
                raise StoreDown
            journal.become_findable()
            is_durable = not findings.only_reads
            if not await journal.commit(
                [intent], provided, counted, self._claims, list(self._counts), is_durable=is_durable
            ):
                return False
        except Spent as reached:
            self._context.watcher.over_quota("calls")
            raise ToolFailure(Outcome.DENIED, spent(list(self._counts.values())[reached.position])) from None
        except StoreDown:
            if self._must_be_on_record:
                self._undo(intent)  # the commit may have been made after all
                raise
            journal.stage(intent, *counted)
        if self._context.client_gone:  # while we committed; its retry may have come and found no run
            self._undo(intent)
            self._give_back_counts()
            await journal.save()
            return False
        return True

    @property
    def _must_be_on_record(self) -> bool:
        """Only a call that changes nothing, and that no later decision rests on, may go out in an outage."""
        counts_for_a_rule = self._threads and self._context.snapshot.policy.ever_reads_called
        return (
            bool(self._claims or self._counts or self._call.approval or counts_for_a_rule)
            or not self._checked.only_reads
        )

    def _undo(self, intent: CallStarted) -> None:
        # This may be stored after another request has sent the call, so its thread keeps it in doubt.
        retention = self._context.journals.retention
        doubtful = threads.count_as_awaited(self._threads, intent.ref, intent.findings.tool, retention)
        self._journal.stage(CallNotSent(intent.ref, intent.time), *self._releases(), *doubtful)

    def _give_back_counts(self) -> None:
        self._journal.stage_counts(count._replace(amount=-1, limit=None) for count in self._counts)

    def _releases(self) -> list[Mark]:
        return [claim.removal() for claim in self._claims]

    @property
    def _results(self) -> ResultPath:
        """The newest, so that a `redact` pattern holds for calls that were under way when it was added."""
        return self._context.snapshot.newest().results

    async def _invoke(self) -> None:
        call, tool = self._call, self._checked.tool
        self._group.report(call, "running")
        invocation, began = self._invocation(), time.perf_counter()
        state = None
        try:
            output = await tool.server.call(invocation, read_only=self._checked.only_reads)
            result, images = await self._results.of_output(output, tool.names, tool.checked.output_schema)
            with_it = [marks.image(*image, self._context.journals.retention) for image in images.items()]
            if result.outcome == Outcome.OK:
                state = output.state
        except ToolFailure as failure:
            if failure.outcome is Outcome.UNAVAILABLE and call.is_deferred:
                assert call.started is not None
                self._undo(CallStarted(call.ref, call.findings, "", call.started))
                self._give_back_counts()
                await self._journal.save()
                raise
            result = await self._results.of_failure(failure, tool.names)
            with_it = self._releases() if failure.had_no_effect else []
            if failure.outcome in NOT_SENT:
                self._give_back_counts()
                with_it += threads.discount(self._threads, call.ref)
        seconds = round(time.perf_counter() - began, 6)
        self._journal.stage(CallFinished(call.ref, result, seconds, state), *with_it)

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
            progress=self._report_progress,
            state=context.history.state(record, tool.names.server) if tool.checked.spec.stateful else {},
            trace=context.watcher.call_began(call),
        )

    def _report_progress(self, progress: Json) -> None:
        self._group.report(
            self._call, "running", progress=self._results.of_progress(progress, self._checked.tool.names)
        )
