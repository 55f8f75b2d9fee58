"""What becomes of a call when the store can't record its next step.

    the step    the call                                        then
    SEND        only reads, and nothing will depend on it       GO_AHEAD, and record it later
    SEND, ASK   any other, if no other request can have it      REFUSE as `unavailable`
    SEND, ASK   any other, if another request may have it       FAIL_THE_REQUEST
    REFUSE      if its run is shared, or a rule was in doubt    FAIL_THE_REQUEST
    REFUSE      otherwise                                       GO_AHEAD, and record it later

A refusal tells the model that the call did not run. That may be said only if no earlier attempt and no other
process can have sent it. Where we can't see that, the request gets a 503, and its retry will find the truth.
"""

from enum import Enum, auto
from typing import NamedTuple

from gateway.core.calls.next_step import Step
from gateway.core.journal.call import Call
from gateway.core.journal.journal import Journal


class Fallback(Enum):
    GO_AHEAD = auto()
    REFUSE = auto()
    FAIL_THE_REQUEST = auto()


class Situation(NamedTuple):
    # The store was down as the request began, so it may be a retry whose run we could not find.
    began_blind: bool = False
    # The run is a retry's, has an Idempotency-Key or has asked for approval: another request may be at it.
    is_shared: bool = False
    # The call may change something, or takes a claim, a count or an approval, or a rule will ask about it.
    needs_a_record: bool = True
    # It is refused only because a rule could not be evaluated, and the outage may be why.
    is_in_doubt: bool = False


def in_an_outage(step: Step, situation: Situation) -> Fallback:
    if step is Step.REFUSE:
        may_be_untrue = situation.is_shared or (situation.began_blind and situation.is_in_doubt)
        return Fallback.FAIL_THE_REQUEST if may_be_untrue else Fallback.GO_AHEAD
    if step is Step.SEND and not situation.needs_a_record:
        return Fallback.GO_AHEAD
    return Fallback.FAIL_THE_REQUEST if situation.began_blind or situation.is_shared else Fallback.REFUSE


def situation_of(
    call: Call, journal: Journal, *, needs_a_record: bool = True, is_in_doubt: bool = False
) -> Situation:
    is_shared = not journal.is_first_attempt or journal.record.claimed or call.approval is not None
    return Situation(journal.store_was_down, is_shared, needs_a_record, is_in_doubt)
