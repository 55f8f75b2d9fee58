"""From store format 1 to format 2.

Entries named their `kind`, and set a call's attributes from an object `call`. A replica of that format fails
on an entry with no `kind`, so it can't mistake a newer journal for one whose calls were never sent.
"""

import re

from gateway.core.jsontext import Json

_FINDINGS = ("server", "tool", "arguments", "rule")
_ACTION_IN_LABEL = re.compile(r"rules\[\d+]: (\w+)")


def upgrade(old: Json) -> Json:
    """The entry as format 2 stores it."""
    entry = {"type": old["kind"], **old}
    if "ref" in old:
        return entry | {"call": old["ref"]} | _call_fields(old)
    if old["kind"] == "answered":
        return entry | {"repeatable": "whole" in old}
    if old["kind"] == "ended":
        return entry | {"delivered": old["status"] == 200}
    return entry


def _call_fields(old: Json) -> Json:
    call = old.get("call", {})
    findings = {name: call.get(name) for name in _FINDINGS} | {"ruling": _ruling(old["kind"], call)}
    match old["kind"]:
        case "asked":
            return {"findings": findings}
        case "started" if call["runner"] is None:
            return {"type": "not_sent"}
        case "started":
            return {"findings": findings, "runner": call["runner"], "time": call["started"]}
        case "finished" if "seen" in old:
            return {"type": "refused", "findings": findings, "result": _result(call)}
        case "finished":
            return {"result": _result(call), "seconds": call["seconds"], "state": call.get("state")}
    decision: Json = old["approval"]
    return decision


def _ruling(kind: str, call: Json) -> Json | None:
    """What the rules had said, which was not stored, going by its effect. None if they were not asked."""
    if call.get("arguments") is None or call.get("server") == "(gateway)":
        return None
    rule, said = call.get("rule") or "", call.get("result") or ""
    if label := _ACTION_IN_LABEL.match(rule):
        return {"action": label[1]}
    if rule or kind == "asked" or "can't be asked in this request" in said:
        return {"action": "ask", "confirm": bool(rule)}
    return {"action": "deny" if "No rule allows" in said or "could not be evaluated" in said else "allow"}


def _result(call: Json) -> Json:
    part = {"type": "json" if call["is_json"] else "text", "text": call["result"]}
    return {"outcome": call["outcome"], "parts": [part]}
