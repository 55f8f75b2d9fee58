"""Keeps card numbers from the model's provider, whether a tool gives one or a customer types it."""

import re

from tool_servers import HookCall

CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){15}\d\b")


def before_model(text: str) -> str:
    return CARD_NUMBER.sub("[card]", text)


def after_call(call: HookCall, text: str) -> str:
    return CARD_NUMBER.sub("[card]", text)
