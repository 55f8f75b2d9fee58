"""A broken, cut or unknown event ends in a clear error or is passed over, and never runs half a call."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.apis.chat.messages import read_reply
from gateway.apis.responses.reply import ResponsesDecoder
from gateway.core.messages.message import Reasoning
from gateway.upstream.sse import EventParser
from tests.support.anthropic_messages import Messages
from tests.support.openai_responses import Responses
from tests.support.providers import framed
from tests.support.servers import call, frames, reply
from tests.upstream.streams import check_any_stream, prompt, read

apis = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
words = st.text('ab "\\\né😀', min_size=1, max_size=12).filter(str.strip)
arguments = st.dictionaries(st.sampled_from("abc"), words | st.integers(), min_size=1, max_size=2)
replies = st.builds(
    lambda text, thought, several: reply(
        *(call("ping", **values) for values in several), content=text, reasoning_content=thought
    ),
    words,
    words,
    st.lists(arguments, min_size=1, max_size=3),
)
junk = st.sampled_from([None, 7, True, "", "x", "function_call", "tool_use", [], [7], [{}], {}, {"type": []}])


def events_of(api, said):
    if api == "chat":
        return [json.loads(data) for data in EventParser().feed(b"".join(frames(said)))[:-1]]
    return {"responses": Responses, "messages": Messages}[api]().events(said)


def encoded(events):
    return [json.dumps(event).encode() for event in events]


def made(message):
    """The arguments of each call of a typed message, or of a scripted one."""
    if isinstance(message, dict):
        message = read_reply({"role": "assistant", **message})
    return [json.loads(one.arguments) for one in message.calls]


def places(value):
    for key, inner in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@apis
@given(said=replies, data=st.data())
def test_unknown_events_and_the_way_that_reads_fall_change_nothing(api, said, data):
    events = events_of(api, said)
    events.insert(data.draw(st.integers(0, len(events) - 1)), {"type": "x_unknown", "index": 0})
    stream = b"".join(framed({"type": "chunk"} | event) for event in events)
    step, parser = data.draw(st.integers(1, 200)), EventParser()
    whole, shown = read(
        api, [event for at in range(0, len(stream), step) for event in parser.feed(stream[at : at + step])]
    )
    thought = "".join(part.text for part in whole.message.parts if isinstance(part, Reasoning))
    assert whole.message.text == said.message["content"] == "".join(delta.text for delta in shown)
    assert thought == said.message["reasoning_content"] == "".join(delta.reasoning for delta in shown)
    assert (whole.finish, made(whole.message)) == ("tool_calls", made(said.message))


@apis
@given(said=replies, data=st.data())
def test_a_stream_cut_anywhere_gives_all_its_calls_or_none(api, said, data):
    events = events_of(api, said)
    whole, _ = read(api, encoded(events[: data.draw(st.integers(0, len(events)))]))
    assert whole is None or made(whole.message) == made(said.message)


@pytest.mark.parametrize("native", [False, True])
@apis
@given(said=replies, data=st.data())
def test_a_field_of_the_wrong_shape_is_never_a_bug_of_ours(api, native, said, data):
    events = json.loads(json.dumps(events_of(api, said)))
    for _ in range(4):
        holder, key = data.draw(st.sampled_from(list(places(events))))
        holder[key] = copy.deepcopy(data.draw(junk))
    check_any_stream(api, encoded(events), native=native)


@given(
    said=replies,
    left_out=st.sets(st.sampled_from(["output_index", "content_index", "id", "item_id"])),
    final=st.booleans(),
)
def test_a_responses_server_that_leaves_fields_out_is_understood(said, left_out, final):
    events = json.loads(json.dumps(events_of("responses", said)))
    for holder, key in list(places(events)):
        if key in left_out and (key != "id" or holder.get("type") == "function_call"):
            del holder[key]
    if not final:
        events[-1]["response"]["output"] = []
    whole, _ = read("responses", encoded(events))
    assert (whole.message.text, made(whole.message)) == (said.message["content"], made(said.message))


def test_a_responses_call_that_was_cut_but_says_completed_is_cut():
    decoder = ResponsesDecoder("main", "issuer", prompt(), max_tokens=5)
    output = [{"type": "function_call", "name": "ping", "arguments": text} for text in ("{}", '{"a":')]
    decoder.read_body({"status": "completed", "output": output, "usage": {"output_tokens": 5}})
    assert decoder.finish()[0].finish == "length"
