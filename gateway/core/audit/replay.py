"""What a draft of the rules would have said of the recorded calls. Nothing runs, and nothing is stored."""

import math
from collections.abc import AsyncIterator, Sequence

from gateway.core.audit.pages import pages
from gateway.core.audit.past_calls import PastCalls
from gateway.core.calls.called import Called
from gateway.core.errors import Outcome
from gateway.core.journal.call import Call
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.run_ids import time_of
from gateway.core.jsontext import Json, dumps
from gateway.core.memory.threads import HOUR
from gateway.core.policy import once
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.patterns import matches
from gateway.core.policy.rules import Decision, Facts, Policy
from gateway.core.policy.settings import Permissions

_WOULD_CLAIM = (Outcome.OK, Outcome.TIMEOUT, Outcome.OUTCOME_UNKNOWN, Outcome.INVALID_OUTPUT)


class Replay:
    def __init__(self, draft: Permissions, journals: Journals) -> None:
        self.checked = self.changed = 0  # so far
        self._policy = Policy(draft)
        self.unmet = {
            rule.tool for rules in (draft.rules, draft.once) for rule in rules
        }  # by any call so far
        self._journals = journals
        self._past = PastCalls(journals.store)
        self._claimed: dict[str, float] = {}  # when each claim of the draft's `once` rules would have ended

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
        if self.unmet:
            self.unmet -= {pattern for pattern in self.unmet if matches(pattern, call.names, restricts=True)}
        called = Called(ruling.called, ruling.alongside)
        if ruling.called is None and self._policy.reads_called(call.names):
            called = self._past.called_before(call, record)
        arguments, moment = (
            ruling.arguments or call.report.arguments or {},
            call.started or record.opened.time,
        )
        facts = Facts(call.names, arguments, record.caller_of(call), *called, moment, ruling.untrusted)
        decision = self._policy.decide(facts, requires_confirmation=ruling.requires_confirmation)
        was_a_repeat = call.outcome == Outcome.DENIED and once.REPEAT in call.result_for_the_model.text
        if decision.action != "deny" and self._policy.once_for(call.names):
            decision = self._under_once(decision, facts, claims=call.outcome in _WOULD_CLAIM or was_a_repeat)
        was = "deny" if was_a_repeat else ruling.action
        was_approver = (
            (ruling.approver or (call.approval.approver if call.approval else None)) if was == "ask" else None
        )
        if decision.action == was and (was_approver is None or _asks_the_same(decision, was_approver, call)):
            return None
        self.changed += 1
        return {
            "run": record.id,
            "tool": call.name,
            "arguments": facts.arguments,
            "was": was,
            "now": decision.action,
            "was_approver": was_approver,
            "approver": decision.approver,
            "approvers": decision.approvers and list(decision.approvers),
            "rule": decision.rule,
            "reason": decision.reason,
            "time": record.opened.time,
            "user": record.opened.user,
        }

    def _under_once(self, decision: Decision, facts: Facts, *, claims: bool) -> Decision:
        """Only the replayed calls hold claims here, so one from before `since` is not known."""
        try:
            wanted = once.claims(self._policy, facts)
        except Undecidable as missing:
            return Decision("deny", "once", str(missing))
        now = facts.now or 0
        if any(self._claimed.get(name, 0) > now for claim in wanted for name in claim.names):
            return Decision("deny", "once", once.repeat(self._policy, facts.tool).message)
        for names, days in wanted if claims else ():
            self._claimed |= dict.fromkeys(names, now + days * 86400 if days else math.inf)
        return decision


def _asks_the_same(decision: Decision, was_approver: str, call: Call) -> bool:
    if was_approver != "operator" or call.approval is None:
        return was_approver == decision.approver
    return decision.approver == "operator" and set(decision.approvers or ()) == set(
        call.approval.approvers or ()
    )


async def report(
    replay: Replay, since: float, limit: int | None = None, warnings: Sequence[str] = (), skip: int = 0
) -> AsyncIterator[bytes]:
    """One JSON object, in a piece for each page. It passes over the first `skip` changes.

    With a limit, `left_out` counts the changes past it.
    """
    opening, count = b'{"changed":[', 0
    async for page in replay.changes(since):
        changes, skip = page[skip:], max(skip - len(page), 0)
        shown = changes if limit is None else changes[: max(limit - count, 0)]
        lines = (b"%b\n%b" % (b"," if count + at else b"", dumps(change)) for at, change in enumerate(shown))
        yield opening + b"".join(lines)
        opening, count = b"", count + len(changes)
    left_out = b"" if limit is None else b',"left_out":%d' % max(count - limit, 0)
    doubts = b',"warnings":' + dumps(warnings) if warnings else b""
    yield opening + b'\n],"checked":%d%b%b}\n' % (replay.checked, left_out, doubts)
