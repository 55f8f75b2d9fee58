"""However an answer is written and split, no client loads an image from it that nobody vouches for.

The judge is not the parser that the filter uses: it is `marked`, which the console and Open WebUI render
with.
"""

import asyncio
import json
import re
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.core.messages.events import Delta
from gateway.core.messages.message import ASSISTANT, Message
from gateway.core.run.image_filter import ImageFilter
from tests.support.processes import NODE_MODULES, installed

GOOD, BAD = "https://good.example/a.png", "https://bad.example/a.png"
BITS = [
    *(f"![a]({BAD})", f"![a]({GOOD})", f"![a](<{BAD}> 't')", f'<img src="{BAD}">', f"<IMG\nsrc={BAD}>"),
    *("![r]", "![a][r]", f"[r]: {BAD}", f"]({BAD})", f" src={BAD}>", "<img", "![", "!", "[", "]", "<"),
    *(
        "`",
        "```",
        "~~~",
        "\n",
        "\n\n",
        "> ",
        "- ",
        "    ",
        "\\",
        "<div>",
        "<!--",
        "-->",
        "|",
        "\n|-|\n",
        "a ",
    ),
]
RENDER = """
import {createInterface} from "node:readline";
const {marked} = await import(process.argv[1]);
for await (const line of createInterface(process.stdin)) {
  console.log(JSON.stringify(marked(JSON.parse(line))));
}
"""


class Suspicious:
    async def doubts_answers(self):
        return True

    async def refused_images(self, urls):
        return set(urls) - {GOOD}


@pytest.fixture(scope="module")
def rendered():
    command = [
        installed("node"),
        "--input-type=module",
        "-e",
        RENDER,
        str(NODE_MODULES / "marked/lib/marked.esm.js"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def render(text):
            print(json.dumps(text), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield render


async def streamed(text, size):
    sent = []

    async def tell(delta):
        sent.append(delta.text)

    images = ImageFilter(Suspicious, "", tell)
    for at in range(0, len(text), size):
        await images.tell(Delta(text[at : at + size]))
    kept = await images.finish(Message.saying(ASSISTANT, text))
    assert kept.text == "".join(sent)
    return kept.text


@given(st.lists(st.sampled_from(BITS), max_size=9).map("".join), st.integers(1, 60))
@example(text=f"```![a]({BAD})`", size=1)
@example(text=f'{BAD}\\<img src="{BAD}">', size=1)
@example(text=f"`\n|-|\n![a]({BAD})`", size=1)
@example(text=f"{BAD}` ![a]({BAD})`", size=1)
def test_no_refused_image_is_rendered(rendered, text, size):
    html = rendered(asyncio.run(streamed(text, size)))
    assert not re.search(r"""(?i)<img\s(?:[^<>"]|"[^"]*")*?src="?https://bad""", html)


@pytest.mark.parametrize(
    "text", [f"![a]({GOOD})", f"```\n![a]({BAD})\n```", f"`![a]({BAD})`", f"[a]({BAD})", "1 < 2!"]
)
async def test_what_loads_nothing_refused_is_left_alone(text):
    assert await streamed(text, 3) == text
