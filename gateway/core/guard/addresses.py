"""Finding URLs, email addresses and IBANs in text. Every pattern takes time in proportion to the text."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

_LABEL = r"[^\W_][\w-]{0,62}+"
_DOT = r"[.\u3002\uff0e\uff61]"  # browsers take the last three for dots too
_DOMAIN = rf"(?:(?:{_LABEL}{_DOT}){{1,60}}[^\W\d_][\w-]{{1,62}}+|\d{{1,3}}(?:\.\d{{1,3}}){{3}})"
_OPENING = (
    r"(?<=[A-Za-z0-9])://(?=[^\s/<>\"'`.,;:)*])"  # after any scheme, anything is a host
    rf"|(?i:(?<=http)|(?<=https)):[/\\]*+(?={_DOMAIN})"  # browsers forgive wrong slashes
    rf"|(?<![\w/:])//(?:[^\s/@]{{0,100}}@)?(?={_DOMAIN})"
    rf"|(?<![\w./@-])(?i:www)\.(?={_LABEL}{_DOT}\w)"
)
_URL = re.compile(rf"(?:{_OPENING})(?:[^\s<>\"`\]]|](?![(\[]))*+")
_SCHEME_BEFORE = re.compile(r"[A-Za-z][A-Za-z0-9+]{0,30}\Z")
_EMAIL = re.compile(rf"(?:(?<![\w.%+'-])[\w.%+'-]++|\")@(?:{_DOMAIN}(?<!\.\d)|\[[\d.]{{7,15}}])")
_IBAN = re.compile(
    r"(?<![\w-])(?:[A-Za-z]{2}\d\d[A-Za-z0-9]{11,30}"
    r"|[A-Z]{2}\d\d(?:[ -][A-Z0-9]{4}){2,7}(?:[ -]\d{1,3})?)(?!\w)"
)
_WEB_SCHEME = re.compile(r"(?:https?:)?//", re.IGNORECASE)
_AUTHORITY = re.compile(r"(?:\A(?:[A-Za-z][A-Za-z0-9+]{0,30}:(?=//))?(?://)?|//)([^/?#]*)")
_PUNCTUATION = ".,;:!?'*_~"
_CLOSING = {")": "(", "]": "[", "}": "{"}


class Kind(Enum):
    URL = auto()
    EMAIL = auto()
    IBAN = auto()
    OTHER = auto()  # a call's target that is no address, such as a channel's name


class Value(NamedTuple):
    """Something that must be vouched for, as it was written."""

    kind: Kind
    text: str

    @property
    def key(self) -> str:
        """The same for two spellings of one value. Only a URL's path keeps its case."""
        if self.kind is Kind.IBAN:
            return re.sub("[ -]", "", self.text).lower()
        if self.kind is not Kind.URL:
            return self.text.lower()
        scheme = _WEB_SCHEME.match(self.text)
        host, slash, rest = self.text[scheme.end() if scheme else 0 :].partition("/")
        return (host.lower() + slash + rest).removesuffix("/")

    @property
    def hosts(self) -> list[str]:
        """Of a URL, and of any other within it. With a login or a backslash, a host matches no name."""
        return [re.sub(r":\d*\Z", "", host).lower() for host in _AUTHORITY.findall(self.text)]


def addresses_in(text: str) -> Iterator[Value]:
    read = 0
    for found in _URL.finditer(text) if "/" in text or "." in text else ():
        begin = found.start()
        if found[0][0] == ":" and (scheme := _SCHEME_BEFORE.search(text, max(begin - 31, read), begin)):
            begin = scheme.start()
        yield from _beside_urls(text[read:begin])
        yield Value(Kind.URL, _without_punctuation(text[begin : found.end()]))
        read = found.end()
    yield from _beside_urls(text[read:])


def as_a_value(text: str) -> Value:
    """A whole text: the address that it is, if it is one."""
    first = next(addresses_in(text := text.strip()), None)
    return first if first is not None and first.text == text else Value(Kind.OTHER, text)


def _beside_urls(text: str) -> Iterator[Value]:
    if "@" in text:
        yield from (Value(Kind.EMAIL, found.lstrip("'")) for found in _EMAIL.findall(text))
    # In lower case, many ids have the shape of an IBAN. So there its check digits must be right too.
    yield from (Value(Kind.IBAN, one) for one in _IBAN.findall(text) if one.isupper() or _checks_out(one))


def _checks_out(iban: str) -> bool:
    return int("".join(str(int(char, 36)) for char in iban[4:] + iban[:4])) % 97 == 1


def _without_punctuation(url: str) -> str:
    """Without what the sentence around it has put at its end."""
    unopened = {closing: url.count(closing) - url.count(opening) for closing, opening in _CLOSING.items()}
    end = len(url)
    while url[end - 1] in _PUNCTUATION or unopened.get(url[end - 1], 0) > 0:
        end -= 1
        if url[end] in unopened:
            unopened[url[end]] -= 1
        if not end:
            return url
    return url[:end]
