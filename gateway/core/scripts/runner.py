"""Takes one script from whatever state it is in to its end, or to where it must wait for the user."""

import asyncio
import time
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import cast

from gateway.core.calls import earlier, own_calls
from gateway.core.calls.context import CallContext, CallGroup
from gateway.core.calls.ending import Ending
from gateway.core.catalog.own_tools import READ_RESULT, SERVER
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.journal.call import PENDING, Call, account_of, count_of_calls
from gateway.core.journal.entries import CallFinished, ScriptAdvanced
from gateway.core.journal.kept import result_id
from gateway.core.policy.settings import ScriptOptions
from gateway.core.results import python_literals
from gateway.core.results.values import text_for_a_script
from gateway.core.scripts.inner_calls import InnerCalls
from gateway.core.scripts.program import Translation, program_of, translated
from gateway.core.scripts.sandbox import Completed, Execution, Given, Sandbox, ScriptFailed, Wanted
from gateway.core.tasks import off_the_loop
from gateway.core.tool_server import Output

_PATIENCE = 0.2  # with an operator, before the sandbox is let go
_LONGEST_PRINTED_IN_A_FAILURE = 2000


class _Stop(Enum):
    """Why a script was left unfinished."""

    PAUSED = auto()  # this request can take it no further
    AWAITS_OPERATORS = auto()
    OVERTAKEN = auto()  # another process has added a step


async def run_script(script: Call, group: CallGroup, context: CallContext) -> None:
    await _Runner(script, group, context).run()


class _Runner:
    def __init__(self, script: Call, group: CallGroup, context: CallContext) -> None:
        self._script = script
        self._group = group
        self._journal = group.journal
        self._context = context
        self._calls = InnerCalls(group, context)
        self._seconds = 0.0  # that it has run in this request, without waits for operators
        # Of the execution at hand:
        self._steps = 0  # how many of the journal's steps it has made or replayed
        self._made = 0  # how many calls it has made
        self._awaited: dict[int, Call] = {}  # those whose results it has not been given

    async def run(self) -> None:
        try:
            while (ending := await self._try_to_finish()) is not _Stop.PAUSED:
                if ending is _Stop.AWAITS_OPERATORS:
                    await self._calls.wait()
                elif ending is not _Stop.OVERTAKEN and await self._end(ending):
                    break
        except BaseException:
            self._context.stop_starting_calls = True
            raise
        finally:
            await self._calls.finish()

    async def _try_to_finish(self) -> Completed | ScriptFailed | _Stop:
        tool, scripts = self._context.tool_of(self._script), self._context.offer.scripts
        self._steps = len(self._script.steps)
        if not self._script.is_in_script or self._context.stop_starting_calls:
            return _Stop.PAUSED
        if tool is None or scripts is None:
            return ScriptFailed(Outcome.DENIED, "Scripts are no longer on offer.")
        if refusal := self._users_refusal():
            return ScriptFailed(Outcome.DENIED, f"The script was ended. {refusal}")
        sandbox, options = cast(Sandbox, tool.server.transport), cast(ScriptOptions, tool.server.options)
        began = time.monotonic()
        try:
            async with (
                asyncio.timeout(options.max_timeout - self._seconds),
                sandbox.run(program_of(self._script, scripts)) as execution,
            ):
                await self._replay(execution)
                return await self._go_on(execution, options)
        except ScriptFailed as failure:
            return failure
        except TimeoutError:
            return ScriptFailed(Outcome.TIMEOUT, f"The script did not end within {options.max_timeout:g} s.")
        finally:
            self._seconds += time.monotonic() - began

    def _users_refusal(self) -> str | None:
        asked = (call for call in self._script.inner if call.approval and call.approval.approver == "user")
        return next(filter(None, (call.refusal(time.time()) for call in asked)), None)

    async def _replay(self, execution: Execution) -> None:
        """Bring a new execution to where the journal ends."""
        self._made, self._awaited = 0, {}
        for step in self._script.steps[: self._steps]:
            made: list[Translation] = []
            for numbers in step.fed:
                progress = await execution.advance(await self._results(numbers, step.pending), is_replay=True)
                if isinstance(progress, list):
                    made += (translated(wanted, self._context.offer) for wanted in progress)
            if [(call.name, call.arguments) for call in made] != step.calls:
                raise ScriptFailed(
                    Outcome.EXECUTION_FAILED, "Run again, the script made other calls than before."
                )
            self._take_on(made)

    async def _go_on(self, execution: Execution, options: ScriptOptions) -> Completed | _Stop:
        step = ScriptAdvanced(self._script.ref, self._steps, [], [])
        while True:
            ready = await self._next_ready() if self._made or step.fed else []
            if isinstance(ready, _Stop):
                return ready
            step.fed.append(ready)
            step.pending += (number for number in ready if _is_pending(self._awaited[number]))
            progress = await execution.advance(await self._results(ready, step.pending), is_replay=False)
            if isinstance(progress, Completed):
                return progress
            if progress:
                if not await self._record(step, progress, options):
                    return _Stop.OVERTAKEN
                step = ScriptAdvanced(self._script.ref, self._steps, [], [])

    async def _record(self, step: ScriptAdvanced, wanted: list[Wanted], options: ScriptOptions) -> bool:
        """Store a step with its new calls. False if another process has stored its own."""
        if self._made + len(wanted) > options.max_calls:
            raise ScriptFailed(Outcome.DENIED, f"A script may make at most {options.max_calls} calls.")
        made = [translated(one, self._context.offer) for one in wanted]
        step.calls = [(call.name, call.arguments) for call in made]
        size, limit = sum(len(call.arguments) for call in made), self._context.snapshot.limits.max_kept_bytes
        if not self._journal.record.make_room(self._script, size, limit):
            raise ScriptFailed(Outcome.DENIED, f"One request may keep only {limit:,} bytes.")
        if not await self._journal.commit([step], self._is_up_to_date):
            return False
        self._steps += 1
        self._take_on(made)
        return True

    def _is_up_to_date(self) -> bool:
        return self._script.is_in_script and len(self._script.steps) == self._steps

    def _take_on(self, made: list[Translation]) -> None:
        for translation in made:
            call = self._awaited[self._made] = self._script.inner[self._made]
            call.attachment = translation.attachment if call.is_unsent else ""
            self._made += 1

    async def _next_ready(self) -> list[int] | _Stop:
        """The numbers of the calls whose results can be given to the script, as soon as there are any."""
        if not self._awaited:
            raise ScriptFailed(
                Outcome.EXECUTION_FAILED, "The script waits for something that can never come."
            )
        self._calls.start([call for call in self._awaited.values() if not call.is_settled])
        has_waited = False
        while not self._context.stop_starting_calls:
            if not self._is_up_to_date():
                return _Stop.OVERTAKEN
            if ready := [at for at, call in self._awaited.items() if call.is_settled or _is_pending(call)]:
                return ready
            if has_waited and self._calls.await_only_operators:
                return _Stop.AWAITS_OPERATORS
            was_busy = self._calls.are_busy
            await self._calls.wait(_PATIENCE)
            if not was_busy:
                break
            has_waited = True
        return _Stop.PAUSED

    async def _results(self, numbers: list[int], pending: list[int]) -> dict[int, Given]:
        given = {}
        for number in numbers:
            call = self._awaited.pop(number)
            result = PENDING if number in pending else call.result_for_the_model
            if result.outcome != Outcome.OK:
                given[number] = Given(f"{result.outcome}: {result.error_message}", is_error=True)
            else:
                given[number] = await self._value_of(call)
            call.whole, call.attachment = None, ""
        return given

    async def _value_of(self, call: Call) -> Given:
        if call.result is not None and call.result.is_cut:
            raise ScriptFailed(
                Outcome.DENIED, f"A result of {call.name} could not be kept: {call.result.parts[-1].text}"
            )
        tool = self._context.tool_of(call)
        try:
            if tool is self._context.offer.own(READ_RESULT) and call.report.arguments:
                call = await own_calls.source_of(
                    call.report.arguments["id"], self._journal.record, self._context
                )
            result = (await self._context.journals.kept.whole(call, with_files=False)).result
        except ToolFailure as failure:
            return Given(f"{failure.outcome}: {failure.message}", is_error=True)
        schema = tool.checked.spec.output_schema if tool else None
        text, may_be_json = text_for_a_script(result), (schema or {}).get("type") != "string"
        if may_be_json and python_literals.is_printed_as_python(text):
            text = await off_the_loop(partial(python_literals.as_json, text), size=len(text))
        return Given(text, may_be_json)

    async def _end(self, ending: Completed | ScriptFailed) -> bool:
        """Withdraw what has not been sent, and store the script's result.

        False if another process is ahead.
        """
        script, journal, now = self._script, self._journal, time.time()
        if not self._is_up_to_date():
            return False
        unsent = [call for call in script.inner if call.is_unsent and not call.is_deferred]
        await earlier.abandon([call for call in unsent if not call.refusal(now)], journal)
        self._calls.start([call for call in script.inner if call.is_sent or call.refusal(now)])
        await self._calls.finish()
        assert script.started is not None
        entry = await self._entry_for(ending)
        entry.seconds = round(time.time() - script.started, 6)
        if not await journal.commit([entry], self._is_up_to_date):
            return False
        self._context.watcher.call_ended(script)
        self._group.tell(script, "done")
        return True

    async def _entry_for(self, ending: Completed | ScriptFailed) -> CallFinished:
        script, tool = self._script, self._context.tool_of(self._script)
        if tool is None:
            return CallFinished(script.ref, script.result_for_the_model)
        last_steps = Ending(script, tool, self._journal, self._context)
        if isinstance(ending, Completed):
            said = [ending.printed.rstrip("\n"), ending.value or ""]
            return await last_steps.of_output(Output(said, notes=[f"[{count_of_calls(script.inner)}]"]))
        printed = ending.printed[-_LONGEST_PRINTED_IN_A_FAILURE:].rstrip("\n")
        lines = [str(ending), printed and f"It printed:\n{printed}", _readable_again(script.inner)]
        message = "\n".join(filter(None, [*lines, account_of(script.inner)]))
        return await last_steps.of_failure(ToolFailure(ending.outcome, message))


def _is_pending(call: Call) -> bool:
    """Whether the call awaits an operator under `wait: false`, so that the script goes on without it."""
    return call.leader_ref is not None or (call.is_deferred and call.is_unsent)


def _readable_again(calls: Sequence[Call]) -> str:
    """Most scripts fail on a result's shape, so the model is told how to see that without a new call."""
    last = {call.name: call for call in calls if call.outcome == Outcome.OK and call.report.server != SERVER}
    listed = ", ".join(f"{name} {result_id(call.ref)}" for name, call in last.items())
    return listed and f"The last result of each tool, for read_result: {listed}."
