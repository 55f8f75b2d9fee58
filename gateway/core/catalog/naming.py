"""Names that providers accept, and that don't depend on the order in which a server lists its tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

_MAX_LENGTH = 64
_UNACCEPTABLE = re.compile(r"[^A-Za-z0-9_-]")


def offered_names(servers: Sequence[tuple[str, str, Sequence[str]]]) -> dict[tuple[str, str], str]:
    """Name the tools of each (server, prefix, own names), given in the file's order.

    A tool takes the first free one of: its name as it is; that name made acceptable; `server__name`;
    a name that ends in a hash. Each pass runs over all servers, so that a made-up name never
    displaces a real one.
    """
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for choice in range(4):
        for server, prefix, tools in servers:
            wishes = {own: _wish(choice, server, prefix + own) for own in tools if (server, own) not in names}
            demand = Counter(wishes.values())
            for own, name in wishes.items():
                if name and len(name) <= _MAX_LENGTH and demand[name] == 1 and name not in taken:
                    names[server, own] = name
                    taken.add(name)
    return names


def _wish(choice: int, server: str, name: str) -> str | None:
    clean = _UNACCEPTABLE.sub("_", name)
    if choice == 0:
        return name if clean == name else None
    if choice == 3:
        digest = hashlib.sha256(f"{server}/{name}".encode(errors="replace")).hexdigest()[:8]
        return f"{clean.strip('_')[: _MAX_LENGTH - 9] or 'tool'}_{digest}"
    if clean != name and not clean.strip("_"):
        return None  # nothing is left of a name in another script
    return clean if choice == 1 else f"{_UNACCEPTABLE.sub('_', server)}__{clean}"
