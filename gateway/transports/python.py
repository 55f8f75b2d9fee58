"""Tools written with the `tool_servers` kit, run inside the gateway. The built-ins are such tools."""

import asyncio
import copy
import dataclasses
import logging
from collections.abc import Callable
from functools import partial

from gateway.core.errors import Outcome, ServerBusy, SetupError, ToolFailure
from gateway.core.jsontext import Json
from gateway.core.tool_server import Blob, Invocation, Listing, Output, ToolSpec, part_of
from tool_servers import Binary, Tool, ToolContext, ToolError
from tool_servers.kit import InvalidArguments, ToolBusy, ToolCrashed
from tool_servers.loading import LoadError

log = logging.getLogger(__name__)


class PythonTools:
    def __init__(self, load: Callable[[], list[Tool]], timeout: float) -> None:
        self._load = load
        self._timeout = timeout
        self._tools: dict[str, Tool] = {}
        self._listing: Listing | None = None

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        if self._listing is None:
            try:
                self._tools = {tool.name: tool for tool in await asyncio.to_thread(self._load)}
            except LoadError as error:
                raise SetupError(str(error)) from None
            self._listing = Listing([_spec(tool) for tool in self._tools.values()])
        return self._listing

    async def call(self, invocation: Invocation) -> Output:
        if (tool := self._tools.get(invocation.tool)) is None:
            raise ToolFailure(Outcome.UNAVAILABLE, "The tool's module is not loaded.")
        context = ToolContext(
            key=invocation.key,
            user=invocation.user,
            run_id=invocation.run_id,
            idempotency_key=invocation.idempotency_key,
            state=copy.deepcopy(invocation.state),
            on_progress=invocation.progress,
        )
        try:
            # A copy, so that a tool that changes its arguments doesn't change the record of them.
            value = await tool.run(copy.deepcopy(invocation.arguments), context, self._timeout / 2)
        except ToolBusy as error:
            raise ServerBusy(str(error)) from None
        except InvalidArguments as error:
            raise ToolFailure(Outcome.INVALID_ARGUMENTS, str(error), had_no_effect=True) from None
        except (ToolError, ToolCrashed) as error:
            raise ToolFailure(
                Outcome.EXECUTION_FAILED, str(error), had_no_effect=isinstance(error, ToolError)
            ) from None
        part = Blob(value.media_type, value.content) if isinstance(value, Binary) else part_of(value)
        return Output([part], state=context.state if tool.takes_context else None)

    async def close(self) -> None:
        """Nothing is held open."""


def _spec(tool: Tool) -> ToolSpec:
    return dataclasses.replace(
        ToolSpec.from_json(tool.describe()),
        read_only=tool.read_only,
        requires_confirmation=tool.requires_confirmation,
        refine=partial(_checked, tool.refine or dict),
        canonical=partial(_checked, tool.canonical),
    )


def _checked(step: Callable[[Json], Json], arguments: Json) -> Json:
    try:
        return step(arguments)
    except ToolError as error:
        raise ToolFailure(Outcome.INVALID_ARGUMENTS, str(error)) from None
    except Exception as error:
        log.exception("A tool's own check of its arguments raised an exception")
        message = f"The tool's check of the arguments raised {type(error).__name__}: {error}"
        raise ToolFailure(Outcome.INVALID_ARGUMENTS, message) from None
