"""The shapes in which providers stream a reply."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.apis.chat.messages import write
from gateway.apis.chat.reply import ChatDecoder
from gateway.apis.chat.text_calls import TextCalls
from gateway.apis.options import request_with
from gateway.apis.reading import BrokenReply
from gateway.core.model import Prompt
from gateway.upstream.sse import EventParser
from tests.support.servers import DONE, Sends, call, chunk, frames, reply

END = chunk({}, "tool_calls")
BLOCK = '<tool_call>\n{"name": "ping", "arguments": {"a": "`"}}\n</tool_call>'


def assemble(*pieces, **body):
    request = request_with("chat", {"model": "model", "stream": True, **body}, [])
    parser, assembly = EventParser(), ChatDecoder("main", Prompt(request, "model", []))
    events = [event for piece in pieces for event in parser.feed(piece)] + parser.finish()
    for event in events:
        assembly.read_event(event)
    whole = assembly.finish()[0]
    return SimpleNamespace(message=write(whole.message), finish=whole.finish, usage=whole.usage)


def part(arguments, name=None, **more):
    return chunk({"tool_calls": [{**more, "function": {"name": name, "arguments": arguments}}]})


def cut(data, places):
    places = sorted(place % (len(data) + 1) for place in places)
    return [data[start:end] for start, end in zip([0, *places], [*places, len(data)], strict=True)]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([part('{"a":', "f", id="1"), part("1}", id="", type="")], ['f{"a":1}']),
        ([part("{", "f", id="1"), part("{}", "g", id="2"), part("}", id="1")], ["f{}", "g{}"]),
        (
            [part("{}", "f", index=0, id="1"), part("{", "g", index=0, id="2"), part("}", index=0)],
            ["f{}", "g{}"],
        ),
        (
            [part("{", "f", index=0), part("{", "g", index=1), part("}", index=0), part("}", index=1)],
            ["f{}", "g{}"],
        ),
        ([part("{}", "f", index=0, id="1"), part('{"a":', index=0), part("1}", index=0)], ['f{"a":1}']),
        ([part("{}", "f", index=0, id="1"), part('{"a":1}', "f", index=0)], ['f{"a":1}']),
        (
            [part('{"a":', "f", index=0, id="1"), part("1}", index=0), part('{"a": 1}', "f", index=0)],
            ['f{"a": 1}'],
        ),
        ([part('{"a":1}', "f", index=0, id="1"), part('{"a":2}', index=0)], ['f{"a":1}{"a":2}']),
        ([part("{", "stock", index=0, id="1"), part("}", "stock", index=0)], ["stock{}"]),
        ([part("", "sto", index=0, id="1"), part("{}", "ck", index=0)], ["stock{}"]),
        ([part('{"a":', "f", index=0), part('{"a":500}', index=0)], ['f{"a":500}']),
        ([part('{"a":5', "f", index=0), *[part("0", index=0)] * 2, part("}", index=0)], ['f{"a":500}']),
        ([part({"a": 2**70}, "f", index=0)], [f'f{{"a":{2**70}}}']),
        ([chunk(id="", model=""), b": wait\n\n", part("{}", "f", index=7), chunk({}, "")], ["f{}"]),
    ],
)
def test_calls_are_put_together(pieces, expected):
    made = assemble(*pieces, END).message["tool_calls"]
    assert [one["function"]["name"] + one["function"]["arguments"] for one in made] == expected


def test_ids_are_kept_unless_missing_or_repeated():
    pieces = [
        part("{}", "f", index=at, id=given)
        for at, given in enumerate(["functions.f:0", "functions.f:0", None])
    ]
    kept, *made = (one["id"] for one in assemble(*pieces, END).message["tool_calls"])
    assert kept == "functions.f:0" and all(len(one) == 9 and one.isalnum() for one in made)


@pytest.mark.parametrize(
    ("pieces", "finish"),
    [
        ([part("{}", "f"), chunk({}, "stop")], "tool_calls"),
        ([part("{}", "f"), DONE], "tool_calls"),
        ([chunk({"content": "Hi"}), END], "stop"),
        ([part('{"a": "', "f"), END, chunk(usage={"completion_tokens": 9})], "length"),
        ([part("{}", "f"), chunk({}, "MAX_TOKENS")], "length"),
    ],
)
def test_the_finish_goes_by_what_came(pieces, finish):
    assert assemble(*pieces, max_tokens=9).finish == finish


@pytest.mark.parametrize(
    "pieces",
    [
        [],
        [DONE],
        [part("{}", "f")],
        [part("{", "f"), DONE],
        [part("{}", "f"), chunk(error={"message": "busy"}), END],
        [b'event: error\ndata: {"message": "busy"}\n\n', END],
        [chunk({"content": "Hi"}, "error"), DONE],
    ],
)
def test_a_stream_that_breaks_gives_no_reply(pieces):
    with pytest.raises(BrokenReply):
        assemble(*pieces)


def test_signed_reasoning_comes_back_as_whole_blocks():
    text, sealed = (
        {"type": "reasoning.text", "index": 0, "format": "v1"},
        {"type": "reasoning.encrypted", "data": "x"},
    )
    blocks = [text | {"text": "Look "}, text | {"text": "it up."}, text | {"signature": "c2ln"}, sealed]
    message = assemble(*(chunk({"reasoning_details": [one]}) for one in blocks), END).message
    assert message["reasoning_details"] == [text | {"text": "Look it up.", "signature": "c2ln"}, sealed]


@given(st.text(min_size=1), st.lists(st.integers(0)), st.sampled_from([b"\n", b"\r", b"\r\n"]), st.booleans())
def test_a_stream_cut_anywhere_gives_the_same_reply(text, places, line_end, tight):
    text += "ï\u2028杭\x85"
    said = reply(call("f", json.dumps({"a": text})), call("g"), content=text, reasoning_content=text)
    data = (
        b"".join(frames(said))
        .replace(b"\n", line_end)
        .replace(b"data: {", b"data:{" if tight else b"data: {")
    )
    assert assemble(*cut(data, places)).message == {"role": "assistant", **said.message}


@given(st.lists(st.integers(0)))
@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"a < b `c` {BLOCK} and {BLOCK}", 2),
        (f"```\n{BLOCK}\n```", 0),
        (f"~~~~\n~~~\n{BLOCK}", 0),
        (f"```py\nx = '```'\n{BLOCK}\n```", 0),
        (f"```\nx\n```\n{BLOCK}", 1),
        ('Write `<tool_call>{"name": "ping"}</tool_call>`.', 0),
        (f"<think>{BLOCK}</think>", 0),
        (f"{BLOCK}</think>", 0),
        (BLOCK.replace("ping", "unoffered"), 0),
        (BLOCK[:-3], 0),
    ],
)
def test_calls_are_read_from_plain_text_only(text, count, places):
    reader = TextCalls({"ping"})
    shown = "".join(map(reader.feed, cut(text, places)))
    rest, found = reader.finish(use_calls=True)
    assert len(found) == count and shown + rest == (text.replace(BLOCK, "") if count else text)


@pytest.mark.parametrize("padded", [False, True])
async def test_chunks_that_differ_only_in_their_text_go_out_unchanged(gateway, model, padded):
    texts = ["a", "100%b", '"}', "\u2028杭", "\ud83d", "", "\\", "z"]
    choices = [
        [{"index": 0, "delta": {"content": text, "reasoning": None}, "finish_reason": None}] for text in texts
    ]
    sent = [
        {"id": "up", "note": "5%", "choices": one} | ({"obfuscation": "x" * at} if padded else {})
        for at, one in enumerate(choices)
    ]
    smuggled = json.dumps(sent[-1], separators=(",", ":")).replace('"z"', '"!","refusal":"no"')
    data = [*(json.dumps(one, separators=(",", ":")) for one in sent), smuggled]
    model.says(Sends([*(f"data: {one}\n\n".encode() for one in data), part("{}", "ping"), END]), "Done.")
    answer = await gateway.chat(stream=True)
    shown = [one for one in sent if one["choices"][0]["delta"]["content"]]
    for ours, theirs in list(zip(answer.events, shown, strict=False))[1:]:
        assert ours == theirs | {
            name: answer.events[0][name] for name in ("id", "object", "created", "model")
        }
    assert "\u2028" not in answer.text and "ping" not in answer.text
    assert (model.messages[1]["content"], model.messages[1]["refusal"]) == ("".join(texts) + "!", "no")
