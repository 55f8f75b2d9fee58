"""Gathers all that bears on one call, and has it checked. It reads the store at most, and changes nothing."""

import functools
from collections.abc import Sequence

from gateway.core.calls.called import Called, called_before
from gateway.core.calls.check import Checked, Circumstances, check
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.guarding import Watch, may_be_exposed
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.guard.verdict import Exposure
from gateway.core.hooks import HookedCall, HookFailed, Hooks
from gateway.core.journal.call import Call
from gateway.core.journal.entries import CheckReport
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import Limits
from gateway.core.snapshot import Snapshot


class Vetting:
    """`report` has what has been found out so far, also when `check` raises."""

    def __init__(self, call: Call, group: CallGroup, context: CallContext, before: Sequence[Call]) -> None:
        """`before` has the calls that this one runs in order after, and that have had to wait."""
        self.report = call.report
        self._call = call
        self._group = group
        self._context = context
        self._before = before

    @property
    def is_held(self) -> bool:
        """Whether the call has waited for an approval, its own or another's.

        It then meets the newest settings.
        """
        return self._call.approval is not None or bool(self._before)

    async def check(self, snapshot: Snapshot) -> Checked:
        """Raises a ToolFailure if the call doesn't get as far as the rules."""
        call, context = self._call, self._context
        if call.report.server is None and (offered := context.tool_of(call)):
            self.report = CheckReport(offered.names.server, offered.names.own)
        tool = self._held_tool(snapshot) if self.is_held else self._offered_tool()
        self._refuse_if_barred(tool, snapshot.limits)

        called = Called()
        if snapshot.policy.reads_called(tool.names):
            called = await called_before(call, self._group, context)
        checked = await self._judged(tool, called, snapshot)
        if snapshot.hooks is not None and checked.decision.action != "deny" and not tool.is_own:
            checked = await self._hooked(checked, snapshot.hooks)
        report = checked.report
        if call.approval and report.identity() != (call.approval.binds or call.report.identity()):
            raise ToolFailure(Outcome.DENIED, "The call is no longer the one that was put up for approval.")
        self.report = report
        return checked

    async def _judged(self, tool: CatalogTool, called: Called, snapshot: Snapshot) -> Checked:
        """By the rules, and then by the guard."""
        call, context, record = self._call, self._context, self._group.journal.record
        watch, exposure = None, Exposure()
        # A call that has been put up for approval keeps what the guard said then. Its conversation may be
        # gone.
        if (
            call.by_model
            and call.approval is None
            and not tool.is_own
            and may_be_exposed(record, context.history)
        ):
            watch = Watch(record, context, call)
            exposure = await watch.exposure()
        circumstances = Circumstances(
            context.request.caller,
            called,
            call.by_model,
            context.history.unsure_calls(record) if call.by_model else frozenset(),
            untrusted=bool(exposure.untrusted or (call.report.ruling and call.report.ruling.untrusted)),
            quotas=context.request.quotas,
        )
        checked = await check(tool, call.written, snapshot.policy, circumstances)
        if checked.facts is None or checked.decision.action == "deny" or snapshot.guard.action == "off":
            return checked
        stop = call.report.guard
        if watch is not None and exposure.doubtful and not tool.runs_scripts:
            is_exempt = snapshot.policy.exempts_from_the_guard(checked.facts)
            stop = None if is_exempt else await watch.judge(checked, exposure)
        if stop is not None and self.report.guard is None:
            context.watcher.guard_stopped(tool.names, stop.check)
        return checked.stopped_by(stop, snapshot.guard) if stop else checked

    async def _hooked(self, checked: Checked, hooks: Hooks) -> Checked:
        call = HookedCall(checked.tool.names, checked.arguments.shown, self._context.request.caller)
        try:
            objections = await hooks.before_call(call)
        except HookFailed:
            objections = [Decision("deny", "hook", "A hook that must permit this call has failed.")]
        return functools.reduce(Checked.restricted_by, objections, checked)

    def lost_access(self, tool: CatalogTool, newest: Snapshot) -> str | None:
        """Why the caller may no longer use the tool, if that is so. A stored agent can change at any time."""
        if tool.is_own:
            return None
        return newest.access.refusal(
            self._context.request.caller, tool.names, plugin=tool.server.options.plugin
        )

    def _refuse_if_barred(self, tool: CatalogTool, limits: Limits) -> None:
        calls, limit = self._group.calls, limits.max_calls_per_round
        if any(changed.spec.name == tool.names.own for changed in tool.server.withheld):
            raise ToolFailure(Outcome.DENIED, "The tool has changed, and is withheld until it is accepted.")
        if len(calls) > limit and self._call.parent is None and self._call not in calls[:limit]:
            raise ToolFailure(Outcome.DENIED, f"At most {limit} calls of one reply are run.")
        if any(other.is_deferred or other.leader_ref for other in self._before):
            raise ToolFailure(
                Outcome.DENIED, "It was to run after a call that awaits approval, so it was not run."
            )

    def _offered_tool(self) -> CatalogTool:
        return self._context.offer.admit(self._call.name, in_a_script=self._call.parent is not None)

    def _held_tool(self, newest: Snapshot) -> CatalogTool:
        """The tool as the newest configuration has it, if the caller may still use it."""
        call = self._call
        if call.approval and self._context.tool_of(call) is None:
            raise ToolFailure(Outcome.DENIED, "The tool is no longer on offer.")
        offered = self._offered_tool()
        tool = offered if offered.is_own else newest.toolbox.catalog.tools.get(call.name)
        if tool is None or (tool.names.server, tool.names.own) != (offered.names.server, offered.names.own):
            raise ToolFailure(Outcome.DENIED, "The tool or its server no longer exists.")
        if refusal := self.lost_access(tool, newest):
            raise ToolFailure(Outcome.DENIED, refusal)
        return tool
