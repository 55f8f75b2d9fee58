"""How sure a history is, as a function of the evidence."""

from types import SimpleNamespace

import pytest

from gateway.core.journal.entries import RunInherited
from gateway.core.journal.facts import Certainty
from gateway.core.journal.record import Record
from gateway.core.memory.certainty import Evidence, certainty_of
from gateway.core.memory.history import Match, Turn

SURE, IN_DOUBT, ABRIDGED = Certainty


def after(certainty, match):
    record = Record("run", inherited=RunInherited(certainty=certainty))
    return Evidence([Turn(1, SimpleNamespace(record=record), match)])


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (Evidence(), SURE),
        (Evidence(has_unknown_answer=True), IN_DOUBT),
        (Evidence(ends_in_a_mention=True), ABRIDGED),
        (Evidence(is_compacted=True), ABRIDGED),
        (Evidence(has_unplaced_runs=True, has_unknown_answer=True), ABRIDGED),
        (after(SURE, Match.TEXT), SURE),
        (after(IN_DOUBT, Match.HISTORY), SURE),  # this history shows all that the earlier one did
        (after(IN_DOUBT, Match.TEXT), ABRIDGED),
        (after(ABRIDGED, Match.HISTORY), ABRIDGED),
    ],
)
def test_the_table(evidence, expected):
    assert certainty_of(evidence) is expected
