"""Chooses which tools to offer from a catalogue that is too large, going by what the user has said.

Providers cache a prompt by its beginning, where the tools are. So a list stays as it is until a message needs
a tool that it lacks. It is worked out from the messages alone, so every replica makes the same list.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from gateway.core.digests import digest
from gateway.core.model import ToolBudget
from gateway.core.policy.callers import Scope
from gateway.core.search.index import Index, is_small_talk

Query = tuple[str, ...]

# A message "needs" its best matches: at most `_NEEDED` tools, each with at least this share of the best
# score.
_NEEDED, _NEARLY_THE_BEST = 3, 0.8
# Servers list related tools together, so each of the best matches lends a share of its score to those nearby.
_BEST, _NEARBY, _LENT = 10, 10, 0.2
_STILL_NEEDED = 12  # so many of the tools that earlier messages needed stay when the list changes
_MAX_MISFITS = 16
_READ_OF_THE_NEWEST = 100_000  # characters of a message, half at each end
_READ_OF_OTHERS = 5000
# Of a long conversation, the last 17 to 32 messages are read. That window's start moves in steps of this
# size, so that it seldom changes.
_MESSAGES_A_STEP = 16
_REMEMBERED = 1024


class Shortlist(NamedTuple):
    """The names of the tools to offer, and of those that the user's messages need."""

    needed: Sequence[str]  # by the newest message
    names: Sequence[str]  # the most wanted first
    needed_earlier: Sequence[str] = ()  # the latest first


class Shortlister:
    """Makes the shortlists of one catalogue, and caches the recent ones."""

    def __init__(
        self, index: Index, select: Callable[[Scope], Collection[str]], size_of: Callable[[str], int | None]
    ) -> None:
        """`select` gives the names of a caller's tools, in the catalogue's order.

        `size_of` gives how much of the budget a tool takes, or None if the tool can't be used.
        """
        self._index = index
        self._select = select
        self._size_of = size_of
        self._queries: dict[str, Query] = {}  # by the digest of a message
        self._remembered = functools.lru_cache(_REMEMBERED)(self._work_out)

    def for_conversation(self, said: Sequence[str], scope: Scope, budget: ToolBudget) -> Shortlist:
        """The shortlist for a conversation. `said` holds the user's messages, the oldest first."""
        steps_unread = max((len(said) - 1) // _MESSAGES_A_STEP - 1, 0)
        earlier = (self._query(text, _READ_OF_OTHERS) for text in said[steps_unread * _MESSAGES_A_STEP : -1])
        newest = self._query(said[-1], _READ_OF_THE_NEWEST) if said else ()
        return self._remembered((*earlier, newest), scope, budget)

    def matching(self, text: str, scope: Scope) -> list[str]:
        """The names of the caller's tools that match a text, the best first."""
        terms = self._index.known_terms(text[:_READ_OF_OTHERS])
        return [name for name, _ in self._index.search(terms, self._select(scope))]

    def fill(self, wanted: Iterable[str], budget: ToolBudget) -> list[str]:
        """As many of the wanted tools as fit the budget, taken in the order given."""
        names: dict[str, None] = {}
        left, misfits = budget.size, set[str]()
        for name in wanted:
            if len(names) >= budget.tools or len(misfits) > _MAX_MISFITS:
                break
            if name not in names and (size := self._size_of(name)) is not None:
                if size <= left:
                    names[name], left = None, left - size
                else:
                    misfits.add(name)
        return list(names)

    def _query(self, text: str, most_read: int) -> Query:
        """The search terms of a message, of which at most `most_read` characters are read.

        They are cached by the message's text. So while it is cached, a message keeps the terms that it had as
        the newest one, when more of it was read.
        """
        if (query := self._queries.get(key := digest(text))) is None:
            if len(text) > most_read:
                text = f"{text[: most_read // 2]} {text[-most_read // 2 :]}"
            if len(self._queries) >= 4 * _REMEMBERED:
                del self._queries[next(iter(self._queries))]
            query = self._queries[key] = () if is_small_talk(text) else self._index.known_terms(text)
        return query

    def _work_out(self, queries: tuple[Query, ...], scope: Scope, budget: ToolBudget) -> Shortlist:
        """The shortlist after the last query. The previous list is kept if it has what the query needs."""
        last = self._remembered(queries[:-1], scope, budget) if len(queries) > 1 else Shortlist((), ())
        before, earlier = last.names, [*dict.fromkeys([*last.needed, *last.needed_earlier])][:_STILL_NEEDED]
        tools = self._select(scope)
        matches = self._index.search(queries[-1], tools)
        needed = [name for name, score in matches[:_NEEDED] if score >= _NEARLY_THE_BEST * matches[0][1]]
        if before and all(name in before or self._size_of(name) is None for name in needed):
            return Shortlist(needed, before, earlier)
        ranked = _with_neighbours(matches, list(tools))
        # Half of the budget is the newest message's, and half the earlier ones'. Anything fills what is left.
        newest = [*needed, *self.fill(ranked, ToolBudget(budget.tools // 2, budget.size // 2))]
        kept = [*earlier, *before[: len(before) // 2]]
        return Shortlist(
            needed, self.fill(itertools.chain(newest, kept, ranked, before, tools), budget), earlier
        )


def _with_neighbours(matches: list[tuple[str, float]], in_order: list[str]) -> list[str]:
    """Ranks the matches together with the tools listed near the best ones. A name may come twice."""
    scores = defaultdict(float, matches)
    for name, score in matches[:_BEST]:
        at = in_order.index(name)
        for nearby in in_order[max(at - _NEARBY, 0) : at + _NEARBY + 1]:
            scores[nearby] += _LENT * score
    return [*(name for name, _ in matches[:_BEST]), *sorted(scores, key=lambda name: -scores[name])]
