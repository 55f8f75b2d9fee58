"""Where a call is permitted: its arguments are validated and the rules decide. Nothing here has an effect."""

import contextlib
from collections.abc import Container, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.calls.called import Called
from gateway.core.journal.entries import Findings, Ruling
from gateway.core.jsontext import dumps
from gateway.core.policy import once
from gateway.core.policy.callers import Caller
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.once import Claim
from gateway.core.policy.rules import Decision, Facts, Policy
from gateway.core.tasks import off_the_loop
from gateway.core.tools import finder
from gateway.core.tools.arguments import refuse_undeclared
from gateway.core.tools.catalog import Arguments, CatalogTool

_MAX_CALLED_KEPT = 200
_SMALL_TEXT, _FEW_VALUES = 10_000, 30
_ALLOW = Decision("allow")
_MAY_HAVE_RUN = Decision(
    "ask",
    "may_have_run",
    "This same call may already have run: it was sent before, and gave no result.",
    "user",
)
NO_USER = Decision(
    "deny", reason="This tool acts as its user, and no token or `user_header` of the key names one."
)


class Checked(Struct, frozen=True):
    tool: CatalogTool
    arguments: Arguments
    decision: Decision
    ruling: Ruling | None = None  # None: it did not come before the rules
    claims: Sequence[Claim] = ()  # what it must claim before it is sent

    @property
    def only_reads(self) -> bool:
        return self.tool.only_reads(self.arguments.judged)


class Circumstances(Struct, frozen=True):
    """What bears on a call besides its tool and its arguments."""

    caller: Caller
    called: Called
    by_model: bool  # a model asked for it, and not a program or a client with prompts of its own
    in_doubt: Container[str] = ()  # the identities of earlier calls that may have run, and may not


async def check(tool: CatalogTool, written: str, policy: Policy, circumstances: Circumstances) -> Checked:
    """Judge a call. Raises a ToolFailure if its arguments are invalid."""
    judge = partial(_judge, tool, written, policy, circumstances)
    is_small = len(written) < _SMALL_TEXT and sum(map(written.count, ",[{")) < _FEW_VALUES
    return judge() if is_small else await off_the_loop(judge)


def _judge(tool: CatalogTool, written: str, policy: Policy, circumstances: Circumstances) -> Checked:
    caller, (called, alongside) = circumstances.caller, circumstances.called
    arguments = tool.read_arguments(written)
    if tool.names.server == finder.SERVER:
        return Checked(tool, arguments, _ALLOW)
    if policy.reads_arguments(tool.names):
        refuse_undeclared(arguments.filled, tool.checked.schema)
    if tool.server.options.is_per_user and not caller.is_verified:
        return Checked(tool, arguments, NO_USER)
    facts = Facts(tool.names, arguments.judged, caller, called, alongside)
    requires_confirmation = tool.requires_confirmation(arguments.judged)
    requires_confirmation |= circumstances.by_model and tool.is_destructive
    decision = policy.decide(facts, requires_confirmation=requires_confirmation)
    ruling = Ruling(
        decision.action,
        None if arguments.judged == arguments.shown else arguments.judged,
        requires_confirmation,
    )
    if called is not None and len(called) <= _MAX_CALLED_KEPT and policy.reads_called(tool.names):
        ruling = replace(ruling, called=list(called), alongside=list(alongside))
    if (
        circumstances.in_doubt
        and Findings(*tool.names[:2], arguments.shown).identity() in circumstances.in_doubt
    ):
        decision = decision.but_asking(_MAY_HAVE_RUN)
    if decision.action == "deny" or not policy.once_for(tool.names):
        return Checked(tool, arguments, decision, ruling)
    try:
        claims = once.claims(policy, facts)
    except Undecidable as missing:
        return Checked(tool, arguments, Decision("deny", reason=str(missing)), ruling)
    if arguments.filled != arguments.judged:  # store format 1 claimed values as they were written
        with contextlib.suppress(Undecidable):
            as_written = once.claims(policy, replace(facts, arguments=arguments.filled))
            claims = [
                Claim(one.names + other.names, one.days)
                for one, other in zip(claims, as_written, strict=True)
            ]
    return Checked(tool, arguments, decision, ruling, claims)


def is_as_shown(checked: Checked, shown: Findings) -> bool:
    """Whether this is still the call that an approver was shown. Store format 1 showed `filled`."""
    names, arguments = checked.tool.names, checked.arguments
    spellings = [dumps(form, sort=True) for form in (arguments.shown, arguments.filled)]
    same_tool = (names.server, names.own) == (shown.server, shown.tool)
    return same_tool and dumps(shown.arguments, sort=True) in spellings
