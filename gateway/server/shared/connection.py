"""One client's connection, below the routes."""

import asyncio
import math
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from gateway.core.errors import GatewayError
from gateway.server.shared import bodies
from gateway.server.shared.bodies import error_response


class ClientConnection(web.RequestHandler):
    _stall_timer: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_unless_it_reads(unsent_before=math.inf)

    def resume_writing(self) -> None:
        if self._stall_timer is not None:
            self._stall_timer.cancel()
        super().resume_writing()

    def _drop_unless_it_reads(self, unsent_before: float) -> None:
        """A client that has stopped reading would keep its place among the runs in flight for good."""
        if self.transport is None:
            return
        if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
            self._stall_timer = asyncio.get_running_loop().call_later(
                bodies.LONGEST_STALL, self._drop_unless_it_reads, unsent
            )
        else:
            self.transport.abort()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp would quote a malformed request in the log and the answer, and with it perhaps a key."""
        if status != 400:
            return super().handle_error(request, status, exc, message)
        advice = "A header may be too long, or hold a line break or another control character."
        response = error_response(GatewayError(400, f"The request is not valid HTTP. {advice}"))
        response.force_close()
        return response

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        if not isinstance(kwargs.get("exc_info"), web.RequestPayloadError | HttpProcessingError):
            super().log_exception(*args, **kwargs)
