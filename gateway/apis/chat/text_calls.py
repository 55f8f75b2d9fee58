"""Reads `<tool_call>` blocks out of a model's text, for servers whose own parser misses them.

A block in code or in reasoning is talk about a call, not a call, and stays text.
"""

import re
from collections.abc import Container

from gateway.core.jsontext import Json, loads_exactly, to_text

OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_THINK, _THOUGHT = "<think>", "</think>"
_TOKEN = re.compile(r"`+|~{3,}|\n|</?think>|<tool_call>")
_UNFINISHED = re.compile(r"(?:`{1,64}|~{1,64}|</?[a-z_]{0,9})\Z")


class TextCalls:
    """Filters one reply's text as it streams, and collects the blocks that call an offered tool."""

    def __init__(self, offered: Container[str]) -> None:
        self._offered = offered
        self._found: list[tuple[str, Json]] = []  # each block, and its call
        self._held = ""
        self._block: list[str] | None = None  # the pieces of an open block
        self._inside = ""  # the token that opened the code or the reasoning that we are in
        self._line_is_blank = True

    def feed(self, text: str) -> str:
        """Take the next piece of text, and return what can now be shown because it is surely no call."""
        shown: list[str] = []
        text, self._held, at = self._held + text, "", 0
        while at < len(text):
            at = (
                self._scan(text, at, shown)
                if self._block is None
                else self._gather(self._block, text, at, shown)
            )
        return "".join(shown)

    def finish(self, *, use_calls: bool) -> tuple[str, list[Json]]:
        """Returns the text that was still held back, and the calls that were found.

        Without `use_calls`, the calls' blocks are returned as part of the text instead.
        """
        rest = "".join(self._block or ()) + self._held
        if use_calls:
            return rest, [call for _, call in self._found]
        return "".join(block for block, _ in self._found) + rest, []

    def _scan(self, text: str, at: int, shown: list[str]) -> int:
        """Read text outside a block, up to and with the next token. Returns the position to go on from."""
        unfinished = _UNFINISHED.search(text, max(at, len(text) - 64))
        end = unfinished.start() if unfinished else len(text)
        token = _TOKEN.search(text, at, end)
        shown.append(plain := text[at : token.start() if token else end])
        self._line_is_blank &= not plain.strip()
        if token is None:
            self._held = text[end:]
            return len(text)
        if token[0] == OPEN and not self._inside:
            self._block = [OPEN]
        else:
            shown.append(self._cross(token[0]))
        self._line_is_blank = token[0] == "\n"
        return token.end()

    def _cross(self, token: str) -> str:
        """Note whether a token opens or closes code or reasoning. Returns the text to show for it."""
        inside = self._inside
        if not inside and token == _THOUGHT:  # the chat template opened it, so all so far was reasoning
            blocks, self._found = "".join(block for block, _ in self._found), []
            return blocks + token
        if not inside:
            self._inside = token if token != "\n" else ""
        elif inside == _THINK:
            self._inside = "" if token == _THOUGHT else inside
        elif len(inside) < 3:
            self._inside = "" if token in (inside, "\n") else inside
        elif token.startswith(inside) and self._line_is_blank:
            self._inside = ""
        return token

    def _gather(self, block: list[str], text: str, at: int, shown: list[str]) -> int:
        """Read text inside an open block, up to and with its end tag. Returns the position to go on from."""
        if (end := text.find(_CLOSE, at)) < 0:
            cut = max(at, len(text) - len(_CLOSE))
            block.append(text[at:cut])
            self._held = text[cut:]
            return len(text)
        whole, self._block = "".join(block) + text[at:end] + _CLOSE, None
        if call := self._read(whole[len(OPEN) : -len(_CLOSE)]):
            self._found.append((whole, call))
        else:
            shown.append(whole)
            for token in _TOKEN.findall(whole):  # it may have opened a fence
                if token not in (OPEN, _THOUGHT):
                    self._cross(token)
        return end + len(_CLOSE)

    def _read(self, source: str) -> Json | None:
        try:
            said = loads_exactly(source.encode(errors="surrogatepass"))
        except ValueError:
            return None
        if (
            not isinstance(said, dict)
            or not isinstance(name := said.get("name"), str)
            or name not in self._offered
        ):
            return None
        arguments = said.get("arguments", said.get("parameters"))
        return {
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else to_text(arguments or {}),
            }
        }
