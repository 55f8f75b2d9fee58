"""A tool server under supervision: its health and last known tools, kept fresh in the background."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from gateway.core.catalog.checked import CheckedTool
from gateway.core.errors import Outcome, ServerBusy, SetupError, ToolFailure, excerpt
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.settings import ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.tasks import watched
from gateway.core.tool_server import Invocation, Listing, Output, ToolServer

log = logging.getLogger(__name__)

LIST_TIMEOUT = 20.0
_CHECKED_AT_ONCE = 128  # the schemas of a longer list wait until they are needed
_MAX_ERROR_CHARS = 1500
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


class _TimeLimit:
    """A call's `timeout`, which each report of progress starts again, up to the server's `max_timeout`."""

    def __init__(self, options: ServerOptions, report: Callable[[Json], None]) -> None:
        self.seconds = options.timeout
        self.timeout = asyncio.timeout(options.timeout)
        self._began = asyncio.get_running_loop().time()
        self._options = options
        self._report = report

    def note_progress(self, progress: Json) -> None:
        elapsed = asyncio.get_running_loop().time() - self._began
        with contextlib.suppress(RuntimeError):  # the call has ended, or its time has just run out
            seconds = min(elapsed + self._options.timeout, self._options.longest_call)
            self.timeout.reschedule(self._began + seconds)
            self.seconds = round(seconds, 1)
        self._report(progress)


class SupervisedServer:
    def __init__(
        self, name: str, kind: str, options: ServerOptions, server: ToolServer, redactor: Redactor
    ) -> None:
        self.name = name
        self.kind = kind
        self.options = options
        self.tools: tuple[CheckedTool, ...] = ()  # on offer
        self.withheld: tuple[CheckedTool, ...] = ()  # under `pin`: those that differ from their pins
        self.pins: Mapping[str, Json] | None = None  # each tool as it was accepted; None until they are read
        self.ever_bound: frozenset[tuple[str, str, str]] = (
            frozenset()
        )  # a bind's pattern, a tool, its argument
        self.up = False
        self.last_error: str | None = None
        self.on_change: Callable[[], object] = lambda: None
        self.transport = server
        self._redactor = redactor
        self._slots = asyncio.Semaphore(options.max_concurrent_calls)

        self._listing: Listing | None = None
        self._listed: dict[str, CheckedTool] = {}  # also those that are left out
        self._usable: tuple[CheckedTool, ...] = ()
        self._stale = asyncio.Event()
        self._tried = asyncio.Event()
        self._supervisor: asyncio.Task[None] | None = None

    @property
    def problems(self) -> list[str]:
        """What is wrong with its list, and with the tools that have been checked."""
        of_tools = [problem for tool in self._listed.values() for problem in tool.problems]
        if self.withheld and self.pins is None:
            of_tools.append("its tools are withheld until its pins can be read from the store")
        return list(
            map(self._redactor.error, [*(self._listing.problems if self._listing else ()), *of_tools])
        )

    @property
    def has_been_listed(self) -> bool:
        """Whether its tools are known, be it from before a restart."""
        return self._listing is not None

    @property
    def names(self) -> list[str]:
        """A changed tool keeps its name while it is withheld, or another server's tool could take it."""
        changed = (tool for tool in self.withheld if self.pins is None or tool.spec.name in self.pins)
        return [tool.spec.name for tool in (*self.tools, *changed)]

    async def start(self) -> None:
        """Returns once the server has been tried, whatever came of it."""
        self._supervisor = watched(self._supervise())
        await self._tried.wait()

    async def close(self) -> None:
        if self._supervisor is not None:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
        await self.transport.close()

    async def take_slot(self) -> None:
        """Wait for room under the cap on concurrent calls. Pair it with `free_slot`."""
        if not self._slots.locked():
            await self._slots.acquire()
            return
        try:
            async with asyncio.timeout(self.options.timeout):
                await self._slots.acquire()
        except TimeoutError:
            message = f"The tool server `{self.name}` is too busy. The call was not sent."
            raise ServerBusy(message) from None

    def free_slot(self) -> None:
        self._slots.release()

    async def call(self, invocation: Invocation, *, read_only: bool = False) -> Output:
        """Send one call. Whatever goes wrong is a ToolFailure. Only a read is sent again, if it gets lost."""
        limit = _TimeLimit(self.options, invocation.progress)
        invocation = replace(invocation, progress=limit.note_progress)
        try:
            async with limit.timeout:
                return await (self._read(invocation) if read_only else self.transport.call(invocation))
        except TimeoutError:
            message = f"The tool gave no answer within {limit.seconds:g} s. It may have run."
            raise ToolFailure(Outcome.TIMEOUT, message) from None
        except ToolFailure as failure:
            if failure.outcome is Outcome.UNAVAILABLE and not isinstance(failure, ServerBusy):
                self._set_health(failure.message)
                self._stale.set()
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():  # and not just a task of the tool's
                raise
            log.exception("A call to tool server %s failed unexpectedly", self.name)
            message = f"The call failed unexpectedly ({type(error).__name__}). It may have run."
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, message) from None

    async def _read(self, invocation: Invocation) -> Output:
        try:
            return await self.transport.call(invocation)
        except ToolFailure as failure:
            if failure.outcome is not Outcome.OUTCOME_UNKNOWN:
                raise
            lost = failure
        try:
            return await self.transport.call(invocation)
        except ToolFailure as again:
            raise (lost if again.outcome is Outcome.UNAVAILABLE else again) from None

    async def _supervise(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            self._stale.clear()
            await self._refresh()
            self._tried.set()
            if self.up:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self.options.refresh):
                        await self._stale.wait()
                    await asyncio.sleep(0.05)  # a server that cries "changed" without end gets no busy loop
                pause = _FIRST_PAUSE
            else:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(LIST_TIMEOUT):
                listing = await self.transport.list_tools(self._stale.set)
            await self.adopt(listing)
        except TimeoutError:
            self._set_health(f"it did not list its tools within {LIST_TIMEOUT:g} s")
        except (ToolFailure, SetupError) as error:
            self._set_health(str(error))
        except Exception as error:  # whatever one server does, the others go on
            log.debug("Listing the tools of %s failed", self.name, exc_info=True)
            self._set_health(f"listing its tools failed: {type(error).__name__}: {error}")
        else:
            self._set_health(None)

    async def adopt(self, listing: Listing) -> None:
        if listing == self._listing:
            return
        self._listed, self._usable = await asyncio.to_thread(self._check, listing)
        self._listing = listing
        self.hold_to(self.pins)
        self.on_change()
        for problem in listing.problems:
            self._warn(problem)

    def hold_to(self, pins: Mapping[str, Json] | None) -> None:
        """Under `pin`, offer only the tools that are as these pins have them."""
        self.tools = self._usable
        if not self.options.pin:
            return
        if pins is None:
            self.tools, self.withheld = (), self._usable
            return
        self.pins = {name: self._blanked(pin) | {"name": name} for name, pin in pins.items()}
        self.tools = tuple(filter(self._is_as_pinned, self._usable))
        offered, already_withheld = set(self.tools), set(self.withheld)
        self.withheld = tuple(tool for tool in self._usable if tool not in offered)
        for tool in self.withheld:
            if tool not in already_withheld:
                self._warn(f"`{tool.spec.name}` is new or has changed, and is withheld until it is accepted")

    def _is_as_pinned(self, tool: CheckedTool) -> bool:
        pin = (self.pins or {}).get(tool.spec.name)
        return pin is not None and tool.is_as_pinned(pin)

    def _blanked(self, value: Json) -> Json:
        """Without credentials. Few tools hold any, and one search of the whole text shows that."""
        text = to_text(value)
        if self._redactor.result(text, self.name) == text:
            return value
        blanked: Json = self._redactor.result_value(value, self.name)
        return blanked

    def _check(self, listing: Listing) -> tuple[dict[str, CheckedTool], tuple[CheckedTool, ...]]:
        """All its tools by name, and those that are not known to be unusable."""
        listed: dict[str, CheckedTool] = {}
        for spec in listing.tools:
            if spec.name not in listed:
                before = self._listed.get(spec.name)
                listed[spec.name] = (
                    before if before and before.spec == spec else CheckedTool(spec, self._warn, self._blanked)
                )
        is_long = len(listed) > _CHECKED_AT_ONCE
        return listed, tuple(tool for tool in listed.values() if is_long or not tool.flaw)

    def _warn(self, problem: str) -> None:
        log.warning("Tool server %s: %s", self.name, self._redactor.error(problem))

    def _set_health(self, error: str | None) -> None:
        was_up, self.up = self.up, error is None
        error = error and excerpt(self._redactor.error(error), _MAX_ERROR_CHARS)
        if error is not None and (was_up or error != self.last_error):
            log.warning("Tool server %s is down: %s", self.name, error)
        elif self.up and not was_up and self._tried.is_set():
            log.info("Tool server %s is up", self.name)
        self.last_error = error or self.last_error
