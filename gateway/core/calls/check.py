"""Where a call is permitted: its arguments are validated and the rules decide. Nothing here has an effect."""

import time
from collections.abc import Sequence, Set
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.calls.called import Called
from gateway.core.catalog.catalog import Arguments, CatalogTool
from gateway.core.journal.entries import CheckReport, GuardStop, Ruling
from gateway.core.policy import once
from gateway.core.policy.binding import bound_values
from gateway.core.policy.callers import Caller
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.once import Claim
from gateway.core.policy.rules import Decision, Facts, Policy
from gateway.core.policy.settings import GuardSettings, Quota
from gateway.core.schemas.arguments import refuse_undeclared
from gateway.core.tasks import off_the_loop
from gateway.core.usage.quotas import sums_for

_MAX_CALLED_KEPT = 200  # in the journal, for a replay
_SMALL_TEXT, _FEW_VALUES = 10_000, 30  # larger arguments are checked off the event loop

_ALLOW = Decision("allow")
_NO_USER = Decision(
    "deny", reason="This tool acts as its user, and no token or `user_header` of the key names one."
)
_NO_TOKEN = Decision(
    "deny", reason="This tool is called with its user's own token, and the request has none."
)
_NO_TOKEN_LATER = Decision(
    "deny",
    reason="This tool is called with its user's own token, which is not kept for a `wait: false` call.",
)
_MAY_HAVE_RUN = Decision(
    "ask",
    "may_have_run",
    "This same call may already have run: it was sent before, and gave no result.",
    "user",
)


class Circumstances(Struct, frozen=True):
    """What bears on a call besides its tool and its arguments."""

    caller: Caller
    called: Called
    by_model: bool  # a model asked for it, and not a program or a client with prompts of its own
    unsure: Set[str] = frozenset()  # as in `ConversationFacts`
    untrusted: bool = False  # the conversation holds a result that is labelled so
    quotas: Sequence[Quota] = ()


class Checked(Struct, frozen=True):
    """A call whose arguments are valid, and what is to be done about it."""

    tool: CatalogTool
    arguments: Arguments
    decision: Decision
    ruling: Ruling | None = None  # None: it did not come before the rules
    claims: Sequence[Claim] = ()  # what it must claim before it is sent
    facts: Facts | None = None  # as the rules were told them
    guard: GuardStop | None = None

    @property
    def only_reads(self) -> bool:
        return self.tool.only_reads(self.arguments.judged)

    @property
    def report(self) -> CheckReport:
        """What the journal keeps of this."""
        return CheckReport(
            server=self.tool.names.server,
            tool=self.tool.names.own,
            arguments=self.arguments.shown,
            rule=self.decision.rule,
            ruling=self.ruling,
            only_reads=self.only_reads,
            is_script=self.tool.runs_scripts,
            label=self.tool.label,
            guard=self.guard,
        )

    def restricted_by(self, objection: Decision) -> "Checked":
        """With a further reason to deny the call, or to ask about it."""
        decision = objection if objection.action == "deny" else self.decision.but_asking(objection)
        return replace(self, decision=decision)

    def stopped_by(self, stop: GuardStop | None, settings: GuardSettings) -> "Checked":
        noted = replace(self, guard=stop)
        if stop is None or settings.action in ("record", "off"):
            return noted
        if settings.action == "deny":
            return noted.restricted_by(Decision("deny", "guard", stop.reason))
        return noted.restricted_by(Decision("ask", "guard", stop.reason, settings.approver))


async def check(tool: CatalogTool, written: str, policy: Policy, circumstances: Circumstances) -> Checked:
    """Judge a call. Raises a ToolFailure if its arguments are invalid."""
    judge = partial(_judge, tool, written, policy, circumstances)
    is_small = len(written) < _SMALL_TEXT and sum(map(written.count, ",[{")) < _FEW_VALUES
    return judge() if is_small else await off_the_loop(judge, size=len(written))


def _judge(tool: CatalogTool, written: str, policy: Policy, circumstances: Circumstances) -> Checked:
    if tool.is_own:
        return Checked(tool, tool.read_arguments(written), _ALLOW)
    caller, called = circumstances.caller, circumstances.called
    facts = Facts(tool.names, {}, caller, called.ran, called.may_run, time.time(), circumstances.untrusted)
    arguments = tool.read_arguments(written, bound_values(tool.binds, facts) if tool.binds else None)
    if policy.reads_arguments(tool.names) or tool.binds or sums_for(circumstances.quotas, tool.names):
        refuse_undeclared(arguments.filled, tool.checked.schema)
    if tool.server.options.is_per_user and not caller.is_verified:
        return Checked(tool, arguments, _NO_USER)
    if tool.server.options.needs_callers_token and not caller.token:
        return Checked(tool, arguments, _NO_TOKEN)
    facts = replace(facts, arguments=arguments.judged)
    needs_confirming = tool.requires_confirmation(arguments.judged) or (
        circumstances.by_model and tool.is_destructive
    )
    decision = policy.decide(facts, requires_confirmation=needs_confirming)
    ruling = _ruling(decision, facts, arguments, policy, needs_confirming)
    if tool.server.options.needs_callers_token and decision.action == "ask" and not decision.wait:
        return Checked(tool, arguments, _NO_TOKEN_LATER, ruling)
    checked = Checked(tool, arguments, decision, ruling, facts=facts)
    if circumstances.unsure and checked.report.identity() in circumstances.unsure:
        checked = checked.restricted_by(_MAY_HAVE_RUN)

    if decision.action == "deny" or not policy.once_for(tool.names):
        return checked
    try:
        return replace(checked, claims=once.claims(policy, facts))
    except Undecidable as missing:
        return replace(checked, decision=Decision("deny", reason=str(missing)))


def _ruling(
    decision: Decision, facts: Facts, arguments: Arguments, policy: Policy, needs_confirming: bool
) -> Ruling:
    """What a replay needs in order to put the call before other rules."""
    judged = None if arguments.judged == arguments.shown else arguments.judged
    ruling = Ruling(
        decision.action,
        judged,
        needs_confirming,
        untrusted=bool(facts.untrusted),
        claims=facts.caller.claims if policy.ever_reads_claims else None,
        approver=decision.approver,
    )
    if facts.called is None or len(facts.called) > _MAX_CALLED_KEPT or not policy.reads_called(facts.tool):
        return ruling
    return replace(ruling, called=list(facts.called), alongside=list(facts.alongside))
