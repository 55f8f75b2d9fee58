"""How sure we are that a history's facts are complete. The answer is a pure function of the evidence."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.core.journal.facts import Certainty
from gateway.core.memory.history import Match, Turn


class Evidence(NamedTuple):
    turns: Sequence[Turn] = ()
    has_unknown_answer: bool = False
    # The newest known answer only mentions a call's id. Its text may leave out all that came after that call.
    ends_in_a_mention: bool = False
    # The thread is not new, yet the history has none of its answers.
    is_compacted: bool = False
    # Runs were broken off at some place in the history, and we can't tell whether one is this conversation's.
    has_unplaced_runs: bool = False


def certainty_of(evidence: Evidence) -> Certainty:
    may_lack_turns = evidence.ends_in_a_mention or evidence.is_compacted or evidence.has_unplaced_runs
    if may_lack_turns or any(map(_hands_on_doubt, evidence.turns)):
        return Certainty.ABRIDGED
    return Certainty.IN_DOUBT if evidence.has_unknown_answer else Certainty.SURE


def _hands_on_doubt(turn: Turn) -> bool:
    """Whether an earlier run had a doubt that this history can't judge for itself.

    If the history still has every message that the run saw, any unknown answer is still in it.
    """
    record = turn.record
    if record.inherited.certainty is Certainty.IN_DOUBT:
        is_continued = record.answer is not None and record.answer.continues
        return turn.match is not Match.HISTORY or is_continued
    return record.inherited.certainty is Certainty.ABRIDGED
