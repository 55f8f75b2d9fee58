"""What the core needs of a store. Each operation is one transaction, or one Redis script.

A store holds three things:

- A run's **journal** is a list of batches that only grows.
- A **mark** is a text under a key and a field, with its own expiry. `marks` has every kind.
- A **piece** is a part of something large, such as a file. Pieces are written and read one at a time, so that
  no single operation moves much, and a range can be read without the rest.
"""

from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from gateway.core.errors import GatewayError, SetupError

Found = Mapping[str, Mapping[str, str]]  # the live marks, by key and then field


PAGE_BYTES = 1 << 20  # a page of a scan, or a step of pruning, ends once it has about this much
_SLOWEST_LINK = 250_000  # bytes a second


class StoreDown(GatewayError):
    """The store can't be used just now. A write that ends in this may or may not have been made."""

    def __init__(self, cause: str = "it was down as the run began") -> None:
        super().__init__(503, "The store is down; the gateway's log has the cause.", code="store_down")
        self.cause = cause  # for the operator alone


class Conflict(Exception):
    """Another writer has added to the journal, or a mark is not as expected."""


class LimitReached(Exception):
    """A counter has reached its limit."""

    def __init__(self, position: int) -> None:
        self.position = position  # among the change's counts


class ClaimHeld(Exception):
    """A key that was to be claimed already has another field."""


def newer_format(store: str, found: int, known: int) -> SetupError:
    return SetupError(
        f"{store} has format {found}, and this gateway knows up to {known}. Upgrade the gateway."
    )


class Mark(Struct, frozen=True):
    key: str
    field: str
    value: str | None  # None removes the mark
    seconds: float = 0

    def removal(self) -> "Mark":
        return Mark(self.key, self.field, None)


class Piece(NamedTuple):
    key: str
    content: bytes | None  # None removes the piece
    seconds: float = 0


class Count(NamedTuple):
    """Adds to a mark whose value is a whole number, unless that has reached the limit."""

    key: str
    field: str
    amount: int
    seconds: float
    limit: int | None = None


class Change(Struct, frozen=True):
    """Made whole or not at all."""

    run: str | None = None
    version: int = 0  # how many batches the journal must hold
    batch: bytes = b""
    marks: Sequence[Mark] = ()
    claims: Sequence[Mark] = ()
    counts: Sequence[Count] = ()
    expected: Sequence[Mark] = ()  # each must have its value now or, with None, be absent
    is_durable: bool = False  # the commit returns only once the change would survive a power cut
    pieces: Sequence[Piece] = ()
    removed_runs: Sequence[str] = ()


def size_of(change: Change) -> int:
    """About how many bytes a change writes."""
    texts = sum(len(mark.value or "") for mark in change.marks)
    return len(change.batch) + texts + sum(len(piece.content or b"") for piece in change.pieces)


def patience_for(change: Change) -> float:
    """The seconds that a change may take to reach a remote store, beyond those for any operation."""
    return size_of(change) / _SLOWEST_LINK


class Store(Protocol):
    async def open(self) -> None:
        """Raises SetupError if this store can never be used, and StoreDown if it may be later."""

    async def inspect(self) -> list[str]:
        """What is unsafe about how it is set up. It changes nothing, and raises as `open` does."""

    async def freeze(self) -> None:
        """From now on, this object reads the store as it is now, and can't write. This is for a backup.

        Raises SetupError if the store can't do that while gateways use it, and one does.
        """

    def commit(self, change: Change) -> Awaitable[None]: ...

    async def lookup(self, keys: Sequence[str]) -> Found: ...

    async def pick(self, places: Sequence[tuple[str, str]]) -> list[Mark]:
        """The live marks at these keys and fields, however many other fields those keys have."""

    def scan(self, prefix: str, *, exactly: bool = False) -> AsyncIterator[list[Mark]]:
        """The live marks whose keys begin so, a page at a time, each with the seconds that it has left.

        With `exactly`, the prefix is the whole key. Without it, Redis has to look at all its keys. The pages
        come in no order. A mark that is written meanwhile may be missed, or come twice.
        """

    async def piece(self, key: str) -> Piece | None:
        """With the seconds that it has left. None if there is no such piece, or it has expired."""

    def piece_keys(self) -> AsyncIterator[list[str]]:
        """The keys of all the pieces, a page at a time. Some may have expired."""

    async def read(self, since: Mapping[str, int]) -> Mapping[str, Sequence[bytes]]:
        """Each run's batches from a version on."""

    async def runs(self, before: str, limit: int) -> list[str]:
        """Ids, newest first."""

    async def runs_after(self, after: str, limit: int) -> list[str]:
        """Ids, oldest first."""

    async def count(self, key: str, seconds: float) -> tuple[int, float]:
        """Add one to a counter that lasts so long. Gives its value and the time that it has left."""

    async def prune(self, before: str) -> None:
        """Forget the runs whose ids sort before this, and the marks and pieces that have expired."""

    async def close(self) -> None: ...
