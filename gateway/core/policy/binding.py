"""`bind`: arguments that the gateway sets from who is calling."""

import contextlib
from collections.abc import Collection, Sequence

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json
from gateway.core.policy.conditions import Undecidable
from gateway.core.policy.rules import Facts
from gateway.core.policy.settings import Bind


def bound_values(binds: Sequence[Bind], facts: Facts) -> Json:
    """Each bound argument's value. Raises a ToolFailure if one can't be had, or can't be believed."""
    values: Json = {}
    for bind in binds:
        value = None
        if facts.caller.is_verified or not bind.value.uses("user"):
            with contextlib.suppress(Undecidable):
                value = bind.value.evaluate(facts.variables() | {"args": None})
        is_usable = isinstance(value, str | int | float | list | dict) and value not in ("", [], {})
        if not is_usable or values.setdefault(bind.argument, value) != value:
            message = (
                f"`{bind.argument}` is set from who is calling, and can't be worked out for this caller."
            )
            raise ToolFailure(Outcome.DENIED, message)
    return values


def without_arguments(schema: Json, names: Collection[str]) -> Json:
    """A tool's parameters, as they are shown to those who can't choose these."""
    if not names:
        return schema
    shown = dict(schema)
    if isinstance(properties := schema.get("properties"), dict):
        shown["properties"] = {name: one for name, one in properties.items() if name not in names}
    if isinstance(required := schema.get("required"), list):
        shown["required"] = [name for name in required if name not in names]
    for choice in ("allOf", "anyOf", "oneOf"):
        if isinstance(options := schema.get(choice), list):
            shown[choice] = [
                without_arguments(one, names) if isinstance(one, dict) else one for one in options
            ]
    return shown
