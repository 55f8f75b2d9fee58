"""The core with no sockets and no real time: processes that share a store, and can die at any step."""

import asyncio
import contextlib
import selectors
import time
from collections import defaultdict
from unittest import mock

from gateway.core.calls.deferred import DeferredCalls
from gateway.core.catalog.catalog import Toolbox
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import ClientGone
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import ClaimHeld, Conflict, StoreDown
from gateway.core.messages.events import Envelope
from gateway.core.model import ModelTraits, Reply, ToolBudget
from gateway.core.policy.access import Access
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import Limits, QuestionWording, ServerOptions
from gateway.core.redaction import Redactor
from gateway.core.results.path import ResultPath
from gateway.core.run.loop import Run
from gateway.core.snapshot import Snapshot
from gateway.core.tool_server import Listing, Output, ToolSpec


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Instead of sleeping until its next timer, it moves its clock there."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.DefaultSelector()
        select = selector.select

        def skip(timeout):
            self.now += timeout or 0
            return select(None if timeout is None else 0)

        selector.select = skip
        super().__init__(selector)

    def time(self):
        return self.now

    @contextlib.contextmanager
    def as_the_clock(self):
        with mock.patch.multiple(time, time=lambda: 1.8e9 + self.now, monotonic=self.time):
            yield


class MemoryStore:
    def __init__(self):
        self.journals = defaultdict(list)
        self.marks = defaultdict(dict)  # by key and field: the value, and when it expires
        self.is_down = False

    def live(self, key):
        return {field: value for field, (value, ends) in self.marks[key].items() if ends > time.time()}

    def commit(self, change):
        if any(self.live(claim.key).keys() - {claim.field} for claim in change.claims):
            raise ClaimHeld
        if change.run is not None:
            if len(self.journals[change.run]) != change.version:
                raise Conflict
            self.journals[change.run].append(change.batch)
        for mark in (*change.marks, *change.claims):
            ends = 0 if mark.value is None else time.time() + mark.seconds
            self.marks[mark.key][mark.field] = mark.value, ends

    def lookup(self, keys):
        return {key: fields for key in keys if (fields := self.live(key))}

    def read(self, since):
        return {run: batches for run, version in since.items() if (batches := self.journals[run][version:])}


class Connection:
    """One process's way to the store. Its `fuse` sets off a mishap just before or after some later write."""

    def __init__(self, store):
        self._store = store
        self.is_cut = False
        self.fuse = None  # how many more moments pass, and what happens then

    async def commit(self, change):
        is_a_runs = change.run is not None
        await self._travel(burns=is_a_runs)
        self._store.commit(change)
        await self._travel(burns=is_a_runs)

    async def lookup(self, keys):
        await self._travel()
        return self._store.lookup(keys)

    async def read(self, since):
        await self._travel()
        return self._store.read(since)

    async def open(self): ...

    async def prune(self, before): ...

    async def _travel(self, *, burns=False):
        await asyncio.sleep(0.001)
        if burns and self.fuse is not None:
            moments, mishap = self.fuse
            self.fuse = (moments - 1, mishap) if moments else None
            if not moments:
                mishap()
        if self.is_cut or self._store.is_down:
            raise StoreDown("simulated")


class Unwatched:
    def __getattr__(self, name):
        return lambda *_, **__: {}


class Process:
    """A replica. `ask` stands in for the model, and `send` for the tools."""

    def __init__(self, store, permissions, tools, ask, send):
        self.connection = Connection(store)
        self.journals = Journals(self.connection, retention=86400)
        self._tools, self._ask, self._send = tools, ask, send
        self._requests = set()
        self._server = SupervisedServer("shop", "http", ServerOptions(), self, Redactor())
        policy = Policy(permissions)
        self.snapshot = Snapshot(
            model=self,
            toolbox=Toolbox([self._server], policy),
            policy=policy,
            access=Access({}, False),
            limits=Limits(approval_timeout=100),
            wording=QuestionWording(),
            results=ResultPath(Redactor(), 1000),
            sign_ins=None,
            newest=lambda: self.snapshot,
        )

    async def start(self):
        listing = Listing([ToolSpec(name, "", {"type": "object"}) for name in self._tools])
        with mock.patch("asyncio.to_thread", mock.AsyncMock(side_effect=lambda work, *given: work(*given))):
            await self._server.adopt(listing)
        self._server.up = True
        await self.journals.start()
        self.journals.work.repeat(
            DeferredCalls(self.journals, self.snapshot.newest, Unwatched, mock.AsyncMock()).sweep, 1
        )
        return self

    def kill(self):
        """From now on nothing that it does reaches the store, a tool or a client."""
        self.connection.is_cut = True
        for request in self._requests:
            request.cancel()

    def serve(self, request):
        async def answer():
            with await Run.open(request, self.snapshot, self.journals, Unwatched()) as run:
                answered = await run.answer()
                if self.connection.is_cut:
                    raise ClientGone
                run.delivered()
            return answered.message

        self._requests.add(task := asyncio.ensure_future(answer()))
        return task

    def traits(self, model):
        return ModelTraits(ToolBudget(128, 100_000), False)

    async def ask(self, prompt, tell):
        await asyncio.sleep(0.1)
        return Reply(self._ask(prompt.messages), "stop", None, Envelope(), "model")

    async def call(self, invocation):
        if not self.connection.is_cut:
            self._send(invocation.tool, invocation.arguments)
        await asyncio.sleep(0.5)
        return Output(["done"])
