"""Changes to a CEL expression's text before it is compiled. A syntax tree can't be changed and run."""

import re

_STRING_OR_COMMENT = re.compile(
    r"""[rR](?:'{3}.*?'{3}|"{3}.*?"{3}|'[^']*'|"[^"]*")"""
    r"""|('{3}|"{3}|'|")(?:\\.|[^\\])*?\1"""
    r"|//[^\n]*",
    re.DOTALL,
)
_OUR_SPELLINGS = re.compile(r"\bexistsOne(?=\s*\()|(?<![\w.])now\b")
_STANDARD_SPELLINGS = {"existsOne": "exists_one", "now": "timestamp(now)"}
_LIST_BUILDER_OR_BRACKET = re.compile(r"(\.\s*(?:filter|map)\s*\()|[()]")


class CelSource:
    def __init__(self, text: str) -> None:
        self.text = text
        # As long as the text, with blanks for its strings and comments.
        self._code = _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), text)

    def in_standard_spelling(self) -> "CelSource":
        """The library knows `existsOne` only as `exists_one`, and can be given the time only in seconds."""
        text = self.text
        for found in reversed(list(_OUR_SPELLINGS.finditer(self._code))):
            text = text[: found.start()] + _STANDARD_SPELLINGS[found[0]] + text[found.end() :]
        return CelSource(text)

    def in_chunks(self) -> str:
        """With each `a.filter(...)` as `a._chunks().map(_chunk, _chunk.filter(...))._joined()`; `map` too.

        The library copies their result for each item that it adds: 1.6 GB for 10,000 items.
        """
        pieces: list[str] = []
        at = 0
        closings: list[str] = []  # for each open bracket, what is to follow its closing one
        for found in _LIST_BUILDER_OR_BRACKET.finditer(self._code):
            if found[0] == ")":
                pieces += self.text[at : found.end()], closings.pop()
                at = found.end()
            elif found[1]:
                pieces += self.text[at : found.start()], "._chunks().map(_chunk, _chunk"
                at = found.start()
                closings.append(")._joined()")
            else:
                closings.append("")
        return "".join(pieces) + self.text[at:]
