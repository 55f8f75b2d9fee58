"""From a request's messages to its History: its answers' runs, turns that were broken off, and ancestors."""

import time
from collections import Counter
from collections.abc import Iterable

from gateway.core.conversation import notes
from gateway.core.conversation.clues import Clues
from gateway.core.conversation.fingerprints import Fingerprints
from gateway.core.conversation.history import History, Match, Turn, UsersReply, inherited_through
from gateway.core.conversation.recognition import Recogniser
from gateway.core.conversation.replies import verdict_of
from gateway.core.conversation.retries import has_ended_recently
from gateway.core.conversation.serving import not_served_elsewhere
from gateway.core.conversation.threads import Thread
from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.leases import RETRY_WINDOW
from gateway.core.journal.record import Record, run_of
from gateway.core.journal.store import Found, StoreDown
from gateway.core.jsontext import Json
from gateway.core.native import NATIVE
from gateway.core.own_words import is_aside, last_spoken
from gateway.core.policy.settings import QuestionWording
from gateway.core.request import RunRequest

UNRECOGNISED = "none"  # beside the values of Match, in the count of answers

_MAX_BROKEN_OFF = 8  # at one place, the newest


def is_a_first_turn(request: RunRequest, prints: Fingerprints) -> bool:
    """Whether nothing can have come before the request, so that there is no history to look up."""
    if request.thread or request.caller.is_one_person or request.native:
        return False
    return not (prints.exact.answers or len(prints.history.places) > 1)


class HistoryLookup:
    """`keys` go to the store together with the retry's."""

    def __init__(
        self, request: RunRequest, prints: Fingerprints, clues: Clues, wording: QuestionWording
    ) -> None:
        self._request = request
        self._visible: list[Json] = request.body["messages"]
        self._prints = prints
        self._clues = clues
        self._wording = wording
        self._recogniser = Recogniser(request, prints, clues)
        self._places = clues.of_recent_places()
        self._own_place = max(self._places) if self._places and prints.continued is None else None
        if self._own_place is not None and not self._is_one_person:
            del self._places[self._own_place]  # a run at the very same place may be anyone's
        self._own_run = ""
        natives = (
            (message[NATIVE] for message in self._visible if NATIVE in message) if request.native else ()
        )
        self._sealed: list[Json] = [native for native in natives if native.get("seals")]
        self.keys = [*self._recogniser.keys, *self._places.values()]
        self.keys += (marks.seal_key(seal) for native in self._sealed for seal in native["seals"])
        if clues.thread_id:
            self.keys.append(marks.thread_key(clues.thread_id))

    async def history(self, journals: Journals, found: Found | None, own_run: str) -> History:
        self._own_run = own_run
        if not self.keys:
            return History(self._visible)
        try:
            if found is not None:
                self._name_issuers(found)
                return await self._read(journals, found)
        except StoreDown:
            pass
        answers = self._prints.exact.answers
        if self._recogniser.has_question_at(max(answers, default=None)):
            raise GatewayError(503, "The store is down, so the approval can't be checked. Try again.")
        history = History(self._visible, known=not answers, readable=False)
        history.thread = self._thread(history, None)
        return history

    async def _read(self, journals: Journals, found: Found) -> History:
        await self._recogniser.recognise(journals, found)
        history = self._of_answers()
        history.turns += await self._broken_off(journals, found, history)
        history.turns += await self._regenerated(journals, found, history)
        await self._add_what_is_out_of_sight(journals, history)
        history.turns.sort(key=lambda turn: (turn.index, turn.has_answer, turn.record.id))
        if history.turns:
            history.known &= not any(map(_hides_doubt, history.turns))
            history.inherited = _inherited(history.turns)
        history.abridged |= self._is_abridged(found)
        history.known &= not history.abridged
        history.thread = self._thread(history, found)
        return history

    def _of_answers(self) -> History:
        answers, history = self._recogniser.answers, History(self._visible)
        matches: Counter[str] = Counter(known.match.value for known in answers.values())
        if unknown := len(self._prints.exact.answers) - len(answers):
            matches[UNRECOGNISED] = unknown
        history.known, history.matches = not unknown, matches
        for index, (match, journal) in answers.items():
            if match is Match.HISTORY:
                history.runs[index] = journal.record.id if journal else ""
            if journal is not None:
                reply = self._reply_to(index) if match is Match.QUESTION else None
                history.turns.append(turn := Turn(index, journal, match, reply))
                if reply and reply.index == last_spoken(self._visible, len(self._visible)):
                    history.replied_to = turn
        return history

    def _is_abridged(self, found: Found) -> bool:
        if answers := self._recogniser.answers:
            # A text may mention an old call and leave out all that came after it.
            return answers[max(answers)].match is Match.ID_IN_TEXT
        # A thread that goes on with none of its answers has been compacted.
        return bool(self._clues.thread_id) and marks.thread_key(self._clues.thread_id) in found

    def _reply_to(self, question: int) -> UsersReply | None:
        """The last message before the next answer, if it is the user's."""
        later = range(question + 1, len(self._visible))
        end = next((at for at in later if self._visible[at]["role"] == "assistant"), len(self._visible))
        last = last_spoken(self._visible, end)
        if last is None or self._visible[last]["role"] != "user":
            return None
        return UsersReply(last, verdict_of(self._visible[last], self._wording, self._request.unwrap))

    async def _broken_off(self, journals: Journals, found: Found, history: History) -> list[Turn]:
        if not (runs_at := self._undelivered_runs(found, history)):
            return []
        loaded = await journals.load(run for runs in runs_at.values() for run in runs)
        unfinished = [
            journal
            for run, journal in loaded.items()
            if journal.record.resumable and run not in journals.connected
        ]
        unplaced = {
            journal.record.id: journal
            async for journal, owner in not_served_elsewhere(unfinished, journals)
            if not journal.record.delivered
            and (self._is_one_person or has_ended_recently(journal.record, owner, time.time()))
        }
        turns: list[Turn] = []
        for index, runs in runs_at.items():
            broken = [
                run for run in runs if run in unplaced and self._belongs_at(index, unplaced[run].record)
            ]
            if len(broken) == 1 or self._is_one_person:
                turns += (Turn(index, unplaced.pop(run), Match.BROKEN_OFF) for run in broken)
            elif broken:
                history.abridged = True  # one of them may be this conversation's
        return turns

    def _belongs_at(self, index: int, record: Record) -> bool:
        """With no thread, the same messages are the same turn only soon after, and a new order later."""
        if index != self._own_place or self._clues.thread_id:
            return True
        last_seen = record.ending.time if record.ending else record.last_sent
        return record.may_have_changed_something and time.time() - last_seen < RETRY_WINDOW

    async def _regenerated(self, journals: Journals, found: Found, history: History) -> list[Turn]:
        """The runs that have answered this very request in its thread, and have changed something."""
        if self._own_place is None or not (marked := found.get(self._places.get(self._own_place, ""))):
            return []
        newest = max((turn.record.id for turn in history.turns if turn.has_answer), default="")
        depth = str(self._clues.depth())
        runs = sorted(run for run, at in marked.items() if at == depth and newest < run != self._own_run)
        turns = []
        for journal in (await journals.load(runs[-_MAX_BROKEN_OFF:])).values():
            if journal.record.may_have_changed_something:
                note = notes.ran_earlier(journal.record.last_sent, time.time())
                turns.append(Turn(self._own_place, journal, Match.REGENERATED, note=note))
        return turns

    def _undelivered_runs(self, found: Found, history: History) -> dict[int, list[str]]:
        """At each place that has no known answer, by the index of the message after it."""
        runs_at = {}
        for index, key in self._places.items():
            if key not in found or self._is_answered_at(index):
                continue
            taken = {*(turn.record.id for turn in history.turns), self._own_run}
            runs = sorted(run for run, depth in found[key].items() if not depth and run not in taken)
            if self._clues.thread_id:  # its places recur, and an older run was at an earlier one
                newest = max((turn.record.id for turn in history.turns if turn.index < index), default="")
                runs = [run for run in runs if run > newest]
            runs_at[index] = runs[-_MAX_BROKEN_OFF:]
        return runs_at

    @property
    def _is_one_person(self) -> bool:
        return bool(self._clues.thread_id or self._clues.has_user)

    def _is_answered_at(self, index: int) -> bool:
        """Whether the history goes on from here with an answer that is known to be some run's."""
        following = next(
            (at for at in range(index, len(self._visible)) if not is_aside(self._visible[at])), None
        )
        return following in self._recogniser.answers or following in self._recogniser.contested

    async def _add_what_is_out_of_sight(self, journals: Journals, history: History) -> None:
        """The runs that the recognised ones carry or descend from, and the calls that theirs have joined."""
        in_sight = {turn.record.id for turn in history.turns}
        carried, ancestors, told = {}, set[str](), dict[str, str]()
        for turn in history.turns:
            told |= turn.record.inherited.notes
            for run, back in turn.record.inherited.carried.items():
                if run not in in_sight:
                    carried[run] = self._index_back_from(turn.index, back)
        for turn in _newest_of_each_line(history.turns):
            ancestors.update(turn.record.inherited.ancestors)
        if wanted := (carried.keys() | ancestors) - in_sight:
            for run, journal in (await journals.load(wanted)).items():
                if (index := carried.get(run)) is not None:
                    history.turns.append(Turn(index, journal, Match.CARRIED, note=told.get(run)))
                else:
                    history.ancestors.append(journal)
        await load_leaders(journals, history.earlier_runs())

    def _index_back_from(self, index: int, messages: int) -> int | None:
        """None if the history no longer reaches so far back."""
        for _ in range(messages):
            if (earlier := last_spoken(self._visible, index)) is None:
                return None
            index = earlier
        return index

    def _thread(self, history: History, found: Found | None) -> Thread | None:
        thread_id = self._clues.thread_id
        return Thread.of(thread_id, found, history_is_known=history.known) if thread_id else None

    def _name_issuers(self, found: Found) -> None:
        """Encrypted content that a client sends back may go only to the upstream that issued it."""
        for native in self._sealed:
            if issuers := {
                issuer for seal in native["seals"] for issuer in found.get(marks.seal_key(seal), ())
            }:
                native["issuer"] = "+".join(sorted(issuers))  # no upstream is the issuer of a mixture


async def load_leaders(journals: Journals, records: Iterable[Record]) -> None:
    """Give each call that has joined another the call that it ends with."""
    by_id = {record.id: record for record in records}
    joined = [
        (call, call.leader_ref) for run in by_id.values() for call in run.calls.values() if call.leader_ref
    ]
    if missing := {run_of(ref) for _, ref in joined} - by_id.keys():
        by_id |= {run: journal.record for run, journal in (await journals.load(missing)).items()}
    for call, ref in joined:
        call.leader = by_id[run_of(ref)].calls.get(ref) if run_of(ref) in by_id else None


def _hides_doubt(turn: Turn) -> bool:
    """Whether the run was in doubt over messages that this history may no longer show."""
    record = turn.record
    shows_all_it_saw = turn.match is Match.HISTORY and not (record.answer and record.answer.continues)
    return record.inherited.abridged or (record.inherited.in_doubt and not shows_all_it_saw)


def _newest_of_each_line(turns: list[Turn]) -> list[Turn]:
    """A run inherits all that its parent did, so only those that are no other's parent need be read."""
    parents = {turn.record.parent for turn in turns}
    return [turn for turn in turns if turn.record.id not in parents]


def _inherited(turns: list[Turn]) -> Counter[str]:
    inherited: Counter[str] = Counter()
    for turn in _newest_of_each_line(turns):
        inherited |= inherited_through(turn.record)
    return inherited
