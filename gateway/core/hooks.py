"""The port to the operator's own Python, which may restrict calls and rewrite what passes by."""

from typing import NamedTuple, Protocol

from msgspec.structs import replace

from gateway.core.jsontext import Json, loads_exactly, to_text
from gateway.core.policy.callers import Caller
from gateway.core.policy.patterns import Names
from gateway.core.policy.rules import Decision
from gateway.core.tool_server import Data, Output, Part


class HookFailed(Exception):
    """A hook raised an exception, took too long, or gave something that is no text. The log says which."""


class HookedCall(NamedTuple):
    tool: Names
    arguments: Json
    caller: Caller


class Hooks(Protocol):
    """All of these raise HookFailed, and whoever called them then fails closed."""

    rewrites_prompts: bool

    async def before_call(self, call: HookedCall) -> list[Decision]:
        """What the hooks object to. Each decision denies or asks."""

    async def after_call(self, call: HookedCall, text: str) -> str: ...

    async def before_model(self, text: str) -> str:
        """Raises a GatewayError if a hook blocks the text."""


async def rewritten_output(output: Output, call: HookedCall, hooks: Hooks) -> Output:
    """A tool's output with each text as `after_call` wants it. JSON that is still JSON stays so."""
    parts: list[Part] = []
    for part in output.parts:
        if isinstance(part, str):
            part = await hooks.after_call(call, part)
        elif isinstance(part, Data):
            text = await hooks.after_call(call, to_text(part.value))
            try:
                part = Data(loads_exactly(text.encode(errors="replace")))
            except ValueError:
                part = text
        parts.append(part)
    return replace(output, parts=parts, notes=[await hooks.after_call(call, note) for note in output.notes])
