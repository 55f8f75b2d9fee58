"""Closing what a model's text has left open, so that it can't hide the question that follows it.

Clients differ. Some render Markdown and then HTML, and some look for `<think>` in the raw text, even within
code. So the text is read both ways, and whatever either reading leaves open is closed. A closing tag too
many is harmless.
"""

import re
from collections import Counter
from collections.abc import Iterator

_PROBE = "the question"
_VOID_TAGS = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"})
_TEXT_ONLY_TAGS = frozenset({"script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noscript"})
_OPENING = re.compile(r"<!--|<!\[CDATA\[|<\?|<![A-Za-z]|<(?P<slash>/?)(?P<name>[A-Za-z][^\s/<>]*)")
_ENDING_OF = {"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>"}
_REST_OF_A_TAG = re.compile(
    r"""(?:=\s*"[^"]*"|=\s*'[^']*'|=(?!\s*["'])|[^=>])*+(?:(?P<end>>)|=\s*(?P<quote>["']))?"""
)


def closing_of(text: str) -> str:
    """What must follow a blank line after this text for the next paragraph to show. Usually nothing."""
    if "<" not in text and "```" not in text and "~~~" not in text:
        return ""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark")
    last = markdown.parse(f"{text}\n\n{_PROBE}")[-1]
    fence = [last.markup] if last.type == "fence" else []
    as_raw, as_rendered = list(_closers(text)), list(_closers(markdown.render(text)))
    only_raw = Counter(as_raw) - Counter(as_rendered)
    # A line that begins with a comment is HTML to Markdown, whatever follows on it.
    markup = ["<!-- -->" + "".join([*as_rendered, *only_raw.elements()])] if as_raw or as_rendered else []
    return "\n\n".join([*fence, *markup])


def _closers(html: str) -> Iterator[str]:
    """What ends an unfinished comment or tag, and then each element that is open, the innermost first."""
    open_tags: list[str] = []
    position = 0
    while opening := _OPENING.search(html, position):
        position, unfinished = _skip(html, opening, open_tags)
        if unfinished:
            yield unfinished
            break
    for name in reversed(open_tags):
        yield f"</{name}>"


def _skip(html: str, opening: re.Match[str], open_tags: list[str]) -> tuple[int, str]:
    """Read one comment or tag. Gives where it ends or, if it never does, what would end it."""
    if opening["name"] is None:
        ending = _ENDING_OF.get(opening[0], ">")
        end = html.find(ending, opening.end())
        return end + len(ending), ending if end < 0 else ""

    name, rest = opening["name"].lower(), _REST_OF_A_TAG.match(html, opening.end())
    assert rest is not None
    if not opening["slash"] and name not in _VOID_TAGS:
        open_tags.append(name)
    elif open_tags[-1:] == [name]:
        open_tags.pop()
    if not rest["end"]:
        return len(html), f"{rest['quote'] or ''}>"
    if name in _TEXT_ONLY_TAGS and not opening["slash"]:  # nothing within is markup
        closing = re.compile(f"</{name}", re.IGNORECASE).search(html, rest.end())
        return closing.start() if closing else len(html), ""
    return rest.end(), ""
