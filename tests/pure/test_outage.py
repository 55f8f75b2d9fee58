"""The table of what becomes of a call whose next step the store can't record."""

import pytest

from gateway.core.calls.next_step import Step
from gateway.core.calls.outage import Fallback, Situation, in_an_outage

GO_AHEAD, REFUSE, FAIL = Fallback


@pytest.mark.parametrize(
    ("step", "situation", "expected"),
    [
        (Step.SEND, Situation(needs_a_record=False), GO_AHEAD),
        (Step.SEND, Situation(needs_a_record=False, began_blind=True, is_shared=True), GO_AHEAD),
        (Step.SEND, Situation(), REFUSE),
        (Step.SEND, Situation(began_blind=True), FAIL),
        (Step.SEND, Situation(is_shared=True), FAIL),
        (Step.ASK, Situation(needs_a_record=False), REFUSE),
        (Step.ASK, Situation(began_blind=True), FAIL),
        (Step.REFUSE, Situation(), GO_AHEAD),
        (Step.REFUSE, Situation(began_blind=True), GO_AHEAD),
        (Step.REFUSE, Situation(is_in_doubt=True), GO_AHEAD),
        (Step.REFUSE, Situation(began_blind=True, is_in_doubt=True), FAIL),
        (Step.REFUSE, Situation(is_shared=True), FAIL),
    ],
)
def test_the_table(step, situation, expected):
    assert in_an_outage(step, situation) is expected
