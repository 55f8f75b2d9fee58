"""What must hold of any stream at all, for the property tests and the fuzzer."""

import contextlib

from gateway.config.settings import Upstream
from gateway.core.conversation.rounds import Trimming, replay
from gateway.core.events import ChunkReceived, NativeEvent
from gateway.core.journal import codec
from gateway.core.journal.entries import ModelReplied
from gateway.core.journal.record import Record
from gateway.core.jsontext import dumps
from gateway.core.model import Prompt
from gateway.core.native import NativeRequest
from gateway.server.openai.responses.output import OutputItems
from gateway.upstream.apis import APIS
from gateway.upstream.faults import Unservable
from gateway.upstream.reading import BrokenReply

UPSTREAM = Upstream(base_url="http://127.0.0.1/v1")


def prompt(*messages, native=False):
    body = {
        "model": "model",
        "stream": True,
        "logprobs": True,
        "messages": [{"role": "user", "content": "Hi"}, *messages],
    }
    return Prompt(body, {}, {"ping"}, native=NativeRequest("responses", {}, {}) if native else None)


def read(api, events, *, native=False):
    """The reply, or None if it is broken; and all that the client is shown."""
    decoder, shown = APIS[api]("main", UPSTREAM).encode(prompt(native=native)).decoder, []
    try:
        for event in events:
            if not decoder.is_done:
                shown += decoder.read_event(event)
        reply, rest = decoder.finish()
    except BrokenReply:
        return None, shown
    return reply, [*shown, *rest]


def check_any_stream(api, events, *, native):
    """It is refused as broken, or else it can be shown, recorded, and sent on to any API."""
    reply, shown = read(api, events, native=native)
    output = OutputItems(str, lambda kind, event: dumps(event))
    for delta in shown:
        if isinstance(delta, NativeEvent):
            assert delta.event.get("item", {}).get("type") != "function_call"
            output.add_event(delta)
        elif isinstance(delta, ChunkReceived):
            output.add_delta(delta.chunk["choices"][0]["delta"])
    if reply is None:
        return
    if native:
        output.finish(reply.message, {}, "completed")
    messages = [reply.message]
    if "tool_calls" in reply.message:
        record = Record("run")
        record.apply(*codec.decode(codec.encode([ModelReplied(0, reply.message, usage=reply.usage)])))
        messages = replay(record.rounds[0], Trimming())
    for kind in APIS.values():
        with contextlib.suppress(Unservable):
            dumps(kind("main", UPSTREAM).encode(prompt(*messages)).body)
