"""From a request's messages to its History: its answers' runs, the runs without an answer, and ancestors."""

import contextlib
import functools
import operator
from collections import Counter
from collections.abc import Iterable

from gateway.core.errors import GatewayError
from gateway.core.journal import marks
from gateway.core.journal.call import run_of
from gateway.core.journal.facts import NO_FACTS
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.record import Record
from gateway.core.journal.store import Found, StoreDown
from gateway.core.memory.certainty import Evidence, certainty_of
from gateway.core.memory.fingerprints import Fingerprints
from gateway.core.memory.history import History, Match, Turn, UsersReply
from gateway.core.memory.recognition import Recogniser
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.memory.threads import Thread
from gateway.core.memory.unanswered import UnansweredRuns
from gateway.core.messages.message import ASSISTANT, USER
from gateway.core.messages.own_words import last_spoken
from gateway.core.policy.settings import QuestionWording
from gateway.core.questions.replies import Verdict, verdict_of
from gateway.core.request import RunRequest

UNRECOGNISED = "none"  # beside the values of Match, in the count of answers


def is_a_first_turn(request: RunRequest, prints: Fingerprints) -> bool:
    """Whether nothing can have come before the request, so that there is no history to look up."""
    if request.thread or request.caller.is_one_person or prints.exact.encrypted:
        return False
    return not prints.exact.answers and len(prints.history.places) <= 1


class HistoryLookup:
    """Look up `keys` together with the request's others, and give what was found to `history`."""

    def __init__(
        self, request: RunRequest, prints: Fingerprints, keys: RecognitionKeys, wording: QuestionWording
    ) -> None:
        self._request = request
        self._visible = request.ask.messages
        self._prints = prints
        self._thread_id = keys.thread_id
        self._wording = wording
        self._recogniser = Recogniser(request, prints, keys)
        self._unanswered = UnansweredRuns(self._visible, prints, keys, self._recogniser)
        self.keys = [*self._recogniser.keys, *self._unanswered.keys]
        self.keys += (marks.issuer_key(item) for raw in prints.exact.encrypted for item in raw.encrypted)
        if self._thread_id:
            self.keys.append(marks.thread_key(self._thread_id))

    async def history(
        self, journals: Journals, found: Found | None, own: Journal | None, *, has_tools: bool
    ) -> History:
        """`found` is None if the store is down. `own` is the journal that this request writes to, if any.

        Without the store, a later turn goes on only if its caller has no gateway tools, and so no hidden
        rounds.
        """
        if found is not None:
            with contextlib.suppress(StoreDown):
                return await self._read(journals, found, own.record.id if own else "")
        if own is not None:
            own.store_was_down = True
        answers = self._prints.exact.answers
        if self._recogniser.has_question_at(max(answers, default=None)):
            raise GatewayError(503, "The store is down, so the approval can't be checked. Try again.")
        if answers and has_tools:
            message = (
                "The store is down, so this conversation's earlier tool results can't be read. Try again."
            )
            raise GatewayError(503, message, code="store_down", headers={"Retry-After": "1"})
        history = History(self._visible, certainty=certainty_of(Evidence(has_unknown_answer=bool(answers))))
        history.thread = self._thread(history, None)
        return history

    async def _read(self, journals: Journals, found: Found, own_run: str) -> History:
        self._name_issuers(found)
        await self._recogniser.recognise(journals, found)
        history = self._of_answers()
        history.turns += await self._unanswered.find(journals, found, history.turns, own_run)
        if history.turns:
            await self._add_what_is_out_of_sight(journals, history)
            history.turns.sort(key=lambda turn: (turn.index, turn.has_answer, turn.record.id))
            history.facts = functools.reduce(
                operator.or_, (run.facts for run in _newest_of_each_line(history.turns)), NO_FACTS
            )
        history.certainty = certainty_of(self._evidence(found, history.turns))
        history.thread = self._thread(history, found)
        history.previous = self._previous_run(history.turns)
        return history

    def _of_answers(self) -> History:
        """The history with a turn for each recognised answer whose run holds anything."""
        answers, history = self._recogniser.answers, History(self._visible)
        matches: Counter[str] = Counter(known.match.value for known in answers.values())
        if unknown := len(self._prints.exact.answers) - len(answers):
            matches[UNRECOGNISED] = unknown
        history.matches = matches
        questions = sorted(index for index, known in answers.items() if known.match is Match.QUESTION)
        last_questions = {journal.record.id: at for at in questions if (journal := answers[at].journal)}
        for index, (match, journal, _) in answers.items():
            if match is Match.HISTORY:
                history.runs[index] = journal.record.id if journal else ""
            if journal is None:
                continue
            if match is not Match.QUESTION:
                history.turns.append(Turn(index, journal, match))
            elif index == last_questions[journal.record.id]:
                history.turns.append(turn := self._question_at(index, journal))
                if turn.reply and turn.reply.index == last_spoken(self._visible, len(self._visible)):
                    history.replied_to = turn
        return history

    def _previous_run(self, turns: list[Turn]) -> str | None:
        """Of the last turn that is known, whether or not it has anything to restore."""
        answers = self._recogniser.answers
        last = max(answers, default=-1)
        if turns and turns[-1].index >= last:
            return turns[-1].record.id
        return (answers and answers[last].plain_run) or None

    def _question_at(self, index: int, journal: Journal) -> Turn:
        superseded = []
        for earlier in self._prints.exact.questions:
            known = self._recogniser.answers.get(earlier)
            if earlier < index and known is not None and known.journal is journal:
                reply = self._reply_to(earlier)
                superseded += [earlier, reply.index] if reply and reply.verdict is Verdict.YES else [earlier]
        question = self._prints.exact.questions[index]
        return Turn(index, journal, Match.QUESTION, self._reply_to(index), None, question, tuple(superseded))

    def _evidence(self, found: Found, turns: list[Turn]) -> Evidence:
        answers = self._recogniser.answers
        is_an_old_thread = bool(self._thread_id) and marks.thread_key(self._thread_id) in found
        return Evidence(
            turns,
            has_unknown_answer=len(answers) < len(self._prints.exact.answers),
            ends_in_a_mention=bool(answers) and answers[max(answers)].match is Match.ID_IN_TEXT,
            is_compacted=is_an_old_thread and not answers,
            has_unplaced_runs=self._unanswered.has_unplaced_runs,
        )

    def _reply_to(self, question: int) -> UsersReply | None:
        """The user's reply to the question at this index: the last message before the next answer."""
        later = range(question + 1, len(self._visible))
        end = next((at for at in later if self._visible[at].role == ASSISTANT), len(self._visible))
        last = last_spoken(self._visible, end)
        if last is None or self._visible[last].role != USER:
            return None
        return UsersReply(last, verdict_of(self._visible[last], self._wording, self._request.unwrap))

    async def _add_what_is_out_of_sight(self, journals: Journals, history: History) -> None:
        """Load the runs that the known ones carry or descend from, and the calls that theirs have joined."""
        in_sight = {turn.record.id for turn in history.turns}
        carried: dict[str, int | None] = {}  # where each belongs
        notes: dict[str, str] = {}
        for turn in history.turns:
            notes |= turn.record.inherited.notes
            for run, back in turn.record.inherited.carried.items():
                if run not in in_sight:
                    carried[run] = self._index_back_from(turn.index, back)
        ancestors = {
            run for newest in _newest_of_each_line(history.turns) for run in newest.inherited.ancestors
        }

        for run, journal in (await journals.load((carried.keys() | ancestors) - in_sight)).items():
            if (index := carried.get(run)) is not None:
                history.turns.append(Turn(index, journal, Match.CARRIED, note=notes.get(run)))
            else:
                history.ancestors.append(journal)
        await load_leaders(journals, history.earlier_runs())

    def _index_back_from(self, index: int, messages: int) -> int | None:
        """The index so many spoken messages earlier. None if the history no longer reaches so far back."""
        for _ in range(messages):
            earlier = last_spoken(self._visible, index)
            if earlier is None:
                return None
            index = earlier
        return index

    def _thread(self, history: History, found: Found | None) -> Thread | None:
        return Thread.of(self._thread_id, found, if_new=history.certainty) if self._thread_id else None

    def _name_issuers(self, found: Found) -> None:
        """Encrypted content that a client sends back may go only to the upstream that issued it."""
        for raw in self._prints.exact.encrypted:
            issuers = {issuer for item in raw.encrypted for issuer in found.get(marks.issuer_key(item), ())}
            if issuers:
                raw.issuer = "+".join(sorted(issuers))  # so a mixture is no single upstream's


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


def _newest_of_each_line(turns: list[Turn]) -> list[Record]:
    """A run inherits all that its parent knew, so only the runs that are no other's parent need be read."""
    parents = {turn.record.parent for turn in turns}
    return [turn.record for turn in turns if turn.record.id not in parents]
