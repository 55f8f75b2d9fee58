"""Coverage-guided fuzzing of the parsers that read a model's output.

Usage: pip install atheris; python -m tests.upstream.fuzz stream|arguments -max_total_time=600
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["gateway"]):
    from gateway.core.conversation.history import replay
    from gateway.core.errors import ToolFailure
    from gateway.core.journal import codec
    from gateway.core.journal.entries import ModelReplied
    from gateway.core.journal.record import Record
    from gateway.core.jsontext import dumps, loads
    from gateway.core.model import Prompt
    from gateway.core.tools.arguments import normalise, parse, replayable
    from gateway.core.tools.schemas import Schema
    from gateway.upstream.chat.decode import ChatDecoder
    from gateway.upstream.reading import BrokenReply
    from gateway.upstream.sse import EventParser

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
    assembly = ChatDecoder("fuzz", Prompt({"stream": True}, {}, {"ping"}), recover=step == 1)
    try:
        for event in whole:
            assembly.read_event(event)
        reply, _ = assembly.finish()
    except BrokenReply:
        return
    if "tool_calls" in reply.message:  # whatever is accepted can be recorded and sent back
        record = Record("run")
        (entry,) = codec.decode(codec.encode([ModelReplied(0, reply.message, usage=reply.usage)]))
        record.apply(entry)
        dumps(replay(record.rounds[0]))


def arguments(data):
    text = data.decode(errors="surrogateescape")
    assert isinstance(loads(replayable(text)), dict)
    with contextlib.suppress(ToolFailure):
        value = normalise(parse(text), SCHEMA).value
        assert not SCHEMA.problems(value) and loads(dumps(value)) == value


atheris.Setup(sys.argv[1:], {"stream": stream, "arguments": arguments}[sys.argv[1]])
atheris.Fuzz()
