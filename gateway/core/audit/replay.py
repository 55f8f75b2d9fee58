"""What a draft of the rules would have said of the recorded calls. Nothing runs, and nothing is stored."""

from collections.abc import AsyncIterator

from gateway.core.audit.pages import pages
from gateway.core.audit.past_calls import PastCalls
from gateway.core.calls.called import Called
from gateway.core.journal.call import Call
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json, dumps
from gateway.core.memory.threads import HOUR
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Permissions


class Replay:
    def __init__(self, draft: Permissions, journals: Journals) -> None:
        self.checked = self.changed = 0  # so far
        self._policy = Policy(draft)
        self._journals = journals
        self._past = PastCalls(journals.store)

    async def changes(self, since: float) -> AsyncIterator[list[Json]]:
        """For each page of the trail, the calls whose action would differ."""
        reads_called = self._policy.ever_reads_called
        async for records in pages(self._journals, since - HOUR if reads_called else since):
            if reads_called:
                await self._past.turn_to(records)
            judged = (
                self._judge(call, run)
                for run in records
                if time_of(run.id) >= since
                for call in run.calls.values()
            )
            yield [change for change in judged if change is not None]

    def _judge(self, call: Call, record: Record) -> Json | None:
        if (ruling := call.report.ruling) is None:
            return None
        self.checked += 1
        called = Called(ruling.called, ruling.alongside)
        if ruling.called is None and self._policy.reads_called(call.names):
            called = self._past.called_before(call, record)
        facts = Facts(call.names, ruling.arguments or call.report.arguments or {}, record.caller, *called)
        decision = self._policy.decide(facts, requires_confirmation=ruling.requires_confirmation)
        if decision.action == ruling.action:
            return None
        self.changed += 1
        return {
            "run": record.id,
            "tool": call.name,
            "arguments": facts.arguments,
            "was": ruling.action,
            "now": decision.action,
            "rule": decision.rule,
            "reason": decision.reason,
            "time": record.opened.time,
            "user": record.opened.user,
        }


async def report(replay: Replay, since: float, limit: int | None = None) -> AsyncIterator[bytes]:
    """One JSON object, in a piece for each page. With a limit, `left_out` counts the changes past it."""
    opening, count = b'{"changed":[', 0
    async for changes in replay.changes(since):
        shown = changes if limit is None else changes[: max(limit - count, 0)]
        lines = (b"%b\n%b" % (b"," if count + at else b"", dumps(change)) for at, change in enumerate(shown))
        yield opening + b"".join(lines)
        opening, count = b"", count + len(changes)
    left_out = b"" if limit is None else b',"left_out":%d' % max(count - limit, 0)
    yield opening + b'\n],"checked":%d%b}\n' % (replay.checked, left_out)
