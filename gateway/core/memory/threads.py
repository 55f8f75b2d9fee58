"""Threads: conversations that the client names, so that what ran is known whatever a history shows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.core.digests import digest
from gateway.core.journal import marks
from gateway.core.journal.facts import NO_FACTS, Certainty, ConversationFacts
from gateway.core.journal.store import Found, Mark
from gateway.core.policy.labels import Label, worst_of
from gateway.core.request import RunRequest

# What is marked about a thread, from its first request on.
_SEEN = "seen"  # outlasts the rest, so that an old thread is not taken for a new one
_WHOLE = "whole"  # all that ran in it is on record; this expires when its first calls do
_PARTIAL = "partial"  # it began after turns that we know nothing of
_UNSURE = "unsure:"  # followed by a call's identity
_APPROVED = "approved:"  # followed by a value's digest
_READ = "read:"  # followed by a label, a colon and a tool's name
_LEAST_TIME_SEEN = 365 * 86400.0

# A caller's calls of the last hour count as a thread, whose id begins so.
_LAST_HOUR = "hour-"
HOUR = 3600.0

# One of these stands before the name of each tool that is counted.
_RAN = "+"
_AWAITED = "?"  # it has not run, but may with no further request


class Thread(NamedTuple):
    id: str
    is_new: bool
    certainty: Certainty  # that all of its calls are on record
    facts: ConversationFacts = NO_FACTS  # but for `called`, which is read only when a rule needs it

    @classmethod
    def of(cls, thread_id: str, found: Found | None, *, if_new: Certainty) -> "Thread":
        """`found` has the marks under the thread's key, and is None if the store is down.

        `if_new` is the certainty of the history that the thread begins with, if it begins now.
        """
        if found is None:
            return cls(thread_id, False, Certainty.IN_DOUBT)
        if is_last_hour(thread_id):
            return cls(thread_id, False, Certainty.SURE)
        marked = found.get(marks.thread_key(thread_id))
        if marked is None:
            return cls(thread_id, True, if_new)
        is_whole = _WHOLE in marked and _PARTIAL not in marked
        return cls(thread_id, False, Certainty.SURE if is_whole else Certainty.ABRIDGED, _facts_in(marked))

    def opening_marks(self, retention: float) -> list[Mark]:
        for_long = max(2 * retention, _LEAST_TIME_SEEN)
        if self.certainty is Certainty.SURE:
            return [marks.thread(self.id, _SEEN, for_long), marks.thread(self.id, _WHOLE, retention)]
        return [marks.thread(self.id, _SEEN, for_long), marks.thread(self.id, _PARTIAL, for_long)]


def noting(thread_ids: Iterable[str], facts: ConversationFacts, seconds: float) -> list[Mark]:
    """The marks that keep these facts with the threads. Calls are counted apart, by `count_as_ran`."""
    named = (thread_id for thread_id in thread_ids if not is_last_hour(thread_id))
    names = [*(_UNSURE + call for call in facts.unsure), *(_APPROVED + value for value in facts.approved)]
    names += (f"{_READ}{label}:{tool}" for tool, label in facts.read.items())
    return [marks.thread(thread_id, name, seconds) for thread_id in named for name in names]


def _facts_in(marked: Mapping[str, str]) -> ConversationFacts:
    def after(prefix: str) -> frozenset[str]:
        return frozenset(name.removeprefix(prefix) for name in marked if name.startswith(prefix))

    read = ({tool: Label(label)} for label, _, tool in (name.partition(":") for name in sorted(after(_READ))))
    return ConversationFacts({}, after(_UNSURE), worst_of(*read), after(_APPROVED))


def thread_id_of(request: RunRequest) -> str:
    """A thread belongs to one key and user, under any agent. With no thread, this is empty."""
    caller = request.caller
    if not request.thread and request.counts_last_hour:
        return _LAST_HOUR + digest(caller.person)
    return request.thread and digest([*caller.person, request.thread])


def began_in_doubt(thread_id: str, found: Found) -> bool:
    return _PARTIAL in found.get(marks.thread_key(thread_id), {})


def is_last_hour(thread_id: str) -> bool:
    return thread_id.startswith(_LAST_HOUR)


def count_as_ran(thread_ids: Iterable[str], call_ref: str, tool: str | None, seconds: float) -> list[Mark]:
    return [_count(thread_id, call_ref, f"{_RAN}{tool}", seconds) for thread_id in thread_ids]


def count_as_awaited(
    thread_ids: Iterable[str], call_ref: str, tool: str | None, seconds: float
) -> list[Mark]:
    return [_count(thread_id, call_ref, f"{_AWAITED}{tool}", seconds) for thread_id in thread_ids]


def discount(thread_ids: Iterable[str], call_ref: str) -> list[Mark]:
    return [marks.thread_call(thread_id, call_ref, None) for thread_id in thread_ids]


def ran_and_awaited(counted: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """A thread's tools by their calls' refs, oldest first."""
    ran, awaited = dict[str, str](), dict[str, str]()
    for ref, tool in sorted(counted.items()):
        (awaited if tool[0] == _AWAITED else ran)[ref] = tool[1:]
    return ran, awaited


def _count(thread_id: str, call_ref: str, tool: str, seconds: float) -> Mark:
    return marks.thread_call(thread_id, call_ref, tool, HOUR if is_last_hour(thread_id) else seconds)
