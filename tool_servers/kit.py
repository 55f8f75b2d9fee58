"""The `@tool` decorator, and running what it marks."""

import asyncio
import contextlib
import functools
import inspect
import json
import logging
import threading
from collections.abc import Callable
from typing import Any, overload

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from tool_servers.binary import Binary
from tool_servers.canonical import canonical
from tool_servers.context import ToolContext
from tool_servers.signatures import Json, Signature

log = logging.getLogger(__name__)

MAX_THREADS = 64  # for each sync tool, counting calls that timed out and are still running


class ToolError(Exception):
    """Raise this to tell the model that the call failed, and that it changed nothing."""


class InvalidArguments(ToolError):
    """The arguments don't fit the function's type hints, so it was not called."""


class ToolBusy(ToolError):
    """Every one of the tool's threads is taken, so the function was not called."""


class ToolCrashed(Exception):
    """The function raised something other than a ToolError, so it may have done part of its work."""


def _as_json_value(result: Any) -> Any:
    """Convert a tool's result to plain JSON values.

    JSON has no infinity and no NaN, so those become text. As null they would read as "no value".
    """
    value = to_jsonable_python(result, inf_nan_mode="constants")
    return (
        json.loads(json.dumps(value), parse_constant=str) if isinstance(value, dict | list | float) else value
    )


class Tool:
    """A function that a model may call. It can still be called as the function it was."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool | Callable[[Json], bool] = False,
        requires_confirmation: bool | Callable[[Json], bool] = False,
        refine: Callable[[Json], Json] | None = None,
    ) -> None:
        """`refine` gives valid arguments their final form before permission rules see them."""
        functools.update_wrapper(self, function)
        self._function = function
        self._signature = Signature(function)
        self._threads = asyncio.Semaphore(MAX_THREADS)
        self.name = name or function.__name__
        self.description = description or self._signature.description
        self.read_only = read_only
        self.requires_confirmation = requires_confirmation
        self.refine = refine
        self.takes_context = self._signature.context_parameter is not None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def describe(self) -> Json:
        """The tool's entry in the `http` protocol."""
        return {
            "name": self.name,
            "description": self.description,
            "parameters": self._signature.parameters,
            "output_schema": self._signature.output_schema,
            "read_only": self.read_only is True,
            "requires_confirmation": bool(self.requires_confirmation),
            "stateful": self.takes_context,
        }

    def bind(self, arguments: Json) -> Json:
        """The arguments as the Python values that the hints ask for."""
        try:
            return self._signature.bind(arguments)
        except ValidationError as error:
            problems = (
                f"`{'.'.join(map(str, problem['loc']))}`: {problem['msg']}" for problem in error.errors()
            )
            raise InvalidArguments(f"The arguments are not valid: {'; '.join(problems)}.") from None

    def canonical(self, arguments: Json) -> Json:
        """The refined arguments, with each value respelled in the one JSON form of what `bind` makes of it.

        Rules then judge the value that the function will get, however the model spelled it.
        """
        values = self.bind(arguments)
        return {name: canonical(values[name], given) for name, given in arguments.items()}

    async def run(self, arguments: Json, context: ToolContext, longest_wait: float | None = None) -> Any:
        """Call the function with arguments that `refine` has already been applied to.

        Returns a Binary or a JSON value, or raises ToolError or ToolCrashed. `longest_wait` is how many
        seconds a sync tool may wait for a thread.
        """
        values = self.bind(arguments)
        if parameter := self._signature.context_parameter:
            values[parameter] = context
        try:
            call = functools.partial(self._function, **values)
            result = (
                call()
                if inspect.iscoroutinefunction(self._function)
                else await self._in_thread(call, longest_wait)
            )
            if inspect.isawaitable(result):
                result = await result
            context.state = json.loads(json.dumps(context.state, allow_nan=False))
            result = Binary(result) if isinstance(result, bytes) else result
            return result if isinstance(result, Binary) else _as_json_value(result)
        except (ToolError, ToolCrashed):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():  # and not just a task of the tool's
                raise
            log.exception("The tool %s raised an exception", self.name)
            raise ToolCrashed(f"The tool raised {type(error).__name__}: {error}") from None

    async def _in_thread(self, call: Callable[[], Any], longest_wait: float | None) -> Any:
        """Run a sync call in a daemon thread of its own, and return its result.

        A call that hangs then holds up neither other calls nor shutdown. Raises ToolBusy if the tool has
        `MAX_THREADS` calls running for all of `longest_wait`.
        """
        loop = asyncio.get_running_loop()
        done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

        def deliver(result: Any, error: BaseException | None) -> None:
            self._threads.release()
            if not done.cancelled():
                done.set_result((result, error))

        def work() -> None:
            try:
                ending: tuple[Any, BaseException | None] = call(), None
            except BaseException as error:
                ending = None, error
            with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
                loop.call_soon_threadsafe(deliver, *ending)

        try:
            async with asyncio.timeout(longest_wait):
                await self._threads.acquire()
        except TimeoutError:
            raise ToolBusy(
                f"{MAX_THREADS} calls of this tool are still running. This one was not started."
            ) from None
        try:
            threading.Thread(target=work, name=f"tool {self.name}", daemon=True).start()
        except RuntimeError:
            self._threads.release()
            raise ToolBusy("The system has no thread to spare, so this call was not started.") from None
        result, error = await done
        if error is not None:
            raise error
        return result


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool | Callable[[Json], bool] = False,
    requires_confirmation: bool | Callable[[Json], bool] = False,
    refine: Callable[[Json], Json] | None = None,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark a function, sync or async, as a tool: `@tool` or `@tool(read_only=True)`."""
    return Tool(function) if function else functools.partial(Tool, **options)
