"""Gathers all that bears on one call, and has it checked. It reads the store at most, and changes nothing."""

from collections.abc import Sequence

from gateway.core.calls.called import Called, called_before
from gateway.core.calls.check import Checked, Circumstances, check
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.journal.call import Call
from gateway.core.journal.entries import CheckReport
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
        unsure = context.history.unsure_calls(self._group.journal.record) if call.by_model else frozenset()
        checked = await check(
            tool,
            call.written,
            snapshot.policy,
            Circumstances(context.request.caller, called, call.by_model, unsure),
        )

        report = checked.report
        if call.approval and report.identity() != (call.approval.binds or call.report.identity()):
            raise ToolFailure(Outcome.DENIED, "The call is no longer the one that was put up for approval.")
        self.report = report
        return checked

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
