"""The table in `next_step`'s docstring, row by row."""

import itertools

import pytest
from msgspec.structs import replace

from gateway.core.calls.next_step import Step, next_step
from gateway.core.journal.call import Call
from gateway.core.journal.entries import Approval, ApprovalAsked, ApprovalDecided, CheckReport
from gateway.core.policy.rules import Decision

DENY, ALLOW = Decision("deny"), Decision("allow")
ASK_USER, ASK_OPERATOR = Decision("ask", approver="user"), Decision("ask", approver="operator")
ASK_LEGAL = Decision("ask", approver="operator", approvers=("legal",))
NOW = 100


def approval(approver, approved=None, expires=NOW + 1, **more):
    return Approval("id", approver, "", expires, approved, **more)


def state_with(given):
    call = Call("ref", "tool", "{}")
    if given is not None:
        call.apply(ApprovalAsked("ref", CheckReport(), replace(given, approved=None)))
    if given is not None and given.approved is not None:
        call.apply(ApprovalDecided("ref", given.approved, given.by, given.expires))
    return call.state(NOW)


@pytest.mark.parametrize(
    ("decisions", "approvals", "step", "behind_a_question"),
    [
        ([DENY], [None, approval("user"), approval("operator", True)], Step.REFUSE, Step.REFUSE),
        (
            [ALLOW, ASK_USER, ASK_OPERATOR],
            [approval("user", False), approval("operator", False)],
            Step.REFUSE,
            Step.REFUSE,
        ),
        (
            [ALLOW, ASK_USER],
            [approval("user", None, NOW), approval("operator", True, NOW)],
            Step.REFUSE,
            Step.REFUSE,
        ),
        ([ALLOW, ASK_USER, ASK_OPERATOR], [approval("operator")], Step.AWAIT_OPERATOR, Step.AWAIT_OPERATOR),
        ([ALLOW, ASK_USER, ASK_OPERATOR], [approval("user")], Step.PAUSE, Step.PAUSE),
        ([ALLOW], [None, approval("user", True), approval("operator", True)], Step.SEND, Step.PAUSE),
        ([ASK_USER], [None], Step.ASK, Step.ASK),
        ([ASK_USER], [approval("user", True), approval("operator", True)], Step.SEND, Step.PAUSE),
        ([ASK_OPERATOR], [None, approval("user", True)], Step.ASK, Step.PAUSE),
        ([ALLOW, ASK_OPERATOR], [approval("operator", deferred=True)], Step.PAUSE, Step.PAUSE),
        ([ASK_LEGAL], [approval("operator", True, by="finance")], Step.ASK, Step.PAUSE),
        (
            [ASK_LEGAL],
            [approval("operator", True, by=name) for name in ("legal", "admin")],
            Step.SEND,
            Step.PAUSE,
        ),
        ([ASK_OPERATOR], [approval("operator", True)], Step.SEND, Step.PAUSE),
    ],
)
def test_the_table(decisions, approvals, step, behind_a_question):
    for decision, given in itertools.product(decisions, approvals):
        steps = [next_step(state_with(given), given, decision, behind_question=one) for one in (False, True)]
        assert steps == [step, behind_a_question]
