"""Whatever a model leaves open, the paragraph after it shows."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.core.questions.open_markup import closing_of

PIECES = [
    *(
        "<!--",
        "-->",
        "<div hidden>",
        "</div>",
        "<details>",
        "<think>",
        "</think>",
        '<a title="',
        "<script>",
        "<b",
    ),
    *("```", "````", "~~~", "`", "\n", "\n\n", "> ", "- ", "    ", "words ", "<?", "<pre>", "\\"),
]


class Reader(HTMLParser):
    """Notes which elements the question stands within."""

    def __init__(self):
        super().__init__()
        self.open, self.around = [], None

    def handle_starttag(self, tag, _):
        self.open.append(tag)

    def handle_endtag(self, tag):
        if tag in self.open:
            del self.open[len(self.open) - self.open[::-1].index(tag) - 1 :]

    def handle_data(self, data):
        if "QUESTION" in data:
            self.around = list(self.open)


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_the_question_is_a_paragraph_of_its_own_once_rendered(text):
    reader = Reader()
    reader.feed(MarkdownIt("commonmark").render(f"{text}\n\n{closing_of(text)}\n\nQUESTION"))
    assert reader.around == ["p"]


def test_a_tag_that_clients_find_even_in_code_is_closed():
    assert "</think>" in closing_of("`<think>`")


@pytest.mark.parametrize("text", ["Hello.", "1 < 2", "<b>bold</b><br>", "```\ncode\n```", "<!-- note -->"])
def test_nothing_is_added_to_text_that_leaves_nothing_open(text):
    assert closing_of(text) == ""
