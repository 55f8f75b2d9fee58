"""Runs that belong to a conversation although its history has no answer of theirs.

Suppose you press Stop after a refund has started, and write something else. Or the run fails and you send it
again to another model. Or you regenerate its answer. The refund has been paid all the same, and the model
must be shown that. Such a run is found by its *place*: the point in the conversation where its request ended.
"""

import time

from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import RETRY_WINDOW
from gateway.core.journal.record import Record
from gateway.core.journal.serving import has_ended_recently, not_served_elsewhere
from gateway.core.journal.store import Found
from gateway.core.memory import notes
from gateway.core.memory.fingerprints import Fingerprints
from gateway.core.memory.history import Match, Turn
from gateway.core.memory.recognition import Recogniser
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.messages.message import Message
from gateway.core.messages.own_words import is_aside

_MAX_AT_ONE_PLACE = 8  # the newest


class UnansweredRuns:
    """Look up `keys` together with the request's others, and give what was found to `find`."""

    def __init__(
        self, visible: list[Message], prints: Fingerprints, keys: RecognitionKeys, recogniser: Recogniser
    ) -> None:
        self._visible = visible
        self._keys = keys
        self._recogniser = recogniser
        self._is_one_person = bool(keys.thread_id or keys.has_user)
        self._places = keys.of_recent_places()
        self._own_place = max(self._places) if self._places and prints.continued is None else None
        if self._own_place is not None and not self._is_one_person:
            del self._places[self._own_place]  # a run with the very same messages may be anyone's
        self.keys = list(self._places.values())
        self.has_unplaced_runs = False  # `find` has met runs that may be this conversation's, or another's

    async def find(self, journals: Journals, found: Found, answered: list[Turn], own_run: str) -> list[Turn]:
        """`answered` has the turns whose answers were recognised."""
        if not any(key in found for key in self.keys):
            return []
        broken_off = await self._broken_off(journals, self._undelivered_runs(found, answered, own_run))
        return broken_off + await self._regenerated(journals, found, answered, own_run)

    def _undelivered_runs(self, found: Found, answered: list[Turn], own_run: str) -> dict[int, list[str]]:
        """The ids of those at each place that has no known answer, by the index of the message after it."""
        runs_at = {}
        taken = {own_run, *(turn.record.id for turn in answered)}
        for index, key in self._places.items():
            if key not in found or self._is_answered_at(index):
                continue
            runs = sorted(run for run, depth in found[key].items() if not depth and run not in taken)
            if self._keys.thread_id:
                # The same place can recur in a thread, and an older run was at an earlier one.
                newest = max((turn.record.id for turn in answered if turn.index < index), default="")
                runs = [run for run in runs if run > newest]
            runs_at[index] = runs[-_MAX_AT_ONE_PLACE:]
        return runs_at

    def _is_answered_at(self, index: int) -> bool:
        """Whether the history goes on from here with an answer that we gave."""
        later = range(index, len(self._visible))
        following = next((at for at in later if not is_aside(self._visible[at])), None)
        return following in self._recogniser.answers or following in self._recogniser.ambiguous

    async def _broken_off(self, journals: Journals, runs_at: dict[int, list[str]]) -> list[Turn]:
        """Those of these runs that began a call and then failed, or lost their client or their process."""
        loaded = await journals.load(run for runs in runs_at.values() for run in runs)
        begun = [
            journal
            for run, journal in loaded.items()
            if journal.record.resumable and run not in journals.connected
        ]
        unplaced = {}
        async for journal, owner in not_served_elsewhere(begun, journals):
            may_be_ours = self._is_one_person or has_ended_recently(journal.record, owner, time.time())
            if may_be_ours and not journal.record.delivered:
                unplaced[journal.record.id] = journal

        turns: list[Turn] = []
        for index, runs in runs_at.items():
            here = [run for run in runs if run in unplaced and self._belongs_at(index, unplaced[run].record)]
            if len(here) == 1 or self._is_one_person:
                turns += (Turn(index, unplaced.pop(run), Match.BROKEN_OFF) for run in here)
            elif here:
                self.has_unplaced_runs = True
        return turns

    def _belongs_at(self, index: int, record: Record) -> bool:
        """With no thread, the very same messages are a resend only soon after, and later a new order."""
        if index != self._own_place or self._keys.thread_id:
            return True
        last_seen = record.ending.time if record.ending else record.last_sent
        return record.may_have_changed_something and time.time() - last_seen < RETRY_WINDOW

    async def _regenerated(
        self, journals: Journals, found: Found, answered: list[Turn], own_run: str
    ) -> list[Turn]:
        """The runs that have answered this very request in its thread, and have changed something."""
        if self._own_place not in self._places:
            return []
        newest, depth = max((turn.record.id for turn in answered), default=""), str(self._keys.depth())
        marked = found.get(self._places[self._own_place], {})
        runs = sorted(run for run in marked if marked[run] == depth and run > newest and run != own_run)
        turns = []
        for journal in (await journals.load(runs[-_MAX_AT_ONE_PLACE:])).values():
            if journal.record.may_have_changed_something:
                note = notes.ran_earlier(journal.record.last_sent, time.time())
                turns.append(Turn(self._own_place, journal, Match.REGENERATED, note=note))
        return turns
