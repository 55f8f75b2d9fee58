"""What a reload has changed, in terms that hold no secret."""

import os

from gateway.config import Settings
from gateway.core.jsontext import Json, given, to_text
from gateway.core.redaction import Redactor

_SHORTEST_SECRET = 8
_FREE_TEXT = ("when", "per", "reason", "value")


def differences(before: Settings, after: Settings, redactor: Redactor) -> Json | None:
    """The names of the sections that differ, and the permissions that came and went. None if none differs."""
    # As text, since the order of servers and upstreams counts too.
    old, new = (settings.model_dump(by_alias=True, warnings=False) for settings in (before, after))
    if not (sections := [name for name in new if repr(new[name]) != repr(old[name])]):
        return None
    gone, come = _permissions(before), _permissions(after)
    return {
        "sections": sections,
        "removed": [redactor.error(line) for line in gone if line not in come],
        "added": [redactor.error(line) for line in come if line not in gone],
    }


def _permissions(settings: Settings) -> list[str]:
    permissions = settings.permissions
    lines = [f"default: {permissions.default}"]
    for name, rules in (("rules", permissions.rules), ("once", permissions.once), ("bind", permissions.bind)):
        for rule in rules:
            fields = rule.model_dump(exclude_defaults=True)
            fields |= {field: _unexpanded(text) for field, text in given(fields, *_FREE_TEXT).items()}
            lines.append(f"{name}: {to_text(fields)}")
    return lines


def _unexpanded(text: str) -> str:
    """A rule may compare with a secret that came from a variable."""
    for name, value in sorted(os.environ.items(), key=lambda variable: -len(variable[1])):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${{{name}}}")
    return text
