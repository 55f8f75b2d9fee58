"""BM25 over the tools' names, descriptions and parameters."""

import contextlib
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping

from Stemmer import Stemmer

from gateway.core.jsontext import Json
from gateway.core.schemas.walk import parts

_K1, _B = 1.2, 0.75
_NAME_WEIGHT = 3
# A search reads only the query's rarest terms, and for each term only the tools that match it best. That
# bounds its work, whatever the catalogue's size.
_MAX_QUERY_TERMS, _MAX_TOOLS_A_TERM = 200, 300

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])")  # `IDs` is one word
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
_COMMON = re.compile("a|an|and|are|at|be|by|can|do|for|from|i|in|is|it|me|my|of|on|or|please|the|this|to")
_SMALL_TALK = """
again ahead all alright approve confirm continue cool does done fine go good got great hello hi how just let
looks lot mean much next nice no not now ok okay perfect proceed really retry right s see so sounds sure t
thank thanks that then there try very wait well what why works wrong yeah yes you
"""


def terms(text: str) -> list[str]:
    """Splits a text into search terms: its words, stemmed, and without the most common ones.

    Scripts that put no spaces between words give each character and each pair of adjacent characters.
    """
    text = _CAMEL.sub(" ", unicodedata.normalize("NFKC", text)).casefold()
    words = [word for word in _WORD.findall(text) if not _COMMON.fullmatch(word)]
    found: list[str] = Stemmer("english", 0).stemWords(words)
    for run in _UNSPACED_RUN.findall(text):
        found += [*run, *map("".join, itertools.pairwise(run))]
    return found


def is_small_talk(text: str) -> bool:
    """Whether a message is only a short remark that needs no tool, such as "Thanks, that looks good".

    In a large catalogue nearly every word matches some tool, so a search alone can't tell.
    """
    return len(text) < 100 and set(terms(text)) <= set(terms(_SMALL_TALK))


def tool_terms(name: str, description: str, parameters: Json) -> Counter[str]:
    """Counts the search terms in a tool's name, description and parameters. The name weighs the most.

    The parameters' schema has not been checked yet, so a malformed one is read only as far as it can be.
    """
    texts = [name] * _NAME_WEIGHT + [description]
    with contextlib.suppress(AttributeError, TypeError):
        for part in parts(parameters, parameters, possible=True):
            for key, declared in part.get("properties", {}).items():
                texts += [key, str(declared.get("description", "")) if isinstance(declared, dict) else ""]
    return Counter(terms(" ".join(texts)))


class Index:
    """A search index of tools, built from each tool's name and its `tool_terms`."""

    def __init__(self, documents: Mapping[str, Counter[str]]) -> None:
        lengths = {name: document.total() for name, document in documents.items()}
        average = sum(lengths.values()) / (len(lengths) or 1) or 1
        self._size = len(documents)
        self._postings: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for name, document in documents.items():
            damping = _K1 * (1 - _B + _B * lengths[name] / average)
            for term, count in document.items():
                self._postings[term].append((count * (_K1 + 1) / (count + damping), name))
        for postings in self._postings.values():
            postings.sort(key=lambda posting: -posting[0])

    def known_terms(self, query: str) -> tuple[str, ...]:
        """Those of the query's terms that some tool has, the rarest first."""
        known = sorted(
            (len(self._postings[term]), term) for term in {*terms(query)} if term in self._postings
        )
        return tuple(term for _, term in known[:_MAX_QUERY_TERMS])

    def search(self, known_terms: Iterable[str], among: Container[str]) -> list[tuple[str, float]]:
        """The names of the tools that match, each with its score, the best first."""
        scores: dict[str, float] = {}
        for postings in (self._postings[term] for term in known_terms):
            rarity = math.log(1 + (self._size - len(postings) + 0.5) / (len(postings) + 0.5))
            allowed = (posting for posting in postings if posting[1] in among)
            for weight, name in itertools.islice(allowed, _MAX_TOOLS_A_TERM):
                scores[name] = scores.get(name, 0) + rarity * weight
        return sorted(scores.items(), key=lambda scored: -scored[1])
