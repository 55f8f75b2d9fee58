"""What is known of a conversation, however little of it a client's history still shows.

Each run stores the facts that it began with, so the next turn needs only the newest run that it recognises.
"""

from collections import Counter
from enum import StrEnum

from msgspec import Struct

from gateway.core.policy.labels import Label, worst_of


class Certainty(StrEnum):
    """Whether the facts are all that there is to know."""

    SURE = "sure"
    # The history has an answer that we don't know. Any history that shows it will be in doubt too.
    IN_DOUBT = "in_doubt"
    # Turns may be missing, and no later history will show any sign of that. So this doubt must be handed on.
    ABRIDGED = "abridged"


class ConversationFacts(Struct, frozen=True, omit_defaults=True):
    called: dict[str, int] = {}  # how often each tool has run, by its own name
    unsure: frozenset[str] = frozenset()  # the identities of calls that may have changed something, or not
    read: dict[str, Label] = {}  # the tools whose results it has held, by their own names
    approved: frozenset[str] = (
        frozenset()
    )  # digests of the values that the guard asked about, and got a yes for

    def then(self, later: "ConversationFacts") -> "ConversationFacts":
        """These facts, followed by what happened afterwards."""
        return self._joined(later, Counter(self.called) + Counter(later.called))

    def __or__(self, other: "ConversationFacts") -> "ConversationFacts":
        """What two accounts of one conversation know between them. A call that both know counts once."""
        return self._joined(other, Counter(self.called) | Counter(other.called))

    def _joined(self, other: "ConversationFacts", called: Counter[str]) -> "ConversationFacts":
        read = worst_of(self.read, other.read)
        return ConversationFacts(
            dict(called), self.unsure | other.unsure, read, self.approved | other.approved
        )


NO_FACTS = ConversationFacts()
