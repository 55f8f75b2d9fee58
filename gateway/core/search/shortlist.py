"""Which tools of a catalogue that is too large are offered, going by what the user has said.

Providers cache a prompt by its beginning, where the tools are. So a list stays as it is until a message
needs a tool that it lacks. It is worked out from the messages alone, so every replica makes the same.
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

_NEEDED, _NEARLY_THE_BEST = 3, 0.8  # a message needs up to so many tools, with this share of the best score
# Servers list related tools together, so each of the best matches lends a share of its score to those nearby.
_BEST, _NEARBY, _LENT = 10, 10, 0.2
_STILL_NEEDED = 12  # so many of the tools that earlier messages needed stay when the list changes
_MAX_MISFITS = 16
_READ_OF_THE_NEWEST = 100_000  # characters of a message, half at each end
_READ_OF_OTHERS = 5000
_MESSAGES_A_STEP = 16  # the last 17 to 32 are read, so that the first of them seldom changes
_REMEMBERED = 1024


class Shortlist(NamedTuple):
    needed: Sequence[str]  # by the newest message
    names: Sequence[str]  # the most wanted first
    needed_earlier: Sequence[str] = ()  # the latest first


class Shortlister:
    def __init__(
        self, index: Index, select: Callable[[Scope], Collection[str]], size_of: Callable[[str], int | None]
    ) -> None:
        """`select` gives a caller's tools in the catalogue's order. One that can't be used has no size."""
        self._index = index
        self._select = select
        self._size_of = size_of
        self._queries: dict[str, Query] = {}  # by the digest of a message
        self._remembered = functools.lru_cache(_REMEMBERED)(self._work_out)

    def for_conversation(self, said: Sequence[str], scope: Scope, budget: ToolBudget) -> Shortlist:
        steps_unread = max((len(said) - 1) // _MESSAGES_A_STEP - 1, 0)
        earlier = (self._query(text, _READ_OF_OTHERS) for text in said[steps_unread * _MESSAGES_A_STEP : -1])
        newest = self._query(said[-1], _READ_OF_THE_NEWEST) if said else ()
        return self._remembered((*earlier, newest), scope, budget)

    def matching(self, text: str, scope: Scope) -> list[str]:
        terms = self._index.known_terms(text[:_READ_OF_OTHERS])
        return [name for name, _ in self._index.search(terms, self._select(scope))]

    def fill(self, wanted: Iterable[str], budget: ToolBudget) -> list[str]:
        """As many of these as fit, first come first."""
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
        """A message keeps the query that it had as the newest, for as long as that is remembered."""
        if (query := self._queries.get(key := digest(text))) is None:
            if len(text) > most_read:
                text = f"{text[: most_read // 2]} {text[-most_read // 2 :]}"
            if len(self._queries) >= 4 * _REMEMBERED:
                del self._queries[next(iter(self._queries))]
            query = self._queries[key] = () if is_small_talk(text) else self._index.known_terms(text)
        return query

    def _work_out(self, queries: tuple[Query, ...], scope: Scope, budget: ToolBudget) -> Shortlist:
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
    scores = defaultdict(float, matches)
    for name, score in matches[:_BEST]:
        at = in_order.index(name)
        for nearby in in_order[max(at - _NEARBY, 0) : at + _NEARBY + 1]:
            scores[nearby] += _LENT * score
    return [*(name for name, _ in matches[:_BEST]), *sorted(scores, key=lambda name: -scores[name])]
