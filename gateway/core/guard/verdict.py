"""The guard's two checks, and its reason in words that a user understands."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple
from urllib.parse import quote

from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.guard.addresses import Kind, Value
from gateway.core.guard.claims import Claims
from gateway.core.journal.entries import GuardStop
from gateway.core.policy.labels import Label

_MOST_SHOWN, _MOST_KEPT = 3, 100


class Exposure(NamedTuple):
    """What a conversation has read that could mislead its model."""

    doubtful: Sequence[str] = ()  # the tools whose results are not trusted, the untrusted ones first
    untrusted: Sequence[str] = ()
    is_assumed: bool = False  # some answers were not recognised, so these are what they may have used

    @classmethod
    def of(cls, read: Mapping[str, Label], *, is_assumed: bool = False) -> "Exposure":
        untrusted = [tool for tool, label in read.items() if label is Label.UNTRUSTED]
        unlabelled = [tool for tool, label in read.items() if label is Label.UNLABELLED]
        return cls([*untrusted, *unlabelled], untrusted, is_assumed)


def to_be_vouched_for(claims: Claims, exposure: Exposure, *, only_reads: bool) -> list[Value]:
    needs_targets = exposure.untrusted and not only_reads
    return (
        [*claims.addresses, *((claims.targets or ()) if needs_targets else ())] if exposure.doubtful else []
    )


def verdict(
    claims: Claims, exposure: Exposure, unvouched: Set[Value], copied: Set[str], *, only_reads: bool
) -> GuardStop | None:
    """`copied` has the links that may be followed. None if the call passes both checks."""
    kept = sorted(digest(value.key) for value in unvouched)[:_MOST_KEPT]
    addresses = [address for address in claims.addresses if address in unvouched]
    if addresses and not claims.own_texts <= copied:
        what = f"This call holds {_listed(addresses)}, which you have not named."
        return GuardStop("addresses", f"{what} {_cause(exposure.doubtful, exposure)}", kept)
    if only_reads or not exposure.untrusted:
        return None
    if claims.targets is None:
        return GuardStop(
            "changes", f"This call changes something. {_cause(exposure.untrusted, exposure)}", kept
        )
    if targets := [target for target in claims.targets if target in unvouched]:
        what = f"This call affects {_listed(targets)}, which you have not named."
        return GuardStop("changes", f"{what} {_cause(exposure.untrusted, exposure)}", kept)
    return None


def _cause(tools: Sequence[str], exposure: Exposure) -> str:
    names = _listed([Value(Kind.OTHER, tool) for tool in tools])
    if exposure.is_assumed:
        return (
            f"Part of this conversation is not on record, and may have held an outsider's words from {names}."
        )
    return f"It comes after a result of {names}, which could hold an outsider's instructions."


def _listed(values: Sequence[Value]) -> str:
    """As code, with nothing in it that could end the code or be taken for markup."""
    shown = [re.sub(r"[`<\[\]]|[^ -~]", _escaped, excerpt(value.text, 150)) for value in values[:_MOST_SHOWN]]
    more = f" and {len(values) - _MOST_SHOWN} more" if len(values) > _MOST_SHOWN else ""
    return ", ".join(f"`{text}`" for text in shown) + more


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].isalnum() else quote(found[0], errors="replace")
