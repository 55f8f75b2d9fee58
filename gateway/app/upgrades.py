"""Bringing what earlier releases stored up to date, where that takes more than rewriting an entry.

A store migrates its own tables as it opens, and old journal entries are rewritten as they are read. The steps
here need the configuration or the tools, or go through many marks. Each is recorded in the store once it is
done, and each can safely be cut off and begun again, or taken by two replicas at once.
"""

import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping

from msgspec.structs import replace

from gateway.core.audit.pages import pages
from gateway.core.catalog.catalog import Arguments
from gateway.core.errors import ToolFailure
from gateway.core.journal import marks
from gateway.core.journal.call import Call, run_of
from gateway.core.journal.entries import ApprovalRebound
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import Change, Conflict, Mark, StoreDown
from gateway.core.jsontext import loads_own, to_text
from gateway.core.policy import once
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.once import Claim
from gateway.core.policy.rules import Facts
from gateway.core.questions import questions
from gateway.core.snapshot import Snapshot

TRY_EVERY = 5.0


class Upgrades:
    def __init__(self, journals: Journals, newest: Callable[[], Snapshot]) -> None:
        self._journals = journals
        self._store = journals.store
        self._newest = newest
        self._done: set[str] = set()
        self._listed_for = 0.0  # the retention for which every run is known to be listed under its people

    async def before_serving(self) -> None:
        """The steps that decide whether a call may run.

        If the store is down, they are left for `the_rest`.
        """
        await self._take({"3 notices": self._complete_notices, "3 lasting claims": self._make_claims_last})
        # A command that starts only some of the servers, or none, must leave these to a whole gateway.
        if servers := self._newest().toolbox.servers:
            await self._take(
                {"3 claims by tool": self._claim_by_tool, "3 approvals": self._rebind_approvals},
                is_final=all(server.has_been_listed for server in servers),
            )

    async def the_rest(self) -> None:
        """The slow steps, and any that could not be finished earlier."""
        await self.before_serving()
        await self.list_old_runs()

    async def list_old_runs(self) -> bool:
        """List old runs under their people, for as long as they are now kept, and old responses in their
        families.

        False if the store is down.
        """
        await self._take({"3 families": self._list_responses})
        with contextlib.suppress(StoreDown):
            await self._keep_people_listed()
        return "3 families" in self._done and self._listed_for == self._journals.trail_retention

    async def _take(
        self, steps: Mapping[str, Callable[[], Awaitable[None]]], *, is_final: bool = True
    ) -> None:
        if self._done.issuperset(steps):
            return
        with contextlib.suppress(StoreDown):
            self._done.update((await self._store.lookup([marks.UPGRADES])).get(marks.UPGRADES, ()))
            for name in [name for name in steps if name not in self._done]:
                await steps[name]()
                if is_final:
                    await self._store.commit(Change(marks=[marks.upgrade_done(name)]))
                    self._done.add(name)

    async def _complete_notices(self) -> None:
        """The operators' list of format 1 lacks three fields."""
        async for page in self._store.scan(marks.WAITING_APPROVALS):
            for mark in page:
                notice = {"approvers": None, "wait": True, "thread": ""} | loads_own(mark.value or "{}")
                await self._replace(mark, [replace(mark, value=to_text(notice))])

    async def _make_claims_last(self) -> None:
        """A `once` claim used to expire with its run. Such a claim lists no names."""
        async for page in self._store.scan(marks.once_key("")):
            for mark in page:
                if not mark.value:
                    await self._replace(mark, [replace(mark, seconds=marks.FOREVER)])

    async def _claim_by_tool(self) -> None:
        """An old claim lies only under its rule's pattern, and in format 1 under its value as written."""
        async for page in self._store.scan(marks.once_key("")):
            old = [mark for mark in page if not mark.value]
            runs = await self._journals.load(run_of(mark.field) for mark in old)
            for mark in old:
                journal = runs.get(run_of(mark.field))
                call = journal and journal.record.calls.get(mark.field.partition("/")[0])
                if journal and call and (claims := self._claims_of(call, journal.record, mark)):
                    await self._replace(mark, [mark.removal(), *marks.once(claims, mark.field)])

    def _claims_of(self, call: Call, record: Record, old: Mark) -> list[Claim]:
        """Today's claims in place of an old one: its own rule's or, if that can't be told, every rule's."""
        if (arguments := self._arguments_of(call)) is None:
            return []
        try:
            claims = once.claims(self._newest().policy, Facts(call.names, arguments.judged, record.caller))
        except Undecidable:
            return []
        old_name = old.key.removeprefix(marks.once_key(""))
        if same := [claim for claim in claims if old_name in claim.names]:
            return same
        return [claim._replace(names=(*claim.names, old_name)) for claim in claims]

    async def _rebind_approvals(self) -> None:
        """Format 1 showed an approver the arguments with their defaults, and before they were converted."""
        async for page in self._store.scan(questions.ID_PREFIX):
            for journal in (await self._journals.load(mark.value or "" for mark in page)).values():
                for call in journal.record.calls.values():
                    if call.may_yet_start(time.time()) and (entry := self._rebinding_of(call)):
                        await journal.commit([entry])

    def _rebinding_of(self, call: Call) -> ApprovalRebound | None:
        if (arguments := self._arguments_of(call)) is None or (call.approval and call.approval.binds):
            return None
        then, now = (replace(call.report, arguments=form) for form in (arguments.filled, arguments.shown))
        is_spelled_otherwise = then.is_same_call(call.report) and not now.is_same_call(call.report)
        return ApprovalRebound(call.ref, now.identity()) if is_spelled_otherwise else None

    def _arguments_of(self, call: Call) -> Arguments | None:
        """A stored call's arguments, as its tool would read them today."""
        tool = self._newest().toolbox.catalog.tools.get(call.name)
        with contextlib.suppress(ToolFailure):
            return tool.read_arguments(call.written) if tool else None
        return None

    async def _keep_people_listed(self) -> None:
        """A run that outlasted its listing could not be erased. So if the retention grows, all are listed
        anew."""
        if self._listed_for == (retention := self._journals.trail_retention):
            return
        step = marks.upgrade_done("3 people")
        before = (await self._store.lookup([step.key])).get(step.key, {}).get(step.field)
        if float(before or 0) < retention:
            await self._list_runs_by_person()
        await self._store.commit(Change(marks=[replace(step, value=repr(retention))]))
        self._listed_for = retention

    async def _list_runs_by_person(self) -> None:
        async for records in pages(self._journals, 0):
            listed = [
                mark for run in records for mark in self._journals.listing_by_person(run.id, run.opened)
            ]
            if listed:
                await self._store.commit(Change(marks=listed))

    async def _list_responses(self) -> None:
        """A response of format 2 shared its values with all of its caller's, so those are its family."""
        async for page in self._store.scan(marks.response_key("")):
            for mark in page:
                kept = loads_own(mark.value or "{}")
                if "pages" in kept and "family" not in kept:
                    member = marks.family_member(kept["caller"], mark.key, kept["pages"], mark.seconds)
                    await self._replace(mark, [member])

    async def _replace(self, read: Mark, written: list[Mark]) -> None:
        """Write these marks, unless the one that they were made from has changed since it was read."""
        with contextlib.suppress(Conflict):
            await self._store.commit(Change(marks=written, expected=[read]))
