"""The manual's pages, and the fenced blocks in them."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        """The file that a block belongs in, if its first line is `# NAME` or `# Add to NAME`."""
        found = re.match(r"# (?:Add to )?([\w-]+\.\w+)\n", self.text)
        return found and found[1]

    @property
    def is_an_addition(self):
        return self.text.startswith("# Add to ")


def name_of(page):
    return str(page.relative_to(ROOT))


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks_of(page):
    return [Block(token.info, token.content) for token in tokens_of(page) if token.type == "fence"]
