"""Journal entries as earlier releases stored them, rewritten as they are read. Nothing writes them any more.

Each module leads from its own format to the next, so a new format adds one module and changes no other.
"""

from gateway.core.journal.old_formats import format_1, format_2
from gateway.core.jsontext import Json


def upgrade(stored: Json) -> Json:
    """The entry as today's format stores it. One of a kind that no release has known is left as it is."""
    return format_2.upgrade(stored if "type" in stored else format_1.upgrade(stored))
