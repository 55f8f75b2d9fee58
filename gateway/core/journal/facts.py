"""What is known of a conversation, however little of it a client's history still shows.

Each run stores the facts that it began with, so the next turn needs only the newest run that it recognises.
"""

from collections import Counter
from enum import StrEnum

from msgspec import Struct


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

    def then(self, later: "ConversationFacts") -> "ConversationFacts":
        """These facts, followed by what happened afterwards."""
        return ConversationFacts(
            dict(Counter(self.called) + Counter(later.called)), self.unsure | later.unsure
        )

    def __or__(self, other: "ConversationFacts") -> "ConversationFacts":
        """What two accounts of one conversation know between them. A call that both know counts once."""
        return ConversationFacts(
            dict(Counter(self.called) | Counter(other.called)), self.unsure | other.unsure
        )


NO_FACTS = ConversationFacts()
