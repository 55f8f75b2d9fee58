"""`/admin/explain`: what the rules would do with one call."""

from msgspec.structs import replace

from gateway.apis.checks import optional, require
from gateway.core.audit import claims
from gateway.core.calls.called import Called
from gateway.core.calls.check import Checked, Circumstances, check
from gateway.core.calls.guarding import claims_in
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import GatewayError, Outcome, ToolFailure, bad_request, excerpt
from gateway.core.guard.verdict import Exposure, to_be_vouched_for, verdict
from gateway.core.guard.vouching import is_known
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.access import why_not_offered
from gateway.core.policy.callers import Caller
from gateway.core.policy.labels import Label
from gateway.core.policy.rules import Decision
from gateway.core.policy.settings import ADMIN
from gateway.core.snapshot import Snapshot
from gateway.server.admin.admin_request import AdminRequest


async def explain(request: AdminRequest) -> Json:
    body = await request.fields(
        "tool", "arguments", "key", "agent", "user", "groups", "called", "claims", "untrusted"
    )
    name = require(body.get("tool"), "tool", str)
    if (tool := request.snapshot.toolbox.catalog.tools.get(name)) is None:
        raise GatewayError(404, f"There is no tool `{excerpt(name)}`.", param="tool")
    caller, called = _caller(request, tool, body), _texts(body, "called")
    decision, limits = Decision("deny", reason=_why_not_offered(request, tool, caller) or ""), []
    is_invalid = False
    try:
        if not decision.reason:
            checked = await _checked(
                request.snapshot, tool, body, Circumstances(caller, Called(called), True)
            )
            decision = checked.decision
            if checked.claims and checked.facts:
                limits = await claims.of_call(checked.facts, request.snapshot.policy, request.journals)
    except ToolFailure as failure:
        decision, is_invalid = Decision("deny", None, failure.message), failure.outcome is not Outcome.DENIED
    said = {
        "action": decision.action,
        "rule": decision.rule,
        "reason": decision.reason,
        "approver": decision.approver,
    }
    return said | {"agent": caller.agent_id, "once": limits, "invalid": is_invalid}


async def _checked(
    snapshot: Snapshot, tool: CatalogTool, body: Json, circumstances: Circumstances
) -> Checked:
    """With `untrusted`, the guard judges the call too, as if only the operator's `known` vouched for
    anything.
    """
    is_untrusted = bool(optional(body.get("untrusted"), "untrusted", bool))
    circumstances = replace(circumstances, untrusted=is_untrusted)
    checked = await check(tool, to_text(body.get("arguments")), snapshot.policy, circumstances)
    if not is_untrusted or checked.facts is None or checked.decision.action == "deny" or tool.runs_scripts:
        return checked
    if snapshot.policy.exempts_from_the_guard(checked.facts):
        return checked
    exposure, only_reads = Exposure.of({"an untrusted tool": Label.UNTRUSTED}), checked.only_reads
    claimed = claims_in(checked)
    values = to_be_vouched_for(claimed, exposure, only_reads=only_reads)
    unknown = {value for value in values if not is_known(value, snapshot.guard.known)}
    return checked.stopped_by(
        verdict(claimed, exposure, unknown, set(), only_reads=only_reads), snapshot.guard
    )


def _caller(request: AdminRequest, tool: CatalogTool, body: Json) -> Caller:
    """With no agent named, a key with agents calls as the first that offers the tool, as in a direct call."""
    key_name, agent_id, user = (
        optional(body.get(name), name, str) or "" for name in ("key", "agent", "user")
    )
    if (key := request.snapshot.keys.get(key_name)) is None and key_name not in ("", ADMIN):
        raise bad_request("key", "names no key")
    if agent_id and request.snapshot.agents.get(agent_id) is None:
        raise bad_request("agent", "names no agent")
    caller = Caller(key_name, agent_id, user, groups=tuple(_texts(body, "groups")), is_verified=bool(user))
    caller = replace(caller, claims=to_text(optional(body.get("claims"), "claims", dict) or {}))
    if key is not None and key.jwt:
        caller = replace(caller, token="(the user's)")
    if agent_id or key is None:
        return caller
    as_agents = (
        replace(caller, agent_id=name) for name in key.agents or () if request.snapshot.agents.get(name)
    )
    return next((one for one in as_agents if not _why_not_offered(request, tool, one)), caller)


def _why_not_offered(request: AdminRequest, tool: CatalogTool, caller: Caller) -> str | None:
    key, agent = request.snapshot.keys.get(caller.key_name), request.snapshot.agents.get(caller.agent_id)
    if key is not None and key.require_user and not caller.user:
        return "This key must name its user."
    if (caller.key_name, key, agent) == (ADMIN, None, None):
        return None  # the admin's direct calls reach every tool
    return why_not_offered(tool.names, key, caller.agent_id, agent, plugin=tool.server.options.plugin)


def _texts(body: Json, name: str) -> list[str]:
    return [require(item, name, str) for item in optional(body.get(name), name, list) or ()]
