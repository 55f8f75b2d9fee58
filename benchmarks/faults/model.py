"""A model that speaks all three APIs, streamed or not, and often fails.

It calls `refund` with the arguments that the user's message spells, and a serial that no other call has. It
does so from a script if they say `script`.
Then it quotes every result that it is shown, unless the arguments say `quiet`.
"""

import asyncio
import itertools
import json
import random

from aiohttp import web

from benchmarks.backend import frame, named

FAILING = 0.15  # of rounds; half of the streams among them break off in the middle
QUIET_ANSWER = "Done."

dice, serials = random.Random(1), itertools.count()


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def turns_in(body):
    """Each as a role and a text, in any of the APIs."""
    for one in body.get("messages") or body["input"]:
        if one.get("type") == "function_call_output":
            yield "tool", text_of(one["output"])
        for part in one["content"] if isinstance(one.get("content"), list) else ():
            if part["type"] == "tool_result":
                yield "tool", text_of(part["content"])
        if text := text_of(one.get("content")):
            yield one["role"], text


def reply_to(body):
    """A text, or the arguments of a call."""
    turns = list(turns_in(body))
    (role, said), (_, order) = turns[-1], turns[0]
    if role == "user" and said == order:
        return json.loads(order) | {"serial": next(serials)}
    if role == "tool" and json.loads(order)["quiet"]:
        return QUIET_ANSWER
    return "Results: " + " ".join(text for role, text in turns if role == "tool")


def call_of(order):
    """The tool's name and its arguments."""
    if order["script"]:
        return "run_code", {"code": f"await refund(**{order!r})"}
    return "refund", order


def in_chat(reply):
    """Each of these three gives the whole answer, and its events."""
    message, finish = {"role": "assistant", "content": reply}, "stop"
    if isinstance(reply, dict):
        name, arguments = call_of(reply)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{reply['serial']}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    whole = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    return whole, [frame(message), frame({}, finish) + b"data: [DONE]\n\n"]


def in_responses(reply):
    if isinstance(reply, dict):
        name, arguments = call_of(reply)
        item = {"type": "function_call", "call_id": f"call_{reply['serial']}", "name": name}
        item |= {"id": f"fc_{reply['serial']}", "arguments": json.dumps(arguments)}
        begun, deltas = item | {"arguments": ""}, []
    else:
        item = {"type": "message", "id": f"msg_{next(serials)}", "role": "assistant", "status": "completed"}
        begun, item = item | {"content": []}, item | {"content": [{"type": "output_text", "text": reply}]}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [named("response.output_text.delta", **place, delta=reply)]
    whole = {"id": f"resp_{next(serials)}", "model": "responses", "status": "completed", "output": [item]}
    return whole, [
        named("response.output_item.added", output_index=0, item=begun),
        *deltas,
        named("response.output_item.done", output_index=0, item=item),
        named("response.completed", response=whole),
    ]


def in_messages(reply):
    if isinstance(reply, dict):
        name, arguments = call_of(reply)
        block = {"type": "tool_use", "id": f"toolu_{reply['serial']}", "name": name, "input": arguments}
        begun, delta = (
            block | {"input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
    else:
        block = {"type": "text", "text": reply}
        begun, delta = block | {"text": ""}, {"type": "text_delta", "text": reply}
    head = {"type": "message", "role": "assistant", "model": "messages", "usage": {"input_tokens": 1}}
    ending = {"stop_reason": "tool_use" if isinstance(reply, dict) else "end_turn"}
    return head | ending | {"content": [block]}, [
        named("message_start", message=head),
        named("content_block_start", index=0, content_block=begun),
        named("content_block_delta", index=0, delta=delta),
        named("content_block_stop", index=0),
        named("message_delta", delta=ending) + named("message_stop"),
    ]


APIS = {"chat": in_chat, "responses": in_responses, "messages": in_messages}  # also the models' names


async def answer(request):
    body, fails = await request.json(), dice.random() < FAILING
    await asyncio.sleep(dice.random() / 20)
    if fails and not (body.get("stream") and dice.random() < 0.5):
        return web.json_response({"error": {"message": "busy"}}, status=500)
    whole, events = APIS[body["model"]](reply_to(body))
    if not body.get("stream"):
        return web.json_response(whole)
    return web.Response(body=b"".join(events[:-1] if fails else events), content_type="text/event-stream")


ROUTES = [web.post(f"/v1/{path}", answer) for path in ("chat/completions", "responses", "messages")]
