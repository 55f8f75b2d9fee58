"""Blanking configured credentials out of text, however a server has quoted them."""

import base64
import functools
import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

BLANK = "[redacted]"

_LENGTHS_IN_BASIC = range(8, 257)
_LEAST_IN_A_FILE = 8  # fewer bytes would turn up by chance
_ENTITIES = {"&": "&amp;", '"': "&quot;", "'": "&apos;", "<": "&lt;", ">": "&gt;"}


class Reach(Enum):
    """Where a credential is blanked. The less sure we are that it is one, the fewer results it may damage."""

    ERRORS = auto()  # in errors and the log
    OWN_SERVER = auto()  # also in the results of the server that it was configured for
    EVERYWHERE = auto()


class Credential(NamedTuple):
    """A secret value, and where it is to be blanked."""

    value: str
    reach: Reach = Reach.EVERYWHERE
    server: str | None = None  # the tool server that it was configured for


class _Matcher(NamedTuple):
    """Finds one credential in a text, in any of its quoted spellings."""

    anchor: str  # no quoting changes this part, and looking for it is far cheaper than the pattern
    pattern: str  # compiled only once the anchor is found, since a token may serve a single call

    @classmethod
    def of(cls, value: str, on_each_side: str = "") -> "_Matcher":
        anchor = max(re.findall("[A-Za-z0-9]+", value), key=len, default="")
        return cls(anchor, on_each_side + "".join(map(_spellings, value)) + on_each_side)


class Redactor:
    """Replaces known credentials with `[redacted]` in errors, log lines and tools' results.

    It never forgets a credential, because runs under way may still use one that a reload has replaced.
    """

    def __init__(self, credentials: Iterable[Credential] = ()) -> None:
        self._known: set[Credential] = set()
        self._in_errors: list[_Matcher] = []
        self._in_results: dict[str | None, list[_Matcher]] = {}  # by server; None stands for any other
        self.learn(credentials)

    def learn(self, credentials: Iterable[Credential]) -> None:
        self._known.update(credentials)
        longest_first = sorted(self._known, key=lambda known: -len(known.value))  # one may hold another
        matchers = {known: _matchers_of(known) for known in longest_first}

        def in_results_of(server: str | None) -> list[_Matcher]:
            return [one for known in longest_first if _reaches(known, server) for one in matchers[known]]

        servers = {known.server for known in longest_first if known.reach is Reach.OWN_SERVER}
        self._in_errors = [one for known in longest_first for one in matchers[known]]
        self._in_results = {server: in_results_of(server) for server in (None, *servers)}

    def error(self, text: str) -> str:
        """Blank every known credential in a failure's message or a line of the log.

        Call this before shortening the text, or half a secret may be left.
        """
        return _blank(text, self._in_errors)

    def result(self, text: str, server: str | None = None) -> str:
        """Blank the credentials in a tool server's successful output, as far as their `Reach` covers it."""
        return _blank(text, self._in_results.get(server) or self._in_results[None])

    def result_bytes(self, content: bytes, server: str | None = None) -> bytes:
        """Like `result`, but for a file. Its length is kept, since many formats have offsets in them."""
        for known in self._known:
            secret = known.value.encode(errors="replace")
            if len(secret) >= _LEAST_IN_A_FILE and _reaches(known, server):
                content = content.replace(secret, b"*" * len(secret))
        return content

    def result_value(self, value: Any, server: str | None = None) -> Any:
        """Like `result`, but for the keys, strings and integers of a JSON value. Returns a JSON value."""
        if isinstance(value, dict):
            return {self.result(key, server): self.result_value(item, server) for key, item in value.items()}
        if isinstance(value, list):
            return [self.result_value(item, server) for item in value]
        if isinstance(value, str):
            return self.result(value, server)
        return BLANK if type(value) is int and self.result(str(value), server) == BLANK else value


def _reaches(known: Credential, server: str | None) -> bool:
    if known.reach is Reach.OWN_SERVER:
        return server is not None and server == known.server
    return known.reach is Reach.EVERYWHERE


def _matchers_of(known: Credential) -> list[_Matcher]:
    encoded = () if known.reach is Reach.ERRORS else _in_base64(known.value)
    return [_Matcher.of(known.value), *encoded]


def _in_base64(value: str) -> Iterator[_Matcher]:
    """Yields matchers for a credential within base64, as in an HTTP Basic header.

    There it is encoded together with a name that we may not know. Base64 works in groups of three bytes, so
    the credential has three spellings, depending on where it begins.
    """
    if len(data := value.encode(errors="replace")) in _LENGTHS_IN_BASIC:
        for rest in (data, data[1:], data[2:]):
            middle = base64.b64encode(rest[: len(rest) - len(rest) % 3]).decode()
            yield _Matcher.of(middle, on_each_side="[A-Za-z0-9+/=]{0,4}")


def _blank(text: str, matchers: list[_Matcher]) -> str:
    for anchor, pattern in matchers:
        if anchor in text:
            text = re.sub(pattern, BLANK, text)
    return text


@functools.cache
def _spellings(char: str) -> str:
    """A pattern for a character as it is, percent-encoded, or escaped for JSON or HTML, once or twice."""
    if char.isascii() and char.isalnum():
        return char
    forms = [
        r"\\{0,3}" + re.escape(char),
        "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="surrogatepass")),
        "".join(
            rf"\\{{1,2}}u{unit}" for unit in char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        ),
        f"&#(?:0*{ord(char)}|x0*{ord(char):x});",
    ]
    if char in "\n\r\t":
        forms.append(r"\\{1,2}" + json.dumps(char)[2])
    if char == " ":
        forms.append(r"\+")
    if char in _ENTITIES:
        forms.append(_ENTITIES[char])
    return f"(?i:{'|'.join(forms)})"
