"""Blanking configured credentials out of text, however a server has quoted them."""

import base64
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

BLANK = "[redacted]"

_LENGTHS_IN_BASIC = range(8, 257)
_ENTITIES = {"&": "&amp;", '"': "&quot;", "'": "&apos;", "<": "&lt;", ">": "&gt;"}


class Credential(NamedTuple):
    value: str
    looks_secret: bool = True  # if not, it is blanked in errors and the log, and left in a tool's result


class _Matcher(NamedTuple):
    anchor: str  # no quoting changes this part, and looking for it is far cheaper than the pattern
    pattern: re.Pattern[str]

    @classmethod
    def of(cls, value: str, on_each_side: str = "") -> "_Matcher":
        anchor = max(re.findall("[A-Za-z0-9]+", value), key=len, default="")
        return cls(anchor, re.compile(on_each_side + "".join(map(_spellings, value)) + on_each_side))


class Redactor:
    """It never forgets a credential: runs under way may still use one that a reload has replaced."""

    def __init__(self, credentials: Iterable[Credential] = ()) -> None:
        self._known: set[Credential] = set()
        self._in_errors: list[_Matcher] = []
        self._in_results: list[_Matcher] = []
        self.learn(credentials)

    def learn(self, credentials: Iterable[Credential]) -> None:
        self._known.update(credentials)
        longest_first = sorted(self._known, key=lambda known: -len(known.value))  # one may hold another
        secrets = [known.value for known in longest_first if known.looks_secret]
        encoded = [matcher for secret in secrets for matcher in _in_base64(secret)]
        self._in_errors = [_Matcher.of(known.value) for known in longest_first] + encoded
        self._in_results = [_Matcher.of(secret) for secret in secrets] + encoded

    def error(self, text: str) -> str:
        """For a failure's message or a line of the log. Redact before cutting, or half a secret is left."""
        return _blank(text, self._in_errors)

    def result(self, text: str) -> str:
        return _blank(text, self._in_results)

    def result_value(self, value: Any) -> Any:
        """A JSON value, which stays one."""
        if isinstance(value, dict):
            return {self.result(key): self.result_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.result_value(item) for item in value]
        if isinstance(value, str):
            return self.result(value)
        return BLANK if type(value) is int and self.result(str(value)) == BLANK else value


def _in_base64(value: str) -> Iterator[_Matcher]:
    """As HTTP Basic holds it, beside a name that we may not know. Its spelling depends on where it begins."""
    if len(data := value.encode(errors="replace")) in _LENGTHS_IN_BASIC:
        for rest in (data, data[1:], data[2:]):
            middle = base64.b64encode(rest[: len(rest) - len(rest) % 3]).decode()
            yield _Matcher.of(middle, on_each_side="[A-Za-z0-9+/=]{0,4}")


def _blank(text: str, matchers: list[_Matcher]) -> str:
    for anchor, pattern in matchers:
        if anchor in text:
            text = pattern.sub(BLANK, text)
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
