"""How far a tool's results are believed."""

from collections.abc import Mapping
from enum import StrEnum

CLIENTS_TOOLS = "the client's own tools"  # where labels are kept by name, they all go by this one


class Label(StrEnum):
    """From the least worrying to the most. These values are stored."""

    NEUTRAL = "neutral"  # it holds only what the model put in, or can't hold words: no check, and no vouching
    TRUSTED = "trusted"  # it never holds an outsider's words
    UNLABELLED = "unlabelled"
    UNTRUSTED = "untrusted"


def worst_of(*accounts: Mapping[str, Label]) -> dict[str, Label]:
    """Each tool that any account names, with the most worrying label that any gives it."""
    order, worst = list(Label), dict[str, Label]()
    for account in accounts:
        for tool, label in account.items():
            worst[tool] = max(label, worst.get(tool, label), key=order.index)
    return worst
