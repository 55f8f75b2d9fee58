"""What a reload has changed, in terms that hold no secret."""

from gateway.config import Settings
from gateway.core.jsontext import Json, to_text
from gateway.core.redaction import Redactor


def differences(before: Settings, after: Settings, redactor: Redactor) -> Json | None:
    """The names of the sections that differ, and the permissions that came and went. None if none differs."""
    old, new = (settings.model_dump(by_alias=True, warnings=False) for settings in (before, after))
    if not (sections := [name for name in new if new[name] != old[name]]):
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
    for name, rules in (("rules", permissions.rules), ("once", permissions.once)):
        lines += (f"{name}: {to_text(rule.model_dump(exclude_defaults=True))}" for rule in rules)
    return lines
