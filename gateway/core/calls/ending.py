"""From what a tool answered to the entry that ends its call: the operator's hook, redaction, and storing."""

from gateway.core.calls.context import CallContext
from gateway.core.calls.keeping import keep
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import NOT_SENT, Outcome, ToolFailure
from gateway.core.hooks import HookedCall, HookFailed, rewritten_output
from gateway.core.journal.call import Call
from gateway.core.journal.entries import CallFinished
from gateway.core.journal.journal import Journal
from gateway.core.jsontext import Json
from gateway.core.results.parts import Result, Whole
from gateway.core.results.values import as_one_value
from gateway.core.tool_server import Output

_WITHHELD = "The call did run, but its answer is withheld, since a hook that must see it has failed."


class Ending:
    """It goes by the newest settings, so that a new `redact` pattern also holds for calls under way."""

    def __init__(self, call: Call, tool: CatalogTool, journal: Journal, context: CallContext) -> None:
        self.call = call
        self.tool = tool
        self.journal = journal
        self.context = context

    async def of_output(self, output: Output) -> CallFinished:
        tool, schema = self.tool, self.tool.checked.output_schema
        if self.call.parent is not None:
            output = as_one_value(output)
        with self.context.snapshot.newest() as snapshot:
            if breach := await snapshot.results.breach_in(output, tool.names, schema):
                return await self.of_failure(breach)
            if snapshot.hooks is not None:
                try:
                    output = await rewritten_output(output, self._hooked_call(), snapshot.hooks)
                except HookFailed:
                    return CallFinished(self.call.ref, Result.of_failure(Outcome.INVALID_OUTPUT, _WITHHELD))
            whole, state = await snapshot.results.of_output(output, tool.names), output.state
            del output  # parsed JSON can take 25 times its text, and a preview parses it again
            return await self.of_whole(whole, state)

    async def of_whole(self, whole: Whole, state: Json | None = None) -> CallFinished:
        """For a result that needs no redaction."""
        result = await keep(whole, self.call, self.tool, self.journal, self.context)
        return CallFinished(self.call.ref, result, state=state if result.outcome == Outcome.OK else None)

    async def of_failure(self, failure: ToolFailure) -> CallFinished:
        with self.context.snapshot.newest() as snapshot:
            if snapshot.hooks is not None and not self.tool.is_own:
                try:
                    message = await snapshot.hooks.after_call(self._hooked_call(), failure.message)
                except HookFailed:
                    message = "The call was not sent." if failure.outcome in NOT_SENT else _WITHHELD
                failure = ToolFailure(failure.outcome, message)
            return CallFinished(self.call.ref, await snapshot.results.of_failure(failure, self.tool.names))

    def _hooked_call(self) -> HookedCall:
        return HookedCall(self.tool.names, self.call.report.arguments or {}, self.context.request.caller)
