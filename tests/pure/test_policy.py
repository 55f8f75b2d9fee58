import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.policy.callers import Caller
from gateway.core.policy.patterns import Names
from gateway.core.policy.review import idle_rules
from gateway.core.policy.rules import Facts, Policy
from gateway.core.policy.settings import Permissions
from tests.support.gateways import rule

REFUND = Names("shop", "refund", "eu_refund")


def policy(*listed, default="allow"):
    return Policy(Permissions(default=default, rules=listed))


def action(*listed, default="allow", confirm=False, **facts):
    facts = Facts(REFUND, facts.pop("arguments", {"amount": 5}), Caller(user="ann"), **facts)
    return policy(*listed, default=default).decide(facts, requires_confirmation=confirm).action


verdicts = st.sampled_from([("allow", None), ("ask", "user"), ("ask", "operator"), ("deny", None)])


@given(st.lists(st.tuples(verdicts, st.booleans()), max_size=6), st.sampled_from(["allow", "ask", "deny"]))
def test_the_strongest_matching_rule_wins_in_any_order(listed, default):
    made = [rule(act, "*", str(holds).lower(), approver=approver) for (act, approver), holds in listed]
    decision = policy(*made, default=default).decide(Facts(REFUND, {}, Caller()))
    matching = {verdict for verdict, holds in listed if holds}
    order = [("deny", None), ("ask", "operator"), ("ask", "user"), ("allow", None)]
    fallback = (default, "user" if default == "ask" else None)
    assert (decision.action, decision.approver) == next((one for one in order if one in matching), fallback)


@pytest.mark.parametrize("when", ["args.absent == 1", "args.amount", "args.amount > 'a'", "'x' in called"])
def test_doubt_restricts(when):
    assert action(rule("deny", "*", when), called=None) == "deny"
    assert action(rule("allow", "*", when), default="deny", called=None) == "deny"


@pytest.mark.parametrize(
    ("pattern", "denies", "allows"),
    [
        ("eu_*", True, True),
        ("refund", True, False),
        ("shop/refund", True, True),
        ("s*/eu_refund", False, False),
    ],
)
def test_patterns(pattern, denies, allows):
    assert (action(rule("deny", pattern)) == "deny") == denies
    assert (action(rule("allow", pattern), default="deny") == "allow") == allows


@pytest.mark.parametrize(("pattern", "expected"), [("*", "ask"), ("shop/*", "ask"), ("shop/refund", "allow")])
def test_only_a_rule_that_names_the_tool_waives_confirmation(pattern, expected):
    assert action(rule("allow", "e*"), rule("allow", pattern), confirm=True) == expected


def test_the_replys_other_calls_count_only_against_a_call():
    assert action(rule("deny", "*", "'browse' in called"), alongside=["browse"]) == "deny"
    assert action(rule("deny", "*", "!('verify' in called)"), alongside=["verify"]) == "deny"
    assert action(rule("allow", "*", "!('pay' in called)"), default="deny", alongside=["pay"]) == "deny"
    assert action(rule("allow", "*", "'verify' in called"), default="deny", alongside=["verify"]) == "deny"


def test_huge_integers_are_not_rounded_into_a_match():
    same = rule("allow", "*", "args.a == args.b")
    assert action(same, default="deny", arguments={"a": 10**30, "b": 10**30 + 1}) == "deny"


def test_a_tool_that_could_never_run_is_not_offered():
    assert not policy(rule("deny", "refund")).could_run(REFUND)
    assert not policy(rule("deny", "refund", "user == 'bob'"), default="deny").could_run(REFUND)
    assert policy(rule("allow", "*", "user == 'bob'"), default="deny").could_run(REFUND)


def test_warnings_name_idle_rules_and_absent_arguments():
    listed = [rule("deny", "refnud"), rule("deny", "refund", "args.amout > 1 && user != 'args.x'")]
    assert list(idle_rules(Permissions(rules=listed), {REFUND: {"amount"}})) == [
        "permissions.rules[0]: `refnud` matches no tool",
        "permissions.rules[1]: `eu_refund` has no argument `amout`",
    ]


@pytest.mark.parametrize(
    ("when", "cause"),
    [("'x' in called", "earlier turns"), ("args.absent == 1", "doesn't have"), ("user", "true nor false")],
)
def test_a_rule_in_doubt_says_so_and_keeps_its_reason_to_itself(when, cause):
    doubtful, facts = rule("deny", "*", when, reason="It is so."), Facts(REFUND, {}, Caller(), called=None)
    reason = policy(doubtful, rule("ask", "*", approver="user")).decide(facts).reason
    assert "could not be evaluated" in reason and cause in reason and "It is so." not in reason
    assert policy(doubtful, rule("deny", "*", reason="Surely.")).decide(facts).reason == "Surely."
