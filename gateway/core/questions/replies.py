"""Reading the user's reply to a question."""

import unicodedata
from enum import Enum, auto

from gateway.core.messages.message import Message, Text
from gateway.core.messages.own_words import Unwrap, own_words
from gateway.core.policy.settings import QuestionWording

_YES = ("yes", "y", "approve", "yes please", "go ahead", "yes go ahead")
_NO = ("no", "n", "deny", "stop", "cancel", "dont")
_APOSTROPHES = "'\u2019"
_LONGEST_YES = 200


class Verdict(Enum):
    YES = auto()
    NO = auto()  # which is final
    OTHER = auto()  # which leaves the question open: it may be the client's own request, and not the user's


def verdict_of(message: Message, wording: QuestionWording, unwrap: Unwrap | None) -> Verdict:
    """A yes is the whole message. A no is its first word."""
    text = own_words(message, unwrap).strip()
    words = _words(text[:_LONGEST_YES])
    is_short_text = len(text) <= _LONGEST_YES and all(isinstance(part, Text) for part in message.parts)
    if is_short_text and words and words in map(_words, (*_YES, *wording.accept)):
        return Verdict.YES
    return Verdict.NO if words and words[0] in _NO else Verdict.OTHER


def _words(text: str) -> list[str]:
    """Without case and punctuation. Symbols stay, since a cross or a strike-through may turn a yes around."""
    letters = (char for char in unicodedata.normalize("NFC", text).lower() if char not in _APOSTROPHES)
    return "".join(
        " " if char == "`" or unicodedata.category(char)[0] == "P" else char for char in letters
    ).split()
