"""Builds a Snapshot from settings. A part whose settings have not changed is shared with the one before."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar, cast

from gateway.app.known_tools import start_with_known_tools
from gateway.app.wiring import make_tool_server
from gateway.config import Settings
from gateway.core.journal.process import Process
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import Section
from gateway.core.snapshot import Snapshot
from gateway.core.tools.catalog import Toolbox
from gateway.server.admin.webhook import Webhook
from gateway.upstream.client import Client, OnAttempt
from gateway.upstream.router import Router


class Part(Protocol):
    async def close(self) -> None: ...


P = TypeVar("P", bound=Part)
Identity = tuple[str, str]


class SnapshotBuilder:
    def __init__(self, process: Process, on_attempt: OnAttempt) -> None:
        self._process = process
        self._on_attempt = on_attempt
        self._current: dict[Identity, Part] = {}
        self._open: set[Part] = set()
        self._snapshots: list[Snapshot] = []  # the last is current; runs may still be using the others
        self._retiring: set[asyncio.Task[None]] = set()

    async def build(self, settings: Settings, admin_key: str) -> Snapshot:
        """Returns once each new tool server has been tried. If it fails, nothing has changed."""
        wanted: dict[Identity, Part] = {}

        def part(name: str, section: Section, make: Callable[[], P]) -> P:
            identity = name, repr(section)
            wanted[identity] = self._current.get(identity) or make()
            return cast(P, wanted[identity])

        try:
            clients = [
                part(name, one, partial(Client, name, one, self._on_attempt))
                for name, one in settings.upstreams.items()
            ]
            sources = [
                part(name, one, partial(make_tool_server, name, one))
                for name, one in settings.servers.items()
            ]
            hook, secret = settings.approvals, settings.approvals.secret or admin_key
            webhook = part(secret, hook, partial(Webhook, hook.webhook, secret)) if hook.webhook else None
            await asyncio.gather(
                *(start_with_known_tools(one, self._process) for one in sources if one not in self._open)
            )
        except BaseException:
            await self._close({*wanted.values()} - self._open)
            raise
        policy = Policy(settings.permissions)
        announce = webhook.announce if webhook else lambda _: None
        snapshot = Snapshot(
            Router(clients), Toolbox(sources, policy), policy, settings.limits, self._process, announce
        )
        self._replace(snapshot, wanted)
        return snapshot

    async def close(self) -> None:
        for task in self._retiring:
            task.cancel()
        await self._close({*self._open})

    def _replace(self, snapshot: Snapshot, parts: dict[Identity, Part]) -> None:
        earlier = [one for one in self._snapshots if one.users]
        for one in self._snapshots:
            one.successor = snapshot
        if unwanted := {*self._current.values()} - {*parts.values()}:
            self._retiring.add(task := asyncio.create_task(self._retire(unwanted, earlier)))
            task.add_done_callback(self._retiring.discard)
        self._snapshots, self._current = [*earlier, snapshot], parts
        self._open |= {*parts.values()}

    async def _retire(self, parts: set[Part], snapshots: list[Snapshot]) -> None:
        while any(snapshot.users for snapshot in snapshots):  # noqa: ASYNC110 (an event would cost every request)
            await asyncio.sleep(0.1)
        await self._close(parts)

    async def _close(self, parts: set[Part]) -> None:
        await asyncio.gather(*(part.close() for part in parts), return_exceptions=True)
        self._open -= parts
