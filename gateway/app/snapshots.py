"""Builds a Snapshot from settings. A part whose settings have not changed is shared with the one before."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar, cast

from gateway.app.known_tools import start_with_known_tools
from gateway.app.wiring import make_hooks, make_links, make_token_checker, make_tool_server, sign_in_of
from gateway.config import Settings
from gateway.config.access import proof_of
from gateway.config.credentials import credentials_in
from gateway.config.stored import StoredSettings
from gateway.core.audit.bound_arguments import BoundArguments
from gateway.core.audit.pins import Pins
from gateway.core.catalog.catalog import Toolbox
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import StoreDown
from gateway.core.policy.access import Access
from gateway.core.policy.agents import Agents
from gateway.core.policy.review import broken_rules
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import ADMIN, KeyGrants
from gateway.core.redaction import Redactor
from gateway.core.results.path import ResultPath
from gateway.core.sign_in.sign_ins import SignIns
from gateway.core.tasks import Tasks
from gateway.server.admin.webhook import Webhook
from gateway.server.shared.lineage import Lineage
from gateway.server.shared.service import ServedSnapshot
from gateway.upstream.attempt import OnAttempt
from gateway.upstream.client import Client
from gateway.upstream.router import Router

log = logging.getLogger(__name__)


class Part(Protocol):
    async def close(self) -> None: ...


P = TypeVar("P", bound=Part)
Identity = tuple[str, str]

_KEYS_TRUSTED_FOR = 300.0  # while the store can't be read. After that, one may well have been revoked.


class SnapshotBuilder:
    def __init__(self, journals: Journals, pins: Pins, redactor: Redactor, on_attempt: OnAttempt) -> None:
        self._journals = journals
        self._stored = StoredSettings()
        self._stored_read_at = time.monotonic()
        self._reading_stored = asyncio.Lock()
        self._webhook: Webhook | None = None
        journals.listeners.append(
            lambda record, news: self._webhook.hear(record, news) if self._webhook else None
        )
        self._pins = pins
        self._bound_arguments = BoundArguments(journals.store)
        self._redactor = redactor
        self._on_attempt = on_attempt
        self._parts: dict[Identity, Part] = {}  # of the snapshot in force
        self._open: set[Part] = set()
        self._in_force: ServedSnapshot | None = None
        self._held: dict[ServedSnapshot, set[Part]] = {}  # earlier ones that runs may still hold
        self._retiring = Tasks()

    def in_force(self) -> ServedSnapshot:
        assert self._in_force is not None
        return self._in_force

    async def adopt(self, settings: Settings, admin_key: str) -> None:
        """Returns once each new tool server has been tried. If it fails, nothing has changed."""
        self._redactor.learn(credentials_in(settings))
        with contextlib.suppress(StoreDown):
            await self.refresh_stored()
        self._stored.check_against(settings)
        wanted: dict[Identity, Part] = {}

        links = make_links(settings, self._journals.store)

        def part(name: str, section: object, make: Callable[[], P]) -> P:
            sign_in = (settings.address, settings.secret_key) if getattr(section, "oauth", None) else ()
            sharing = settings.has_one_caller if getattr(section, "session", "") is None else None
            identity = name, repr((section, sign_in, sharing))
            wanted[identity] = self._parts.get(identity) or make()
            return cast(P, wanted[identity])

        try:
            clients = [
                part(name, upstream, partial(Client, name, upstream, self._redactor, self._on_attempt))
                for name, upstream in settings.upstreams.items()
            ]
            servers = [
                part(
                    name,
                    server,
                    partial(make_tool_server, name, server, self._redactor, links, settings.has_one_caller),
                )
                for name, server in settings.servers.items()
            ]
            checkers = {
                key.name: part(key.name, key.jwt, partial(make_token_checker, key.jwt))
                for key in settings.keys
                if key.jwt
            }
            url, secret = settings.approvals.webhook, settings.approvals.secret
            webhook = (
                part("webhook", (url, secret), partial(Webhook, url, secret)) if url and secret else None
            )
            hooks = None
            if settings.hooks:
                versions = [(file, file.exists() and file.stat().st_mtime_ns) for file in settings.hooks]
                hooks = await asyncio.to_thread(part, "hooks", versions, partial(make_hooks, settings.hooks))
            new_servers = (server for server in servers if server not in self._open)
            await asyncio.gather(*(start_with_known_tools(server, self._journals) for server in new_servers))
            await self._pins.keep_up(servers)
        except BaseException:
            await self._close({*wanted.values()} - self._open)
            raise
        lineage = Lineage(self._journals.store)
        for key in settings.keys:  # now, since a rotation may be over before the key is next used
            await lineage.first_secret(key)
        policy = Policy(settings.permissions)
        for problem in broken_rules(settings.permissions):
            log.warning("%s", problem)
        toolbox = Toolbox(servers, policy)
        await self._bound_arguments.keep_up(toolbox, policy)
        providers = {server.name: provider for server in servers if (provider := sign_in_of(server))}
        snapshot = ServedSnapshot(
            model=Router(clients),
            toolbox=toolbox,
            policy=policy,
            access=_access(settings, self._stored, admin_key),
            limits=settings.limits,
            wording=settings.approvals,
            results=ResultPath(self._redactor, settings.limits.max_result_chars, settings.redact),
            sign_ins=SignIns(links, providers) if links else None,
            newest=self.in_force,
            guard=settings.guard,
            hooks=hooks,
            public_url=settings.address,
            settings=settings,
            admin_key=admin_key,
            lineage=lineage,
            token_checkers=checkers,
            keeps_transcripts=settings.audit.transcripts,
            stored=self._stored,
            upstreams=lambda: [client.health for client in clients],
        )
        self._webhook = webhook
        self._replace(snapshot, wanted)

    async def refresh_stored(self) -> None:
        """Put a snapshot in force with the keys and agents that the store has now. Raises StoreDown."""
        async with self._reading_stored:
            try:
                self._adopt_stored(await self._stored.refreshed(self._journals.store))
                self._stored_read_at = time.monotonic()
            except StoreDown:
                if (
                    self._stored.keys is not None
                    and time.monotonic() > self._stored_read_at + _KEYS_TRUSTED_FOR
                ):
                    self._adopt_stored(dataclasses.replace(self._stored, keys=None))
                raise

    def _adopt_stored(self, stored: StoredSettings) -> None:
        if stored is not self._stored and self._in_force is not None:
            before = self.in_force()
            access = _access(before.settings, stored, before.admin_key)
            self._replace(dataclasses.replace(before, stored=stored, access=access), self._parts)
        self._stored = stored

    async def keep_up(self) -> None:
        """Apply what the store says of the tools in force, which other processes may change."""
        snapshot = self.in_force()
        await self._pins.keep_up(snapshot.toolbox.servers)
        await self._bound_arguments.keep_up(snapshot.toolbox, snapshot.policy)

    async def close(self) -> None:
        await self._retiring.close()
        await self._close({*self._open})

    def _replace(self, snapshot: ServedSnapshot, parts: dict[Identity, Part]) -> None:
        if self._in_force is not None:
            self._held[self._in_force] = {*self._parts.values()}
        self._held = {earlier: its_parts for earlier, its_parts in self._held.items() if earlier.is_in_use}
        for part in {*self._parts.values()} - {*parts.values()}:
            holders = [earlier for earlier, its_parts in self._held.items() if part in its_parts]
            self._retiring.spawn(self._retire(part, holders))
        self._in_force, self._parts = snapshot, parts
        self._open |= {*parts.values()}
        self._journals.retention = snapshot.limits.retention
        self._journals.trail_retention = snapshot.settings.trail_retention

    async def _retire(self, part: Part, holders: list[ServedSnapshot]) -> None:
        for snapshot in holders:
            await snapshot.released()
        await self._close({part})

    async def _close(self, parts: set[Part]) -> None:
        await asyncio.gather(*(part.close() for part in parts), return_exceptions=True)
        self._open -= parts


def _access(settings: Settings, stored: StoredSettings, admin_key: str) -> Access:
    stored_keys = stored.keys_beside(settings)
    keys = {proof: key for key in (*settings.keys, *stored_keys) for proof in key.proofs.values()}
    return Access(
        keys={**keys, proof_of(ADMIN, admin_key): KeyGrants(name=ADMIN)},
        needs_key=settings.needs_key,
        agents=Agents(settings.agents, stored.agents),
        ends={proof: ends for key in stored_keys for proof, ends in key.ends.items()},
        knows_stored_keys=stored.keys is not None,
    )
