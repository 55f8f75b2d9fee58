"""Which calls run. Of the matching rules deny beats ask beats allow, and doubt always restricts."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.policy.callers import Caller
from gateway.core.policy.conditions import Expression, Undecidable
from gateway.core.policy.patterns import Names, has_wildcards, matches
from gateway.core.policy.settings import Action, Approver, Bind, Once, Permissions, Rule


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    rule: str | None = None  # None: no rule matched, so the default holds
    reason: str = ""
    approver: Approver | None = None
    approvers: tuple[str, ...] | None = None  # the operators who may decide besides the admin; None: all
    wait: bool = True
    timeout: float | None = None
    in_doubt: bool = False  # the rule failed to evaluate, and restricts for that reason

    def but_asking(self, question: "Decision") -> "Decision":
        """With a further reason to ask. A denial stands, and an operator is not replaced by the user."""
        if self.action == "deny":
            return self
        if self.action == "allow":
            return question
        stronger = question if (self.approver, question.approver) == ("user", "operator") else self
        return dataclasses.replace(stronger, reason=f"{self.reason} {question.reason}")


class Facts(Struct, frozen=True):
    """What a rule may ask about a call."""

    tool: Names
    arguments: Json
    caller: Caller
    called: Sequence[str] | None = ()  # None: the history holds turns that we know nothing of
    alongside: Sequence[str] = ()  # tools that may yet run, which count only against a call
    now: float | None = None
    untrusted: bool | None = False  # the conversation holds a result that is labelled so

    def variables(self, *, if_all_run: bool = True) -> Json:
        """`if_all_run`: the tools alongside count as called."""
        called = None if self.called is None else [*self.called, *(self.alongside if if_all_run else ())]
        return {
            "args": self.arguments,
            "tool": self.tool.own,
            "server": self.tool.server,
            "key": self.caller.key_name,
            "agent": self.caller.agent_id,
            "user": self.caller.user,
            "groups": None if self.caller.groups is None else list(self.caller.groups),
            "called": called,
            "claims": self.caller.claims,
            "now": None if self.now is None else int(self.now),
            "untrusted": self.untrusted,
        }


_OF_THE_CALLER = {"key": "key_name", "agent": "agent_id", "user": "user", "groups": "groups"}
_CONFIRM = Decision("ask", "requires_confirmation", "This tool needs confirmation.", "user")
_DEFAULTS = {
    "allow": Decision("allow"),
    "ask": Decision("ask", None, "Tool calls need approval here.", "user"),
    "deny": Decision("deny", None, "No rule allows this call."),
}
_REASONS = {"allow": "", "ask": "A rule asks for approval.", "deny": "A rule forbids this call."}


class Policy:
    def __init__(self, permissions: Permissions) -> None:
        self._permissions = permissions
        labelled = [(rule, _decision(index, rule)) for index, rule in enumerate(permissions.rules)]
        self._strongest_first = sorted(labelled, key=lambda pair: _strength(pair[0]), reverse=True)
        self._rules_for = functools.lru_cache(maxsize=16_384)(self._match)
        self.once_for = functools.lru_cache(maxsize=16_384)(self._match_once)
        self.reads_called = functools.lru_cache(maxsize=16_384)(self._reads_called)
        self.reads_arguments = functools.lru_cache(maxsize=16_384)(self._reads_arguments)
        self.binds_for = functools.lru_cache(maxsize=16_384)(self._match_binds)
        self.binds = permissions.bind
        conditions = [rule.when for rule in permissions.rules] + [bind.value for bind in self.binds]
        conditions += (limit.per for limit in permissions.once)
        self.ever_reads_claims = any(one is not None and one.uses("claims") for one in conditions)
        self.ever_reads_called = _any_reads("called", permissions.rules, permissions.once)
        denials = [rule.when for rule in permissions.rules if rule.action == "deny" and rule.when]
        known = _OF_THE_CALLER | {"tool": "tool", "server": "server"}
        self._denied_by = {field for name, field in known.items() if any(when.uses(name) for when in denials)}

    def viewer(self, caller: Caller) -> Caller | None:
        """As much of a caller as `deny` rules look at, so that like callers share one list of tools."""
        if not self._denied_by:
            return None
        return Caller(**{name: getattr(caller, name) for name in self._denied_by - {"tool", "server"}})

    def could_run(self, tool: Names, viewer: Caller | None = None) -> bool:
        """With no viewer: for anyone."""
        rules = [rule for rule, _ in self._rules_for(tool)]
        if any(rule.action == "deny" and _always_holds(rule, tool, viewer) for rule in rules):
            return False
        return self._permissions.default != "deny" or any(rule.action != "deny" for rule in rules)

    def decide(self, facts: Facts, *, requires_confirmation: bool = False) -> Decision:
        """What the rules say of a call. If it requires confirmation, an allow turns into asking the user."""
        decision = self._strongest(facts)
        if decision.action == "allow" and requires_confirmation and not self._waives_confirmation(facts):
            return _CONFIRM
        if decision.approver != "operator":
            return decision
        return dataclasses.replace(decision, approvers=self._approvers(facts))

    def exempts_from_the_guard(self, facts: Facts) -> bool:
        for rule, _ in self._rules_for(facts.tool):
            with contextlib.suppress(Undecidable):
                if rule.guard is False and _holds(rule, facts):
                    return True
        return False

    def summary(self, tool: Names, *, requires_confirmation: bool) -> str:
        """A tool's permission in a few words, for people."""
        if not self.could_run(tool):
            return "deny"
        rules = [rule for rule, _ in self._rules_for(tool)]
        always = self._permissions.model_copy(update={"rules": [rule for rule in rules if rule.when is None]})
        usual = Policy(always).decide(Facts(tool, {}, Caller()), requires_confirmation=requires_confirmation)
        exceptions = [_wording(rule) + f" when {rule.when.source}" for rule in rules if rule.when is not None]
        limits = [f"once per {rule.per.source}" for rule in self.once_for(tool)]
        return "; ".join([_wording(usual), *exceptions, *limits])

    def _strongest(self, facts: Facts) -> Decision:
        default = self._permissions.default
        doubt: Decision | None = None
        for rule, decision in self._rules_for(facts.tool):
            if doubt and doubt.rule and (doubt.action, doubt.approver) != (rule.action, rule.approver):
                break  # only a rule that is as strong may speak in the place of one in doubt
            try:
                if _holds(rule, facts):
                    return decision
            except Undecidable as cause:
                if rule.action != "allow":
                    doubt = doubt or _in_doubt(decision, cause)
                elif default == "deny":
                    doubt = doubt or _in_doubt(_DEFAULTS["deny"], cause)
        return doubt or _DEFAULTS[default]

    def _waives_confirmation(self, facts: Facts) -> bool:
        """Whether an `allow` rule that holds says `confirm: false`, or can have no other purpose."""
        for rule, _ in self._rules_for(facts.tool):
            is_by_name = not has_wildcards(rule.tool)
            is_only_a_waiver = self._permissions.default == "allow" and is_by_name and rule.guard is not False
            waives = is_only_a_waiver if rule.confirm is None else not rule.confirm
            with contextlib.suppress(Undecidable):
                if rule.action == "allow" and waives and _holds(rule, facts):
                    return True
        return False

    def _approvers(self, facts: Facts) -> tuple[str, ...] | None:
        """Each rule that asks narrows who may decide, so that a laxer one can't stand in for it."""
        approvers = None
        for rule, _ in self._rules_for(facts.tool):
            if rule.approvers is not None and _may_hold(rule, facts):
                approvers = tuple(name for name in rule.approvers if approvers is None or name in approvers)
        return approvers

    def _reads_called(self, tool: Names) -> bool:
        return _any_reads("called", [rule for rule, _ in self._rules_for(tool)], self.once_for(tool))

    def _reads_arguments(self, tool: Names) -> bool:
        return _any_reads("args", [rule for rule, _ in self._rules_for(tool)], self.once_for(tool))

    def _match_binds(self, tool: Names) -> list[Bind]:
        return [bind for bind in self.binds if matches(bind.tool, tool, restricts=True)]

    def _match_once(self, tool: Names) -> list[Once]:
        return [rule for rule in self._permissions.once if matches(rule.tool, tool, restricts=True)]

    def _match(self, tool: Names) -> list[tuple[Rule, Decision]]:
        return [(rule, decision) for rule, decision in self._strongest_first if _applies(rule, tool)]


def _applies(rule: Rule, tool: Names) -> bool:
    """An `allow` rule that goes by name alone doesn't apply while that name may be another server's."""
    if rule.action != "allow":
        return matches(rule.tool, tool, restricts=True)
    goes_by_name = "/" not in rule.tool and rule.tool != "*"
    return matches(rule.tool, tool) and not (goes_by_name and tool.is_provisional)


def _any_reads(variable: str, rules: Sequence[Rule], limits: Sequence[Once]) -> bool:
    conditions = [*(rule.when for rule in rules), *(limit.per for limit in limits)]
    return any(condition is not None and condition.uses(variable) for condition in conditions)


def _strength(rule: Rule) -> tuple[int, bool, bool]:
    rank = ("allow", "ask", "deny").index(rule.action)
    return rank, rule.approver == "operator", not has_wildcards(rule.tool)


def _decision(index: int, rule: Rule) -> Decision:
    label = f"rules[{index}]: {rule.action} {rule.tool}" + (f" when {rule.when.source}" if rule.when else "")
    reason = rule.reason or _REASONS[rule.action]
    return Decision(rule.action, label, reason, rule.approver, rule.approvers, rule.wait, rule.timeout)


def _wording(verdict: Rule | Decision) -> str:
    if verdict.action != "ask":
        return verdict.action
    who = " or ".join(verdict.approvers) if verdict.approvers else f"the {verdict.approver}"
    return f"ask {who}" if verdict.wait else f"ask {who} without waiting"


def _holds(rule: Rule, facts: Facts) -> bool:
    """Some tools may yet run. A restriction need hold only with or without them, an `allow` both ways."""
    if rule.when is None:
        return True
    if not (facts.alongside and rule.when.uses("called")):
        return _is_true(rule.when, facts.variables())
    cases = (_is_true(rule.when, facts.variables(if_all_run=all_run)) for all_run in (True, False))
    return all(cases) if rule.action == "allow" else any(cases)


def _is_true(condition: Expression, variables: Json) -> bool:
    verdict = condition.evaluate(variables)
    if not isinstance(verdict, bool):
        raise Undecidable("it gave neither true nor false")
    return verdict


def _always_holds(rule: Rule, tool: Names, viewer: Caller | None) -> bool:
    """Whatever the arguments and the earlier calls. CEL's `||` is true if either side is, known or not."""
    if rule.when is None or viewer is None:
        return rule.when is None
    try:
        unknown = dict.fromkeys(["args", "called", "claims", "untrusted"])
        return rule.when.evaluate(Facts(tool, {}, viewer).variables() | unknown) is True
    except Undecidable:
        return False


def _may_hold(rule: Rule, facts: Facts) -> bool:
    try:
        return _holds(rule, facts)
    except Undecidable:
        return True


def _in_doubt(decision: Decision, cause: Undecidable) -> Decision:
    """The rule's own `reason` is left out: it describes a match, and there may be none."""
    effect = "is denied" if decision.action == "deny" else "needs approval"
    reason = f"A rule could not be evaluated ({cause}), so this call {effect}."
    return dataclasses.replace(decision, reason=reason, in_doubt=True)
