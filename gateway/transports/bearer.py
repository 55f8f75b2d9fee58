"""Calls that carry a token which is in no settings, and so unknown to the gateway's own redaction."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from gateway.core.errors import ToolFailure
from gateway.core.jsontext import Json, to_text
from gateway.core.redaction import Credential, Redactor
from gateway.core.tool_server import Blob, Data, Invocation, Listing, Output, Part, ToolServer


class WithBearer:
    """A server that may quote a call's own token. It is blanked before anyone else sees the answer."""

    def __init__(self, server: ToolServer) -> None:
        self._server = server

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        return await self._server.list_tools(changed)

    async def call(self, invocation: Invocation) -> Output:
        redactor = Redactor([Credential(invocation.bearer)])
        return await call_and_blank(self._server, invocation, lambda: redactor)

    async def close(self) -> None:
        await self._server.close()


async def call_and_blank(
    server: ToolServer, invocation: Invocation, redactor: Callable[[], Redactor]
) -> Output:
    """`redactor` is asked afterwards, since the call may have brought a new token."""

    def report(progress: Json) -> None:
        invocation.progress(redactor().result_value(progress))

    def in_value(value: Any) -> Any:
        """Few values hold a token, and one search of the whole text shows that."""
        text = to_text(value)
        return value if redactor().result(text) == text else redactor().result_value(value)

    def in_part(part: Part) -> Part:
        if isinstance(part, Data):
            return Data(in_value(part.value))
        if isinstance(part, Blob):
            return Blob(part.media_type, redactor().result_bytes(part.content))
        return redactor().result(part) if isinstance(part, str) else part

    try:
        output = await server.call(replace(invocation, progress=report))
    except ToolFailure as failure:
        failure.message = redactor().error(failure.message)
        raise
    return Output(
        list(map(in_part, output.parts)),
        in_value(output.structured),
        in_value(output.state),
        in_value(list(output.notes)),
    )
