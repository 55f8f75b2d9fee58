"""A tool server under supervision: its health and last known tools, kept fresh in the background."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gateway.core.errors import Outcome, SetupError, ToolFailure, excerpt
from gateway.core.jsontext import Json
from gateway.core.policy.settings import ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.tasks import watched
from gateway.core.tools.mending import mend
from gateway.core.tools.schemas import Schema
from gateway.core.tools.search import tool_terms
from gateway.core.tools.types import Invocation, Listing, Output, ToolServer, ToolSpec

log = logging.getLogger(__name__)

LIST_TIMEOUT = 20.0
_MAX_ERROR_CHARS = 1500
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


@dataclass(frozen=True, slots=True)
class CheckedTool:
    spec: ToolSpec
    schema: Schema
    offered_schema: Json
    output_schema: Schema | None
    terms: Counter[str]

    @classmethod
    def of(cls, spec: ToolSpec) -> "CheckedTool":
        schema = Schema(spec.parameters)
        offered = mend(schema)
        output_schema = None if spec.output_schema is None else Schema(spec.output_schema)
        return cls(spec, schema, offered, output_schema, tool_terms(spec.name, spec.description, offered))


class SupervisedServer:
    def __init__(
        self, name: str, kind: str, options: ServerOptions, server: ToolServer, redactor: Redactor
    ) -> None:
        self.name = name
        self.kind = kind
        self.options = options
        self.tools: tuple[CheckedTool, ...] = ()
        self.problems: tuple[str, ...] = ()
        self.up = False
        self.last_error: str | None = None
        self.on_change: Callable[[], object] = lambda: None
        self._server = server
        self._redactor = redactor
        self._slots = asyncio.Semaphore(options.max_concurrent_calls)
        self._listing: Listing | None = None
        self._stale = asyncio.Event()
        self._tried = asyncio.Event()
        self._supervisor: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Returns once the server has been tried, whatever came of it."""
        self._supervisor = watched(self._supervise())
        await self._tried.wait()

    async def close(self) -> None:
        if self._supervisor is not None:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
        await self._server.close()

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
            raise ToolFailure(Outcome.UNAVAILABLE, message) from None

    def free_slot(self) -> None:
        self._slots.release()

    async def call(self, invocation: Invocation) -> Output:
        """Send one call, once. Whatever goes wrong is a ToolFailure."""
        try:
            async with asyncio.timeout(self.options.timeout):
                return await self._server.call(invocation)
        except TimeoutError:
            message = f"The tool gave no answer within {self.options.timeout:g} s. It may have run."
            raise ToolFailure(Outcome.TIMEOUT, message) from None
        except ToolFailure as failure:
            if failure.outcome is Outcome.UNAVAILABLE:
                self._set_health(failure.message)
                self._stale.set()
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():  # and not just a task of the tool's
                raise
            log.exception("A call to tool server %s failed unexpectedly", self.name)
            message = f"The call failed unexpectedly ({type(error).__name__}). It may have run."
            raise ToolFailure(Outcome.OUTCOME_UNKNOWN, message) from None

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
                listing = await self._server.list_tools(self._stale.set)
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
        checked = await asyncio.to_thread(list, self._check(listing))  # a millisecond for each new schema
        self._listing = listing
        self.tools = tuple(tool for tool in checked if isinstance(tool, CheckedTool))
        problems = (*listing.problems, *(problem for problem in checked if isinstance(problem, str)))
        self.problems = tuple(map(self._redactor.error, problems))
        self.on_change()
        for problem in self.problems:
            log.warning("Tool server %s: %s", self.name, problem)

    def _check(self, listing: Listing) -> Iterator[CheckedTool | str]:
        known = {tool.spec.name: tool for tool in self.tools}
        seen: set[str] = set()
        for spec in listing.tools:
            if spec.name in seen:
                continue
            seen.add(spec.name)
            try:
                before = known.get(spec.name)
                yield before if before is not None and before.spec == spec else CheckedTool.of(spec)
            except (ValueError, RecursionError) as error:
                yield f"`{spec.name}` is left out, as its schema can't be used: {error}"

    def _set_health(self, error: str | None) -> None:
        was_up, self.up = self.up, error is None
        error = error and excerpt(self._redactor.error(error), _MAX_ERROR_CHARS)
        if error is not None and (was_up or error != self.last_error):
            log.warning("Tool server %s is down: %s", self.name, error)
        elif self.up and not was_up and self._tried.is_set():
            log.info("Tool server %s is up", self.name)
        self.last_error = error or self.last_error
