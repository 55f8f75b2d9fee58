"""Which of many values stand whole in a text, found in one pass over that text."""

import re
from collections.abc import Mapping
from typing import Generic, TypeVar

T = TypeVar("T")
_LETTER = r"[^\W\u0e00-\u0e7f\u2e80-\uffef]"  # scripts that don't space their words have none
_GOES_ON = re.compile(rf"/?+(?:{_LETTER}|[@/%=&#+~]|[-.?:](?:{_LETTER}|[/%]))")
_ENDS_A_WORD = re.compile(rf"(?:{_LETTER}[-.]?|[@/%&+~]|[?&][\w%-]*=)\Z")
_SCHEME = re.compile(r"(?:https?:)?//\Z", re.IGNORECASE)


class Search(Generic[T]):
    def __init__(self, spellings: Mapping[str, T]) -> None:
        """`spellings` gives, for each text to look for, what it stands for."""
        from ahocorasick_rs import AhoCorasick, MatchKind

        self._meanings = list(spellings.values())
        patterns = list(map(_encodable, spellings))
        self._automaton = AhoCorasick(patterns, matchkind=MatchKind.LeftmostLongest) if patterns else None

    def anywhere_in(self, text: str) -> set[T]:
        return {self._meanings[which] for which, _, _ in self._matches(_encodable(text))}

    def whole_in(self, text: str) -> set[T]:
        """Those that are not just a part of a longer word or address."""
        text, found = _encodable(text), set()
        for which, begin, end in self._matches(text):
            if self._meanings[which] not in found and _is_whole(text, begin, end):
                found.add(self._meanings[which])
        return found

    def _matches(self, text: str) -> list[tuple[int, int, int]]:
        return self._automaton.find_matches_as_indexes(text) if self._automaton else []


def _is_whole(text: str, begin: int, end: int) -> bool:
    before = text[max(begin - 60, 0) : begin]
    if scheme := _SCHEME.search(before):  # a URL is looked for without it
        before = before[: scheme.start()]
    return not (_ENDS_A_WORD.search(before) or _GOES_ON.match(text, end))


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
