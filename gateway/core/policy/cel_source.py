"""What is read from a CEL expression's text, and changed in it. The library shows no syntax tree."""

import re

_STRING_OR_COMMENT = re.compile(
    r"""[rR](?:'{3}.*?'{3}|"{3}.*?"{3}|'[^']*'|"[^"]*")"""
    r"""|('{3}|"{3}|'|")(?:\\.|[^\\])*?\1"""
    r"|//[^\n]*",
    re.DOTALL,
)
_ARGUMENT = re.compile(r"(?<![\w.])args\s*\.\s*(\w+)\b(?!\s*\()")
_INDEXED_ARGUMENT = re.compile(r"""(?<![\w.])args\s*\[\s*['"]([^'"]+)['"]\s*]""")
_LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)")
_LIST_BUILDER_OR_BRACKET = re.compile(r"(\.\s*(?:filter|map)\s*\()|[()]")


class CelSource:
    def __init__(self, text: str) -> None:
        self.text = text
        # As long as the text, with blanks for its strings and comments.
        self._code = _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), text)

    def mentions(self, name: str) -> bool:
        """As a variable or, which does no harm, as a field."""
        return name in re.findall(r"\w+", self._code)

    def calls(self, name: str) -> bool:
        return re.search(rf"\b{re.escape(name)}\s*\(", self._code) is not None

    def loops_with(self, name: str) -> bool:
        return name in _LOOP_VARIABLE.findall(self._code)

    def named_arguments(self) -> set[str]:
        return {*_ARGUMENT.findall(self._code), *_INDEXED_ARGUMENT.findall(self.text)}

    def only_arguments_read(self) -> set[str] | None:
        """None if it uses `args` in any other way than `args.name`, and so may read them all."""
        named = _ARGUMENT.findall(self._code)
        return set(named) if len(named) == len(re.findall(r"\bargs\b", self._code)) else None

    def in_standard_spelling(self) -> "CelSource":
        """Rules may say `existsOne`, which the library knows only as `exists_one`."""
        text = self.text
        for found in reversed(list(re.finditer(r"\bexistsOne(?=\s*\()", self._code))):
            text = f"{text[: found.start()]}exists_one{text[found.end() :]}"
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
