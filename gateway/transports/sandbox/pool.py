"""The workers that run scripts, and the tool under which the model knows them."""

import contextlib
import sys
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

from pydantic_monty import AsyncMonty, OSPolicy, ResourceLimits

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.policy.settings import ScriptOptions
from gateway.core.scripts.sandbox import Execution, Program
from gateway.core.tool_server import Invocation, Listing, Output, ToolSpec
from gateway.transports.sandbox.execution import MontyExecution

_RUN_CODE = ToolSpec(
    "run_code",
    "Run Python that calls the caller's other tools. The model's description of it lists those.",
    {
        "type": "object",
        "properties": {"code": {"type": "string", "maxLength": 200_000}},
        "required": ["code"],
    },
    read_only=True,  # each of its calls answers for itself
)
_SUSPENSIONS_A_CALL = 10  # Monty limits how often a script may turn to us, for any reason


class MontySandbox:
    """No worker is started until a script needs one."""

    def __init__(self, options: ScriptOptions) -> None:
        self._options = options
        self._stack = contextlib.AsyncExitStack()
        self._pool: AsyncMonty | None = None

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        if self._pool is None:
            pool = AsyncMonty(
                min_processes=0,
                max_processes=self._options.max_concurrent_calls,
                request_timeout=self._options.max_timeout,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
            )
            self._pool = await self._stack.enter_async_context(pool)
        return Listing([_RUN_CODE])

    async def call(self, invocation: Invocation) -> Output:
        raise ToolFailure(Outcome.DENIED, "Only a model can run a script.")

    async def close(self) -> None:
        await self._stack.aclose()

    @contextlib.asynccontextmanager
    async def run(self, program: Program) -> AsyncIterator[Execution]:
        assert self._pool is not None
        options = self._options
        limits: ResourceLimits = {
            "max_feed_duration_secs": options.cpu_seconds,
            "max_memory": options.memory_mb * 1024 * 1024,
            "max_suspensions": 1000 + _SUSPENSIONS_A_CALL * options.max_calls,
        }
        policy: OSPolicy = {
            "datetime": datetime.fromtimestamp(program.began, UTC),
            "random_start": {"seed": program.seed},
            "sleep": "call_host",
        }
        checkout = self._pool.checkout(
            limits=limits,
            os_policy=policy,
            type_check=not program.is_checked,
            type_check_stubs=program.stubs,
            type_check_format="concise",
        )
        async with checkout as session:
            yield MontyExecution(session, program)
