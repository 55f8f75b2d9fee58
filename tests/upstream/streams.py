"""What must hold of any stream at all, for the property tests and the fuzzer."""

import contextlib

from gateway.apis.chat import request as chat_request
from gateway.apis.faults import Unservable
from gateway.apis.reading import BrokenReply
from gateway.apis.responses import request as responses_request
from gateway.apis.responses.answer_items import OutputItems
from gateway.apis.responses.history import to_messages
from gateway.apis.responses.items import ItemEvent
from gateway.config.settings import Upstream
from gateway.core.journal import codec
from gateway.core.journal.entries import ModelReplied
from gateway.core.journal.record import Record
from gateway.core.jsontext import dumps
from gateway.core.memory.rounds import Trimming, replay
from gateway.core.model import Prompt
from gateway.upstream.apis import APIS

UPSTREAM = Upstream(base_url="http://127.0.0.1/v1")


def prompt(*messages, native=False):
    """A round for a Chat Completions client or, if `native`, for a Responses client."""
    body, said = {"model": "model", "stream": True, "logprobs": True}, {"role": "user", "content": "Hi"}
    if native:
        request = responses_request.read_request(body, to_messages([said]))
    else:
        request = chat_request.read_request(body | {"messages": [said]}, 100)
    return Prompt(request, "model", [*request.messages, *messages], offered={"ping"})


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
        if isinstance(delta, ItemEvent):
            assert delta.event.get("item", {}).get("type") != "function_call"
        output.add_delta(delta)
    if reply is None:
        return
    if native:
        output.finish(reply.message, {}, "completed")
    messages = [reply.message]
    if reply.message.calls:
        record = Record("run")
        record.apply(*codec.decode(codec.encode([ModelReplied(0, reply.message, usage=reply.usage)])))
        messages = replay(record.rounds[0], Trimming())
    for kind in APIS.values():
        with contextlib.suppress(Unservable):
            dumps(kind("main", UPSTREAM).encode(prompt(*messages)).body)
