"""Images in an answer. A client loads one with no click, so its URL can carry data out.

What counts as an image is decided by rendering the text with a CommonMark parser, and reading the HTML as a
browser would. Clients differ in whether they pass HTML through and know tables, so it is rendered both ways.
"""

import bisect
import functools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, image
from markdown_it.token import Token

_LOADING = ("src", "srcset", "poster", "data", "background", "xlink:href", "srcdoc", "content", "imagesrcset")
_TAG = re.compile(r"""<[A-Za-z][\w:-]*+(?:"[^"]*+"|'[^']*+'|[^<>"'])*+>""")
_OPENING = re.compile(r"!(?=\[)|<(?=[A-Za-z])")
_ANY_OPENING = re.compile(r"!\[|<(?=[A-Za-z])|]:")
_MADE_HARMLESS = {"![": "!\\[", "<": "&lt;", "]:": "]\\:"}
_MOST_PARSED = 100_000  # characters times openings, over a thousand. Past that, all openings are escaped.
_SURELY_CODE = re.compile(
    r"[\s>]*+```+[^`]*+|(?:[^`\\<|/@]*+`[^`|]++`(?!`))++[^`\\]*+"
)  # a fence, or plain spans
_ENDS_ANY_TAG = "\"'>\"'>"


class Edit(NamedTuple):
    begin: int
    end: int
    text: str


def edited(text: str, edits: Sequence[Edit], offset: int = 0) -> str:
    """`text` is the part of a longer one that begins at `offset`.

    An edit's text goes where the edit begins.
    """
    pieces, read = [], 0
    for begin, end, new in edits[max(bisect.bisect(edits, (offset,)) - 1, 0) :]:
        if begin >= offset + len(text):
            break
        if end > offset:
            pieces += [text[read : begin - offset], new] if begin >= offset else []
            read = end - offset
    return "".join(pieces) + text[read:]


def is_too_much_to_parse(text: str) -> bool:
    return len(text) * (len(_OPENING.findall(text)) + 100) > _MOST_PARSED * 1000


def loaded_by(text: str) -> set[str]:
    """Every URL that a client might load on showing the text."""
    readings = {text, "\n".join(map(_without_doubtful_escapes, text.split("\n")))}
    return {url for one in readings for parser in _parsers() for url in _urls_in(parser.render(one))}


def _without_doubtful_escapes(line: str) -> str:
    """Parsers disagree on where a paragraph or a bare URL ends, and so on what these escapes cover."""
    return line if _SURELY_CODE.fullmatch(line) else line.replace("`", "").replace("\\<", "<")


def edits_against(text: str, begin: int, refused: Set[str] | None) -> list[Edit]:
    """Changes from `begin` on, after which none of these URLs is loaded. With None, no URL is.

    An image becomes code that names it. Should the text be so odd that this fails, markup is escaped instead.
    """
    everywhere = [
        Edit(*found.span(), _MADE_HARMLESS[found[0]]) for found in _ANY_OPENING.finditer(text, begin)
    ]
    if refused is None:
        return everywhere
    allowed, code_lines = loaded_by(text) - refused, _lines_of_code(text)
    line_ends = [found.end() for found in re.finditer(r"\r\n?|\n", text)]

    def outside_code(edits: Iterable[Edit]) -> list[Edit]:
        return [edit for edit in edits if bisect.bisect(line_ends, edit.begin) not in code_lines]

    for edits in (outside_code(_as_code(text, begin, refused)), outside_code(everywhere)):
        if loaded_by(edited(text, edits)) <= allowed:
            return edits
    return everywhere


def is_within_a_fence(text: str) -> bool:
    """Whether all that follows this text is code, up to the next run of backticks or tildes."""
    # The line that opens a fence is no fence after all if a backtick follows on it.
    lasts = [parser.parse(text + "`\nprobe")[-1] for parser in _parsers()]
    return all(last.type == "fence" and last.content.endswith("probe") for last in lasts)


def _as_code(text: str, begin: int, refused: Set[str]) -> Iterator[Edit]:
    parser, references, end = _parsers()[0], dict[str, Any](), begin
    parser.parse(text, references)
    for opening in _OPENING.finditer(text, begin):
        if opening.start() < end:
            continue
        if opening[0] == "<":
            tag = _TAG.match(text, opening.start())
            found = tag and (tag.end(), _urls_in(tag[0]))
        else:
            found = _image_at(text, opening.start(), references)
        if found and (urls := sorted(found[1] & refused)):
            end = found[0]
            # It holds no markup, so it loads nothing even if an earlier backtick undoes the code span.
            yield Edit(opening.start(), end, f"`image: {quote(' '.join(urls), safe=' /:?&=%#@+,;')}`")


def _image_at(text: str, position: int, references: dict[str, Any]) -> tuple[int, set[str]] | None:
    """Where the image that begins here ends, and its URL."""
    tokens: list[Token] = []
    state = StateInline(text, _parsers()[0], references, tokens)
    state.pos = position
    return (state.pos, {str(tokens[-1].attrs["src"])}) if image(state, False) else None


def _lines_of_code(text: str) -> set[int]:
    def lines(parser: MarkdownIt) -> set[int]:
        blocks = (token.map for token in parser.parse(text) if token.type in ("fence", "code_block"))
        return {line for span in blocks if span for line in range(*span)}

    return set.intersection(*map(lines, _parsers()))


class _Parser(MarkdownIt):
    """It takes any URL, and leaves it as it was written."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


@functools.cache
def _parsers() -> tuple[MarkdownIt, ...]:
    deep = {"maxNesting": 100}
    return (
        _Parser("commonmark", deep),
        _Parser("commonmark", deep | {"html": False}),
        _Parser("commonmark", deep).enable("table"),
    )


class _Browser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.urls: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "style":
            self.urls.add("style")
        for name, value in attrs:
            is_loaded = name in _LOADING or (name == "href" and tag != "a")
            if value and (is_loaded or (name == "style" and "(" in value)):
                self.urls.add(value)


def _urls_in(html: str) -> set[str]:
    """Each tag is also read alone, since parsers disagree on what a comment or a script has swallowed."""
    urls: set[str] = set()
    for piece in (html, *re.split("(?=<[A-Za-z])", html)):
        if "=" in piece or "<style" in piece.lower():
            browser = _Browser()
            browser.feed(piece.replace("<![", "<!") + _ENDS_ANY_TAG)
            urls |= browser.urls
    return urls
