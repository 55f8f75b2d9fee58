"""Which old results make way, once a conversation's results pass `max_restored_chars`.

A change to a prompt's beginning makes the provider's cache cold. So room is made seldom, half the limit at a
time. What goes depends only on the sizes of the results and their order, so every turn and every replica
comes to the same answer.
"""

from collections import deque
from collections.abc import Iterable

from gateway.core.journal.call import Call
from gateway.core.journal.record import Record
from gateway.core.memory.rounds import size_of

SHORT = 1000  # characters. Such a result often holds a fact that matters, and frees little.


class Forgetting:
    def __init__(self, max_chars: int) -> None:
        self.forgotten: set[str] = set()  # the calls' refs
        self._max_chars = max_chars
        self._total = 0
        self._long: deque[tuple[str, int]] = deque()  # those still shown, with their sizes, oldest first
        self._short: deque[tuple[str, int]] = deque()

    def add(self, sizes: Iterable[tuple[str, int]]) -> bool:
        """Count the calls, by ref and size, whose results the model has read. True if some result must now
        make way."""
        before = len(self.forgotten)
        for ref, size in sizes:
            self._total += size
            if self._total > self._max_chars:
                self._make_room(self._long, self._max_chars // 2)
            (self._long if size > SHORT else self._short).append((ref, size))
            if self._total > self._max_chars:
                self._make_room(self._long, self._max_chars)
            if self._total > self._max_chars:
                self._make_room(self._short, self._max_chars // 2)
        return len(self.forgotten) > before

    def _make_room(self, results: deque[tuple[str, int]], wanted: int) -> None:
        while results and self._total > wanted:
            ref, size = results.popleft()
            self.forgotten.add(ref)
            self._total -= size


def size_in(record: Record | None, call: Call) -> int:
    """What a call takes in a prompt. If its run was read from an outline, that knows."""
    if record is not None and record.outline is not None and call.ref in record.outline.sizes:
        return record.outline.sizes[call.ref]
    return len(call.written) + size_of(call.result_for_the_model)
