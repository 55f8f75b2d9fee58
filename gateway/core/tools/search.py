"""BM25 over the tools' names, descriptions and parameters."""

import heapq
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping

from gateway.core.jsontext import Json

_K1, _B = 1.2, 0.75
_NAME_WEIGHT = 3
_MAX_QUERY_CHARS, _MAX_QUERY_TERMS = 1000, 16

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_COMMON = frozenset(
    [
        "a",
        "an",
        "and",
        "are",
        "at",
        "be",
        "by",
        "can",
        "do",
        "for",
        "from",
        "i",
        "in",
        "is",
        "it",
        "me",
        "my",
        "of",
        "on",
        "or",
        "please",
        "the",
        "this",
        "to",
    ]
)


def terms(text: str) -> Iterator[str]:
    """Words without their endings; in scripts that don't space words, characters and their pairs."""
    for unspaced, word in _WORD.findall(_CAMEL.sub(" ", unicodedata.normalize("NFKC", text)).casefold()):
        if unspaced:
            yield from unspaced
            yield from map("".join, itertools.pairwise(unspaced))
        elif word not in _COMMON:
            stem = _ENDING.sub("", word)
            yield stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem  # cancelled, shipping


def tool_terms(name: str, description: str, parameters: Json) -> Counter[str]:
    texts = [name] * _NAME_WEIGHT + [description]
    for key, declared in parameters["properties"].items():
        texts += [key, str(declared.get("description", "")) if isinstance(declared, dict) else ""]
    return Counter(terms(" ".join(texts)))


class Index:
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

    def search(self, query: str, among: Container[str], count: int, *, depth: int | None = None) -> list[str]:
        """The best matches. `depth` reads only each term's strongest tools, whatever the catalogue's size."""
        found = {
            term: self._postings[term] for term in terms(query[:_MAX_QUERY_CHARS]) if term in self._postings
        }
        scores: dict[str, float] = {}
        for postings in sorted(found.values(), key=len)[:_MAX_QUERY_TERMS]:
            rarity = math.log(1 + (self._size - len(postings) + 0.5) / (len(postings) + 0.5))
            for weight, name in itertools.islice(
                (posting for posting in postings if posting[1] in among), depth
            ):
                scores[name] = scores.get(name, 0) + rarity * weight
        return heapq.nlargest(count, scores, key=scores.__getitem__)
