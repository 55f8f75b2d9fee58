"""From store format 2 to format 3.

A message was a dict with `content` and `tool_calls`, and with whatever its own API had besides under
`gateway_native`. Now it has typed parts. Doubt about a history was two flags, and is now one certainty.
"""

from typing import Any

from gateway.core.jsontext import Json, given

_OWN_TERMS = "gateway_native"
_REASONING = ("reasoning_content", "reasoning")
_READ_AS_PARTS = ("role", "content", "tool_calls", "refusal", *_REASONING, _OWN_TERMS)
_ARGUMENTS_IN = {"function": "arguments", "custom": "input"}


def upgrade(old: Json) -> Json:
    """The entry as format 3 stores it."""
    match old["type"]:
        case "replied":
            return old | {"type": "round", "message": _message(old["message"])}
        case "answered":
            whole = old.get("whole") and _whole_answer(old["whole"], old.get("lead", ""))
            return old | {"type": "answer", "private": _private(old), "whole": whole}
        case "inherited":
            certainty = "abridged" if old.get("abridged") else "in_doubt" if old.get("in_doubt") else "sure"
            return old | {"type": "inheritance", "facts": given(old, "called"), "certainty": certainty}
    return old


def _message(old: Json) -> Json:
    own_terms = old.get(_OWN_TERMS)
    parts = [
        {"type": "reasoning", "text": old[name], "label": "" if own_terms else name}
        for name in _REASONING
        if old.get(name) and isinstance(old[name], str)
    ]
    content = old.get("content")
    parts += (
        _content(piece)
        for piece in (content if isinstance(content, list) else [content])
        if piece is not None
    )
    if old.get("refusal"):
        parts.append({"type": "refusal", "text": str(old["refusal"])})
    parts += map(_call, old.get("tool_calls") or ())

    if own_terms:
        raw = given(own_terms, "api", "issuer") | {
            "items": own_terms["parts"],
            "encrypted": own_terms.get("seals", []),
        }
    else:
        raw = {
            "api": "chat",
            "private_fields": {name: old[name] for name in old if name not in _READ_AS_PARTS},
        }
    return {"role": "assistant", "parts": parts, "raw": raw}


def _content(piece: Any) -> Json:
    text = piece.get("text") if isinstance(piece, dict) else piece
    if isinstance(text, str):
        return {"type": "text", "text": text}
    return {"type": "opaque", "kind": str(isinstance(piece, dict) and piece.get("type")), "raw": piece}


def _call(old: Json) -> Json:
    kind = "function" if "function" in old else old["type"]
    detail = old.get(kind, {}) if kind in _ARGUMENTS_IN else {}
    extras = {name: old[name] for name in old if name not in ("id", "type", *_ARGUMENTS_IN)}
    said = {"name": detail.get("name", ""), "arguments": detail.get(_ARGUMENTS_IN.get(kind), "")}
    return {"type": "call", "id": old["id"], "kind": kind, "extras": extras or None, **said}


def _private(old: Json) -> Json | None:
    """What clients drop of an answer was kept as the message's `fields`, and as those of its `calls`."""
    if not (old.get("fields") or old.get("calls")):
        return None
    calls = [{"id": call_id, "function": {}, **extras} for call_id, extras in old.get("calls", {}).items()]
    return _message(old.get("fields", {}) | {"tool_calls": calls})


def _whole_answer(old: Json, streamed_prefix: str) -> Json:
    envelope = old.get("envelope", {})
    known = {
        name: envelope[name] for name in ("model", "service_tier") if isinstance(envelope.get(name), str)
    }
    if _OWN_TERMS in envelope:
        known |= {"api": "responses", "fields": envelope[_OWN_TERMS]}
    else:
        known |= {"api": "chat", "fields": envelope, "message_fields": old.get("choice")}
    preamble = old.get("shown") or ([{"content": streamed_prefix}] if streamed_prefix else [])
    return old | {
        "message": _message(old["message"]),
        "envelope": known,
        "calls": old.get("calls") or None,
        "preamble": list(map(_message, preamble)),
    }
