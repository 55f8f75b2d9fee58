"""`session: user`: a connection or a child for each key and user, from their first call until it is idle."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway.config.servers import McpServer
from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.sign_in.links import Person
from gateway.core.tasks import watched
from gateway.core.tools.types import Invocation, Listing, Output, ToolServer


@dataclass(eq=False)
class _Session:
    server: ToolServer
    calls: int = 0
    timer: asyncio.TimerHandle | None = None


class UserSessions:
    def __init__(self, name: str, settings: McpServer, make: Callable[[Person | None], ToolServer]) -> None:
        """`make(None)` gives the gateway's own session, which lists the tools and serves no call."""
        self._name = name
        self._settings = settings
        self._make = make
        self._lister = make(None)
        self._sessions: dict[Person, _Session] = {}  # the longest idle first
        self._closing: dict[Person, asyncio.Task[None]] = {}

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        return await self._lister.list_tools(changed)

    async def call(self, invocation: Invocation) -> Output:
        person = invocation.key, invocation.user
        while closing := self._closing.get(person):  # the old child may still hold the user's files
            await asyncio.wait([closing])
        session = self._sessions.get(person) or self._open(person)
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

    def _open(self, person: Person) -> _Session:
        if len(self._sessions) >= self._settings.max_sessions:
            idle = next((other for other, session in self._sessions.items() if not session.calls), None)
            if idle is None:
                message = (
                    f"All {len(self._sessions)} sessions of `{self._name}` are busy. The call was not sent."
                )
                raise ToolFailure(Outcome.UNAVAILABLE, message)
            self._end(idle)
        session = self._sessions[person] = _Session(self._make(person))
        return session

    def _end(self, person: Person) -> None:
        session = self._sessions.pop(person)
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
