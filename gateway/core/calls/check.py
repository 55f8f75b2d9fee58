"""Where a call is permitted: its arguments are validated and the rules decide. Nothing here has an effect."""

import contextlib
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.journal.entries import Findings, Ruling
from gateway.core.jsontext import dumps
from gateway.core.policy import once
from gateway.core.policy.callers import Caller
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.rules import Decision, Facts, Policy
from gateway.core.tasks import let_others_catch_up, off_the_loop
from gateway.core.tools import finder
from gateway.core.tools.catalog import Arguments, CatalogTool

_MAX_CALLED_KEPT = 200
_SMALL_TEXT, _FEW_VALUES = 10_000, 30
_ALLOW = Decision("allow")
NO_USER = Decision(
    "deny", reason="This tool acts as its user, and no token or `user_header` of the key names one."
)


class Checked(Struct, frozen=True):
    tool: CatalogTool
    arguments: Arguments
    decision: Decision
    ruling: Ruling | None = None  # None: it did not come before the rules
    claims: Sequence[str] = ()  # the `once` values that it must claim before it is sent


async def check(
    tool: CatalogTool,
    written: str,
    policy: Policy,
    caller: Caller,
    called: Sequence[str] | None,
    alongside: Sequence[str] = (),
) -> Checked:
    """Raises a ToolFailure if the arguments are invalid. The last three are as in `Facts`."""
    await let_others_catch_up()
    judge = partial(_judge, tool, written, policy, caller, called, alongside)
    is_small = len(written) < _SMALL_TEXT and sum(map(written.count, ",[{")) < _FEW_VALUES
    return judge() if is_small else await off_the_loop(judge)


def _judge(
    tool: CatalogTool,
    written: str,
    policy: Policy,
    caller: Caller,
    called: Sequence[str] | None,
    alongside: Sequence[str],
) -> Checked:
    arguments = tool.read_arguments(written)
    if tool.names.server == finder.SERVER:
        return Checked(tool, arguments, _ALLOW)
    if tool.server.options.is_per_user and not caller.is_vouched_for:
        return Checked(tool, arguments, NO_USER)
    facts = Facts(tool.names, arguments.judged, caller, called, alongside)
    requires_confirmation = tool.requires_confirmation(arguments.judged)
    decision = policy.decide(facts, requires_confirmation=requires_confirmation)
    ruling = Ruling(
        decision.action,
        None if arguments.judged == arguments.shown else arguments.judged,
        requires_confirmation,
    )
    if called is not None and len(called) <= _MAX_CALLED_KEPT and policy.reads_called(tool.names):
        ruling = replace(ruling, called=list(called), alongside=list(alongside))
    if decision.action == "deny" or not policy.once_for(tool.names):
        return Checked(tool, arguments, decision, ruling)
    try:
        claims = once.claims(policy, facts)
    except Undecidable as missing:
        return Checked(tool, arguments, Decision("deny", reason=str(missing)), ruling)
    if arguments.filled != arguments.judged:  # store format 1 claimed values as they were written
        with contextlib.suppress(Undecidable):
            claims += once.claims(policy, replace(facts, arguments=arguments.filled))
    return Checked(tool, arguments, decision, ruling, list(dict.fromkeys(claims)))


def is_as_shown(checked: Checked, shown: Findings) -> bool:
    """Whether this is still the call that an approver was shown. Store format 1 showed `filled`."""
    names, arguments = checked.tool.names, checked.arguments
    spellings = [dumps(form, sort=True) for form in (arguments.shown, arguments.filled)]
    same_tool = (names.server, names.own) == (shown.server, shown.tool)
    return same_tool and dumps(shown.arguments, sort=True) in spellings
