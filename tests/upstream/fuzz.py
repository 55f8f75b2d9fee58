"""Coverage-guided fuzzing of the parsers that read a model's output.

Usage: pip install atheris; python -m tests.upstream.fuzz TARGET -max_total_time=600
TARGET is stream (raw bytes), chat, responses, messages (their events) or arguments.
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["gateway"]):
    from tests.upstream.test_stream_properties import encoded, events_of, places

    from gateway.core.errors import ToolFailure
    from gateway.core.jsontext import dumps, loads
    from gateway.core.schemas.arguments import normalise, parse, replayable
    from gateway.core.schemas.compiled import Schema
    from gateway.upstream.sse import EventParser
    from tests.support.servers import call, reply
    from tests.upstream.streams import check_any_stream

INNER = {"type": "object", "properties": {"n": {"type": "number", "default": 1}}}
PROPERTIES = {
    "a": {"type": "integer"},
    "b": {"type": "array", "items": INNER},
    "c": INNER,
    "d": {"enum": [True, "x"]},
}
SCHEMA = Schema({"type": "object", "properties": PROPERTIES})


def events(pieces):
    parser = EventParser()
    return [event for piece in pieces for event in parser.feed(piece)] + parser.finish()


def stream(data):
    step = len(data) % 7 + 1
    whole = events([data])
    assert whole == events(data[at : at + step] for at in range(0, len(data), step))
    check_any_stream("chat", whole, native=False)


def spoiler(api):
    """Random bytes are seldom events, so they choose what of a good stream to move, copy or drop."""
    said = reply(call("ping", a=1), call("ping"), content="Hello.", reasoning_content="Hm.")
    good = dumps(events_of(api, said))
    junk = [
        None,
        7,
        -1,
        1.5,
        True,
        "",
        "x",
        "incomplete",
        "custom_tool_call",
        "tool_search_call",
        "shell_call",
    ]

    def spoil(data):
        spoiled, choices = loads(good), atheris.FuzzedDataProvider(data)
        while choices.remaining_bytes() > 4 and len(found := list(places(spoiled))) > 1:
            (holder, key), (source, source_key) = (choices.PickValueInList(found) for _ in range(2))
            match choices.ConsumeIntInRange(0, 3):
                case 0:
                    del holder[key]
                case 1:
                    holder[key] = choices.PickValueInList(junk)
                case 2:
                    holder[key] = loads(dumps(source[source_key]))
                case _:
                    spoiled.insert(
                        choices.ConsumeIntInRange(0, len(spoiled)), choices.PickValueInList(loads(good))
                    )
        check_any_stream(api, encoded(spoiled), native=len(data) % 2 == 0)

    return spoil


def arguments(data):
    text = data.decode(errors="surrogateescape")
    assert isinstance(loads(replayable(text)), dict)
    with contextlib.suppress(ToolFailure):
        value = normalise(parse(text), SCHEMA).value
        assert not SCHEMA.problems(value) and loads(dumps(value)) == value


atheris.Setup(
    sys.argv[1:], {"stream": stream, "arguments": arguments}.get(sys.argv[1]) or spoiler(sys.argv[1])
)
atheris.Fuzz()
