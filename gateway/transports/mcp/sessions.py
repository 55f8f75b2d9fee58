"""An MCP server with a session for each key, and for each verified user of a key.

A session is a connection or a child process. It lasts from its owner's first call until it has been idle
for `idle_timeout`, or until a newcomer needs its place.
"""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.config.servers import McpServer
from gateway.core.digests import digest
from gateway.core.errors import NOT_SENT, ServerBusy, ToolFailure
from gateway.core.sign_in.links import Person
from gateway.core.tasks import watched
from gateway.core.tool_server import Invocation, Listing, Output, ToolServer

_MAX_REMEMBERED = 100_000  # owners whose sessions have ended
_REPLACED = (
    "[The earlier session with `{}` was closed while it was idle, and this call began a new one. "
    "Whatever the server kept in it, such as open pages, is gone.]"
)


@dataclass(eq=False)
class _Session:
    server: ToolServer
    calls: int = 0
    timer: asyncio.TimerHandle | None = None


class UserSessions:
    def __init__(
        self,
        name: str,
        settings: McpServer,
        make: Callable[[Person | None], ToolServer],
        has_one_caller: bool,
    ) -> None:
        """`make(None)` gives the gateway's own session, which lists the tools.

        It serves calls only where the file has one caller. A stored key is always another.
        """
        self._lends_its_own = has_one_caller and not settings.is_per_user
        self._name = name
        self._settings = settings
        self._make = make
        self._lister = make(None)
        self._sessions: dict[Person, _Session] = {}  # the longest idle first
        self._closing: dict[Person, asyncio.Task[None]] = {}
        self._not_yet_told: dict[Person, None] = {}  # whose sessions have ended, oldest first

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        return await self._lister.list_tools(changed)

    async def call(self, invocation: Invocation) -> Output:
        if self._lends_its_own and not invocation.key_serial:
            return await self._lister.call(invocation)
        person = invocation.key_id, invocation.user if invocation.is_verified else ""
        session = await self._session_of(person)
        try:
            output = await self._call_in(session, person, invocation)
        except ToolFailure as failure:
            if failure.outcome not in NOT_SENT:
                failure.message = " ".join([failure.message, *self._news_for(person)])
            raise
        return replace(output, notes=[*output.notes, *self._news_for(person)])

    def _news_for(self, person: Person) -> list[str]:
        """The note that this owner's session has been replaced, given once."""
        if person not in self._not_yet_told:
            return []
        del self._not_yet_told[person]
        return [_REPLACED.format(self._name)]

    async def _call_in(self, session: _Session, person: Person, invocation: Invocation) -> Output:
        if session.timer is not None:
            session.timer.cancel()
        session.calls += 1
        try:
            return await session.server.call(invocation)
        finally:
            session.calls -= 1
            if not session.calls and person in self._sessions:
                self._sessions[person] = self._sessions.pop(person)
                session.timer = asyncio.get_running_loop().call_later(
                    self._settings.idle_timeout, self._end, person
                )

    async def close(self) -> None:
        for person in list(self._sessions):
            self._end(person)
        await asyncio.gather(self._lister.close(), *self._closing.values())

    async def _session_of(self, person: Person) -> _Session:
        """Children that are still closing count towards `max_sessions`, so a newcomer may wait for one."""
        while person not in self._sessions:
            if person in self._closing:  # the old child may still hold the user's files
                await asyncio.wait([self._closing[person]])
            elif len(self._sessions) + len(self._closing) < self._settings.max_sessions:
                self._sessions[person] = _Session(self._make(person))
            elif self._closing:
                await asyncio.wait(self._closing.values(), return_when=asyncio.FIRST_COMPLETED)
            else:
                self._end(self._longest_idle())
        return self._sessions[person]

    def _longest_idle(self) -> Person:
        for person, session in self._sessions.items():
            if not session.calls:
                return person
        raise ServerBusy(
            f"All {len(self._sessions)} sessions of `{self._name}` are busy. The call was not sent."
        )

    def _end(self, person: Person) -> None:
        session = self._sessions.pop(person)
        self._not_yet_told[person] = None
        if len(self._not_yet_told) > _MAX_REMEMBERED:
            del self._not_yet_told[next(iter(self._not_yet_told))]
        if session.timer is not None:
            session.timer.cancel()

        async def close() -> None:
            try:
                await session.server.close()
            finally:
                del self._closing[person]

        self._closing[person] = watched(close())


def settings_for(person: Person | None, settings: McpServer) -> McpServer:
    """With `{user}` as a file name: something to know the user by, and a digest that is theirs alone."""
    name = "gateway"
    if person is not None:
        name = f"{re.sub('[^a-z0-9]+', '-', person[1].lower()[:24]).strip('-')}_{digest(person)}"
    args = tuple(argument.replace("{user}", name) for argument in settings.args)
    env = {variable: value.replace("{user}", name) for variable, value in settings.env.items()}
    return settings.model_copy(update={"args": args, "env": env})
