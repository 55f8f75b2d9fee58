"""A model that answers at once, and an `echo` tool over HTTP and MCP. Usage: backend.py PORT"""

import asyncio
import contextlib
import functools
import sys

import orjson
import uvloop
from aiohttp import web

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
HEAD = {"id": "chatcmpl-bench", "created": 1, "model": "mock"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
CALL = {"id": "call_1", "type": "function", "function": {"name": "echo", "arguments": '{"text":"hi"}'}}
STREAMS = {"trickle": (10**9, 1.0), "torrent": (10**9, 0)}  # tokens, and the pause after each
WORDS = "account order invoice ticket user report parcel stock price refund".split()  # noqa: SIM905

streamed_bytes = {"torrent": 0}


def answer(value):
    return web.Response(body=orjson.dumps(value), content_type="application/json")


def frame(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return b"data: %b\n\n" % orjson.dumps({**HEAD, "object": "chat.completion.chunk", "choices": choices})


async def stream(request, kind):
    tokens, pause = STREAMS.get(kind, (99, 0.005))
    response, token = (
        web.StreamResponse(headers={"Content-Type": "text/event-stream"}),
        frame({"content": " word"}),
    )
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        await response.write(frame({"role": "assistant", "content": ""}))
        for _ in range(tokens):
            await response.write(token)
            streamed_bytes[kind] = streamed_bytes.get(kind, 0) + len(token)
            await asyncio.sleep(pause)
        await response.write(frame({"content": " done"}) + frame({}, "stop") + b"data: [DONE]\n\n")
    return response


async def complete(request):
    """Calls `echo` if the user's message starts with "use". Says "done" only if all went well."""
    body = orjson.loads(await request.read())
    last = body["messages"][-1]
    if body.get("stream"):
        return await stream(request, last["content"].split()[0])
    message = {"content": "done" if last["role"] != "tool" or "echo: hi" in str(last["content"]) else "?"}
    if last["role"] == "user" and last["content"].startswith("use"):
        name = next(name for tool in body["tools"] if "echo" in (name := tool["function"]["name"]))
        message = {"content": None, "tool_calls": [CALL | {"function": CALL["function"] | {"name": name}}]}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return answer({**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE})


def named(kind, **fields):
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))


def responses_events():
    """The opening, a token, and the ending."""
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": []}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    whole = item | {"content": [{"type": "output_text", "text": " word" * 99 + " done"}]}
    response = {"id": "resp_1", "model": "mock", "status": "completed", "output": [whole]}
    response["usage"] = {"input_tokens": 10, "output_tokens": 100}
    token, last = (named("response.output_text.delta", **place, delta=text) for text in (" word", " done"))
    ending = named("response.output_item.done", output_index=0, item=whole) + named(
        "response.completed", response=response
    )
    return named("response.output_item.added", output_index=0, item=item), token, last + ending


def messages_events():
    token, last = (
        named("content_block_delta", index=0, delta={"type": "text_delta", "text": text})
        for text in (" word", " done")
    )
    opening = named("message_start", message={"model": "mock", "usage": {"input_tokens": 10}})
    opening += named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    ending = named("content_block_stop", index=0) + named("message_delta", delta={"stop_reason": "end_turn"})
    return opening, token, last + ending + named("message_stop")


async def stream_in(events, request):
    """The same 100 paced tokens, in another API."""
    opening, token, ending = events
    await request.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        await response.write(opening)
        for _ in range(99):
            await response.write(token)
            await asyncio.sleep(0.005)
        await response.write(ending)
    return response


async def list_tools(request):
    """`?count=N` pads the list with tools that all differ."""
    tools = [{"name": "echo", "description": "Echo text", "parameters": SCHEMA}]
    for number in range(1, int(request.query.get("count", 1))):
        verb, noun = WORDS[number % 10], WORDS[number // 10 % 10]
        schema = {"type": "object", "properties": {f"{noun}_{number}": {"type": "string"}}}
        tools.append(
            {
                "name": f"{verb}_{noun}_{number}",
                "description": f"Use the {verb} of a {noun}",
                "parameters": schema,
            }
        )
    return answer({"tools": tools})


async def echo(request):
    return web.Response(text="echo: " + orjson.loads(await request.read())["text"])


async def mcp(request):
    message = orjson.loads(await request.read())
    if "id" not in message:
        return web.Response(status=202)
    about = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "b", "version": "1"},
    }
    results = {
        "initialize": about,
        "ping": {},
        "tools/list": {"tools": [{"name": "echo", "description": "Echo text", "inputSchema": SCHEMA}]},
        "tools/call": {"content": [{"type": "text", "text": "echo: hi"}]},
    }
    method = message["method"]
    outcome = (
        {"result": results[method]} if method in results else {"error": {"code": -32601, "message": method}}
    )
    return answer({"jsonrpc": "2.0", "id": message["id"], **outcome})


async def written(_):
    return answer(streamed_bytes)


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/tools", list_tools)])
    app.add_routes([web.post("/tools/echo", echo), web.post("/mcp", mcp), web.get("/written", written)])
    for path, events in (("responses", responses_events()), ("messages", messages_events())):
        app.router.add_post(f"/v1/{path}", functools.partial(stream_in, events))
    options = {"access_log": None, "handler_cancellation": True, "shutdown_timeout": 0.1, "backlog": 4096}
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), **options)
