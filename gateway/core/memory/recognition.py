"""Knowing our own answers in a client's history. The first way that gives one run wins; in doubt, none does.

1. The history up to the answer; or, for a question, its approval's id.
2. The id of a client call that it made.
3. Its text, within its thread or among its user's runs.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gateway.core.journal import marks
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Found
from gateway.core.memory import outlines
from gateway.core.memory.fingerprints import Fingerprints
from gateway.core.memory.history import Match
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.questions import questions
from gateway.core.request import RunRequest

_MAX_ID_CLUES = 4096  # looked up for one request, the newest answers' first


class Recognised(NamedTuple):
    match: Match
    journal: Journal | None  # None: a plain answer, whose run holds nothing that a later turn needs
    plain_run: str = ""  # the id of that run, if it is known


class Recogniser:
    """Finds the run behind each answer in one history.

    Look up `keys` together with the request's others, and give what was found to `recognise`.
    """

    def __init__(self, request: RunRequest, prints: Fingerprints, keys: RecognitionKeys) -> None:
        self.answers: dict[int, Recognised] = {}  # by index
        self.ambiguous: set[int] = set()  # the indexes of answers that we gave, but that several runs fit
        self._visible = request.ask.messages
        self._pinned = request.pinned
        self._prints = prints
        self._keys = keys
        # A question that the model is asked to go on with has no reply.
        self._questions = {
            at: asked for at, asked in prints.exact.questions.items() if at != prints.continued
        }
        # The closest chain comes first. An answer that store format 1 marked lies under the exact one.
        self._chains = list(dict.fromkeys([prints.history, prints.exact, prints.loose]))
        self.keys = [
            *(key for chain in self._chains for key in chain.answers.values()),
            *self._questions.values(),
        ]
        if self.keys:
            self.keys.append(marks.client_calls_key(prints.caller))

    @property
    def unknown(self) -> list[int]:
        return [index for index in self._prints.exact.answers if index not in self.answers]

    def has_question_at(self, index: int | None) -> bool:
        return index in self._questions

    async def recognise(self, journals: Journals, found: Found) -> None:
        await self._by_history(journals, found)
        # The last few messages of this thread may be the same as the whole history of another. So an answer
        # of another thread's is accepted only if none of this thread's own fits.
        elsewhere = {index: self.answers.pop(index) for index in self._of_other_threads()}
        self.ambiguous -= elsewhere.keys()
        if len(self.answers) < len(self._prints.exact.answers):
            await self._by_clues(journals, looks_for_ids=marks.client_calls_key(self._prints.caller) in found)
        self.answers |= {index: known for index, known in elsewhere.items() if index not in self.ambiguous}

    def _of_other_threads(self) -> list[int]:
        if not (ours := self._keys.thread_id):
            return []
        return [
            index
            for index, (match, journal, _) in self.answers.items()
            if match is Match.HISTORY and journal and journal.record.opened.thread_id != ours
            if index not in self._pinned
        ]

    async def _by_history(self, journals: Journals, found: Found) -> None:
        runs, plain_runs = {}, {}
        for chain in self._chains:
            for index, key in chain.answers.items():
                if index not in self.ambiguous and (marked := found.get(key)):
                    self.ambiguous.add(index)
                    if len(marked) == 1:
                        (value,) = marked.values()
                        runs[index], _, plain_runs[index] = value.partition(marks.PLAIN)
        runs |= self._pinned
        asked = {index: found[key][""] for index, key in self._questions.items() if key in found}
        ours = await self._load(journals, {*runs.values(), *asked.values()} - {""})
        for index, run in runs.items():
            if index not in asked and (run == "" or run in ours):
                self.answers[index] = Recognised(Match.HISTORY, ours.get(run), plain_runs.get(index, ""))
        for index, run in asked.items():
            if run in ours and self._is_intact(index, ours[run]):
                self.answers[index] = Recognised(Match.QUESTION, ours[run])

    async def _by_clues(self, journals: Journals, *, looks_for_ids: bool) -> None:
        unknown = self.unknown
        clues = self._id_clues(unknown) if looks_for_ids else []
        clues += [(index, Match.TEXT, [key]) for index, key in self._keys.of_texts(unknown).items()]
        if not clues:
            return
        found = await journals.store.lookup(list({key for _, _, keys in clues for key in keys}))
        candidates = []
        for index, match, keys in clues:
            runs = {run for key in keys for run in found.get(key, {}).values()}
            if runs:
                self.ambiguous.add(index)
            if len(runs) == 1:
                candidates.append((index, match, runs.pop()))
        ours = await self._load(journals, {run for _, _, run in candidates})
        self._accept([(index, match, ours[run]) for index, match, run in candidates if run in ours])

    def _id_clues(self, unknown: list[int]) -> list[tuple[int, Match, list[str]]]:
        as_calls, in_texts, room = [], [], _MAX_ID_CLUES
        for index in reversed(unknown):
            of_calls, in_text = self._keys.of_ids_in(self._visible[index])
            if (room := room - len(of_calls) - len(in_text)) < 0:
                break
            as_calls += [(index, Match.CALL_ID, of_calls)] if of_calls else []
            in_texts += [(index, Match.ID_IN_TEXT, in_text)] if in_text else []
        return [*reversed(as_calls), *reversed(in_texts)]

    def _accept(self, candidates: list[tuple[int, Match, Journal]]) -> None:
        """The candidates come best first. A run's rounds belong at one place, so it is accepted only once."""
        placed = {known.journal.record.id for known in self.answers.values() if known.journal}
        same_texts = Counter(journal.record.id for _, match, journal in candidates if match is Match.TEXT)
        for index, match, journal in candidates:
            record = journal.record
            if index in self.answers:
                continue
            if record.id in placed:
                is_plain_text = match is Match.TEXT and not record.rounds
                if match is Match.CALL_ID or is_plain_text:  # more of its calls, or the same words again
                    self.answers[index] = Recognised(match, None)
            elif not (match is Match.TEXT and record.rounds and same_texts[record.id] > 1):
                self.answers[index] = Recognised(match, journal)
                placed.add(record.id)

    async def _load(self, journals: Journals, run_ids: Collection[str]) -> Mapping[str, Journal]:
        loaded = await outlines.load(journals, run_ids) if run_ids else {}
        caller = self._prints.caller
        return {run: journal for run, journal in loaded.items() if journal.record.opened.caller == caller}

    def _is_intact(self, index: int, journal: Journal) -> bool:
        """Whether the message is the very question that this run asked its user, with its calls unedited."""
        record, question = journal.record, self._questions[index]
        if not record.rounds or record.answer is None:  # a direct call's question is answered in a dialog
            return False
        asked = [call for call in record.calls.values() if call.approval and call.approval.id == question]
        is_ours = record.answer.question == question or any(
            call.approval and call.approval.approver == "user" for call in asked
        )
        return is_ours and questions.shows(
            self._visible[index], [call for call in asked if call.awaits("user")]
        )
