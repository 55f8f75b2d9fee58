"""Who can vouch for a value: the user, the operator, a trusted tool, or a field of a tool's data."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import urljoin

from gateway.core.guard.addresses import Kind, Value
from gateway.core.guard.standing import Search
from gateway.core.jsontext import Json, to_text, with_whole_numbers
from gateway.core.policy.labels import Label
from gateway.core.results.preview import container_in

_SHORTEST_IN_A_TEXT = 4  # a shorter value would stand in some sentence by chance
_WEB_ADDRESS = re.compile(r"https?://[\w.:-]+(?:/\S*)?", re.ASCII)
_RELATIVE_LINK = re.compile(r"""(?:]\(|href=["'])(?!//)([^\s"'()<>:\[\]]{1,2000})(?=[\s"')])""")


class Source(NamedTuple):
    """A tool's result."""

    label: Label
    texts: Sequence[str]
    arguments: str  # of its own call. It vouches for nothing in them, or any echo would launder a value.
    was_shown: bool = True  # to the model, and not only to a script


class Words(NamedTuple):
    """What the user or the operator has written, or a person has approved."""

    text: str
    except_in: str = ""  # it vouches for nothing that this holds


def is_known(value: Value, known: Sequence[str]) -> bool:
    """Whether the operator's patterns cover it. A URL is matched by its host alone."""
    patterns = [pattern.lower() for pattern in known]
    if value.kind is not Kind.URL:
        return any(fnmatchcase(value.key, pattern) or value.text.lower() == pattern for pattern in patterns)
    hosts = value.hosts
    return all(re.fullmatch(r"[\w.-]+", host) for host in hosts) and all(
        any(fnmatchcase(host, pattern) for pattern in patterns) for host in hosts
    )


class Vouching:
    """Goes through the evidence piece by piece. `open` has the values that nothing has vouched for so far."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.open = set(values)
        self.copied: set[str] = set()  # the texts of the URLs that stand exactly so in a result
        self._by_key: dict[str, list[Value]] = defaultdict(list)
        for value in self.open:
            self._by_key[value.key].append(value)
        urls = [value for value in self.open if value.kind is Kind.URL]
        others = [value for value in self.open if value.kind is not Kind.URL]
        self._urls = Search({url.key: url.key for url in urls if len(url.key) >= _SHORTEST_IN_A_TEXT})
        self._others = Search(
            {form: one.key for one in others for form in _forms(one) if len(form) >= _SHORTEST_IN_A_TEXT}
        )
        self._echoes = Search({form: value.key for value in self.open for form in _forms(value)})
        self._links = Search({form: url.text for url in urls for form in (url.text, html.escape(url.text))})

    def by_words(self, words: Words) -> None:
        self._vouch_for(self._standing_in(words.text) - self._echoed_in(words.except_in))

    def by_approval(self, arguments: Json) -> None:
        leaves = leaves_of(arguments)
        self._vouch_for(self._standing_in("\n".join(leaves)) | self._equal_to(leaves))

    def by_result(self, source: Source) -> None:
        if source.label is Label.NEUTRAL:
            return
        containers = [container_in(text) for text in source.texts]
        leaves = leaves_of([container for container in containers if container is not None])
        prose = [text for text, container in zip(source.texts, containers, strict=True) if container is None]
        text, echoed = "\n".join([*prose, *leaves]), self._echoed_in(source.arguments)
        if source.was_shown:
            self.copied |= {
                link for link in self._links.whole_in(text) if Value(Kind.URL, link).key not in echoed
            }
            self.copied |= self._relative_links_in(text, source.arguments)
        if source.label is not Label.UNTRUSTED:
            self._vouch_for(self._equal_to(leaves) - echoed)
        if source.label is Label.TRUSTED:
            self._vouch_for(self._standing_in(text) - echoed)

    def _relative_links_in(self, page: str, arguments: str) -> set[str]:
        """The open URLs to which a page links relatively. The page's own address is among its arguments."""
        given = leaves_of(container_in(arguments))
        bases = [leaf for leaf in given if _WEB_ADDRESS.fullmatch(leaf)]
        wanted = tuple(value.text for value in self.open if value.kind is Kind.URL)
        if len(bases) != 1 or not wanted:
            return set()
        endings, echoes = "\n".join(wanted) + "\n", "\n".join(given)
        links = (html.unescape(link) for link in set(_RELATIVE_LINK.findall(page)))
        likely = [link for link in links if link.lstrip("./") + "\n" in endings and link not in echoes]
        return {urljoin(bases[0], link) for link in likely}.intersection(wanted)

    def _standing_in(self, text: str) -> set[str]:
        return self._urls.whole_in(text) | self._others.whole_in(text.lower())

    def _echoed_in(self, text: str) -> set[str]:
        """A value is looked for within each text, but a short one only as a whole text."""
        if not text:
            return set()
        container = container_in(text)
        leaves = [text] if container is None else leaves_of(container, with_keys=True)
        within = self._echoes.anywhere_in("\n".join(leaves).lower())
        return {key for key in within if len(key) >= _SHORTEST_IN_A_TEXT} | self._equal_to(leaves)

    def _equal_to(self, leaves: list[str]) -> set[str]:
        kinds = {value.kind for value in self.open}
        return {
            key
            for leaf in set(leaves)
            for kind in kinds
            if (key := Value(kind, leaf.strip()).key) in self._by_key
        }

    def _vouch_for(self, keys: set[str]) -> None:
        for key in keys:
            self.open.difference_update(self._by_key[key])


def leaves_of(value: Any, *, with_keys: bool = False) -> list[str]:
    """Every text, number and truth value within a JSON value, as text. Null and "" are left out."""
    leaves, nodes = [], [value]
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict):
            nodes += [*node, *node.values()] if with_keys else node.values()
        elif isinstance(node, list):
            nodes += node
        elif node is not None and node != "":
            leaves.append(node if isinstance(node, str) else to_text(with_whole_numbers(node)))
    return leaves


def _forms(value: Value) -> set[str]:
    """How it may be written, in lower case."""
    forms = {value.key.lower()}
    if value.kind is Kind.IBAN:
        forms |= {value.text.lower(), " ".join(re.findall(".{1,4}", value.key))}
    return forms - {""}
