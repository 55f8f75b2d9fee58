"""Inputs that could cost more than their size, and the model and tools behind them.

Each is a function of `n`, which is 1 for a large input of its kind. As a program, this serves the model
and the tools: costly_inputs.py PORT
"""

import json
import sys
from typing import NamedTuple

import uvloop
from aiohttp import web

from benchmarks import backend

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
RULES = [
    {"tool": "send", "when": "args.to.filter(one, one.endsWith('.com')).size() > 50", "action": "deny"},
    *(
        {"tool": "save", "when": f"args.rows.exists(row, row.id == -{n})", "action": "deny"}
        for n in (1, 2, 3)
    ),
]
REDACT = [
    {"tool": "redacted", "pattern": pattern}
    for pattern in ("secret-[0-9]+", r"\b\d{4}-\d{4}-\d{4}-\d{4}\b", r"[\w.]+@example\.com")
]


class Input(NamedTuple):
    path: str
    body: str
    fetched: int = 0  # bytes that the model and the tools add


def shape(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **more):
    return {"type": "array", "items": items, **more}


NODE, INTEGER, TEXT = {"$ref": "#/$defs/node"}, {"type": "integer"}, {"type": "string"}
GROUPS = [shape("op", "of", op={"const": op}, of=array(NODE)) for op in ("and", "or", "not")]
ROW = shape("id", id=INTEGER, state=TEXT | {"default": "new"})
FILTER = {"$defs": {"node": {"anyOf": [*GROUPS, shape("field", "value", field=TEXT, value=INTEGER)]}}}
TOOLS = {
    "find": {"parameters": shape(where=NODE) | FILTER},
    "save": {"parameters": shape(rows=array(ROW))},
    "tag": {"parameters": shape(tags=array({}, uniqueItems=True))},
    "send": {"parameters": shape(to=array(TEXT))},
    "repeat": {"parameters": shape()},
    "redacted": {"parameters": shape()},
    "typed": {"parameters": shape(), "output_schema": array(shape("id", id=INTEGER))},
    "typed_tree": {"parameters": shape(), "output_schema": NODE | FILTER},
}


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def said(content, role="user", **more):
    return {"role": role, "content": content, **more}


def turns(count):
    return [said(f"Say {at}", ("user", "assistant")[at % 2]) for at in range(count + 1)]


def chat(*messages, fetched=0, **fields):
    return Input(CHAT, compact({"model": "mock", "messages": messages or [said("Hi")], **fields}), fetched)


def responses(items, **fields):
    return Input(RESPONSES, compact({"model": "mock", "input": [*items, said("Hi")], **fields}))


def direct(tool, fetched=0, **arguments):
    return Input(f"/v1/tools/{tool}", compact(arguments), fetched)


def result(tool, text, times, around="%s"):
    return direct(tool, len(text) * times, text=text, times=times, around=around)


def call(name, at=0, **arguments):
    return {
        "id": f"call_{at:016}",
        "type": "function",
        "function": {"name": name, "arguments": compact(arguments)},
    }


def nested(depth, leaf, op="and"):
    where = {"field": "age", "value": leaf}
    for _ in range(depth):
        where = {"op": op, "of": [where]}
    return where


def rows(count, kind=int):
    return [{"id": kind(at)} for at in range(count)]


def history_of_calls(count, **fields):
    rounds = (
        (said(None, "assistant", tool_calls=[made]), said("ok", "tool", tool_call_id=made["id"]))
        for made in (call("own", at, line=at) for at in range(count))
    )
    return chat(said("Hi"), *(message for pair in rounds for message in pair), **fields)


def over_mcp(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return Input("/mcp", compact({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))


INPUTS = {
    "a long message": lambda n: chat(said("word " * 200_000 * n)),
    "a picture": lambda n: responses(
        [said([{"type": "input_image", "image_url": "data:," + "A" * n * 3_000_000}])]
    ),
    "many messages": lambda n: chat(*turns(1000 * n)),
    "many messages of a user": lambda n: chat(*turns(1000 * n), user="ann"),
    "many earlier calls": lambda n: history_of_calls(500 * n),
    "many messages, to Messages": lambda n: chat(*[said("Hi")] * 1000 * n, model="messages"),
    "many calls, to Messages": lambda n: history_of_calls(500 * n, model="messages"),
    "many calls, to Responses": lambda n: history_of_calls(500 * n, model="responses"),
    "many messages to search by": lambda n: chat(*turns(1000 * n), model="searching"),
    "long messages to search by": lambda n: chat(
        *(said(f"aB{at} 你好" * 500 * n) for at in range(32)), model="searching"
    ),
    "many system messages": lambda n: chat(
        said("Hi"), *[said("a", "system")] * 1000 * n, said("Hi"), model="messages"
    ),
    "many questions": lambda n: chat(
        *[said("yes"), said("Ok? apr-" + "0" * 24, "assistant")] * 500 * n, said("yes")
    ),
    "many sealed items": lambda n: responses(
        [{"type": "compaction", "encrypted_content": str(at)} for at in range(1000 * n)], model="responses"
    ),
    "many chunks": lambda n: chat(
        stream=True, chunks=[{"content": "<tool_call>{"}] * 2000 * n, fetched=100_000 * n
    ),
    "many fragments of a call": lambda n: chat(
        stream=True,
        chunks=[{"tool_calls": [{"function": {"arguments": "[1],"}}]}] * 2000 * n,
        fetched=150_000 * n,
    ),
    "many calls in a stream": lambda n: chat(
        stream=True, chunks=[{"tool_calls": [call("tag", at)]} for at in range(500 * n)], fetched=70_000 * n
    ),
    "many parts": lambda n: chat(said([{"type": "image_url", "image_url": {"url": "a"}}] * 1000 * n)),
    "many client tools": lambda n: chat(tools=[{"function": {"name": f"f{at}"}} for at in range(1000 * n)]),
    "many items": lambda n: responses(turns(1000 * n)),
    "as many items as may come": lambda n: responses([said("a")] * (2000 * n - 1)),
    "more items, just long enough": lambda n: responses([said("a" * 175)] * 5000 * n),
    "more items than that": lambda n: responses([said("a")] * 100_000 * n),
    "many items in one answer": lambda n: responses(
        [said("<think>a</think> b " * 9, "assistant")] * 1000 * n
    ),
    "many empty values": lambda n: chat(extra=[[], {}] * 50_000 * n),
    "many numbers": lambda n: chat(extra=[0.5, 1] * 50_000 * n),
    "long integers": lambda n: chat(extra=[10**4299] * 70 * n),
    "half a surrogate pair": lambda n: chat(*turns(1000 * n), said("\ud800" + "word " * 60_000 * n)),
    "open tags": lambda n: chat(
        said("Hi"), said("</think>" + "<think>\n\n\n" * 30_000 * n, "assistant"), said("Hi")
    ),
    "reminders": lambda n: chat(said("<system-reminder></system-reminder>" * 10_000 * n), said("Hi")),
    "ids in an answer": lambda n: chat(
        said("Hi"), said("appr-0123456789abcdef " * 10_000 * n, "assistant"), said("Hi")
    ),
    "a long user": lambda n: chat(user="a" * 2_000_000 * n),
    "a nested filter": lambda n: direct("find", where=nested(9 * n, 5, "not")),
    "a nested filter to mend": lambda n: direct("find", where=nested(9 * n, "5")),
    "a nested filter that is wrong": lambda n: direct("find", where=nested(9 * n, [])),
    "a wide filter that is wrong": lambda n: direct(
        "find", where={"op": "or", "of": [nested(2, [])] * 100 * n}
    ),
    "rows with defaults": lambda n: direct("save", rows=rows(900 * n)),
    "rows to mend": lambda n: direct("save", rows=rows(900 * n, str)),
    "rows that are wrong": lambda n: direct("save", rows=[{}] * 900 * n),
    "rows over MCP": lambda n: over_mcp("save", rows=rows(900 * n)),
    "unique items": lambda n: direct("tag", tags=rows(900 * n)),
    "many arguments": lambda n: direct("tag", **{f"a{at}": 0 for at in range(900 * n)}),
    "a long argument": lambda n: direct("tag", tags=["é\n" * 100_000 * n]),
    "long integers as arguments": lambda n: direct("tag", tags=[10**4290 + at for at in range(70 * n)]),
    "a CEL filter": lambda n: direct("send", to=[f"{at}@example.com" for at in range(960 * n)]),
    "a long result": lambda n: result("repeat", "word ", 300_000 * n),
    "a result of small values": lambda n: result("repeat", "{},", 500_000 * n, "[%s{}]"),
    "a result of long integers": lambda n: result("repeat", "9" * 4299 + ",", 70 * n, "[%s0]"),
    "a result to redact": lambda n: result("redacted", "secret-1 ", 100_000 * n),
    "16 MiB of JSON to redact": lambda n: result(
        "redacted", '{"a":"secret-1","b":"ann@example.com"},', 43_000 * n, "[%s{}]"
    ),
    "a result full of addresses": lambda n: chat(
        calls=[call("repeat", 0, text="https://a.example/b ", times=50_000 * n, around="%s")],
        then=[call("tag", 1, tags=[f"https://a.example/{at}" for at in range(100 * n)])],
        fetched=1_000_000 * n,
    ),
    "a script that reads a long result": lambda n: chat(
        calls=[
            call("run_code", 0, code=f"len(await repeat(text='[1,2],', times={100_000 * n}, around='[%s1]'))")
        ],
        fetched=600_000 * n,
    ),
    "a script of many calls": lambda n: chat(
        calls=[
            call(
                "run_code",
                0,
                code=f"import asyncio\nawait asyncio.gather(*[tag() for _ in range({100 * n})])",
            )
        ],
        fetched=20_000 * n,
    ),
    "a result that breaks its schema": lambda n: result("typed", '{"id":""},', 10_000 * n, "[%s{}]"),
    "a nested result that does": lambda n: result("typed_tree", compact(nested(9 * n, [])), 1),
    "64 results": lambda n: chat(
        calls=[call("repeat", at, text="word ", times=20_000 * n, around="%s") for at in range(64)],
        fetched=6_400_000 * n,
    ),
    "many calls in a reply": lambda n: chat(
        calls=[call("tag", at) for at in range(500 * n)], fetched=47_000 * n
    ),
    "rows in each of 64 calls": lambda n: chat(
        calls=[call("save", at, rows=rows(90 * n)) for at in range(64)]
    ),
}


def upstreams(url):
    """Those of other APIs answer 404, by when the request has been translated."""
    kinds = {
        "messages": {"api": "messages"},
        "responses": {"api": "responses"},
        "searching": {"max_tools": 4},
    }
    return {
        name: {"base_url": url + "/v1", "models": [name], **kind}
        for name, kind in (kinds | {"mock": {}}).items()
    }


async def complete(request):
    """Its first reply is what the request's own field `calls` or `chunks` lists, and its second is `then`."""
    body = await request.json()
    is_first = body["messages"][-1]["role"] == "user"
    if is_first and "chunks" in body:
        frames = [*map(backend.frame, body["chunks"]), backend.frame({}, "stop")]
        return web.Response(body=b"".join(frames), content_type="text/event-stream")
    is_second = len(body["messages"]) == 3
    calls = body.get("calls") if is_first else body.get("then") if is_second else None
    message = {"tool_calls": calls} if calls else {"content": "done"}
    return backend.answer({"choices": [{"message": message}]})


async def list_tools(_):
    return backend.answer({"tools": [{"name": name, **tool} for name, tool in TOOLS.items()]})


async def run_tool(request):
    arguments = await request.json()
    text = arguments["around"] % (arguments["text"] * arguments["times"]) if "times" in arguments else "ok"
    return web.Response(text=text, content_type="application/json" if text[0] in "[{" else "text/plain")


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 27)
    app.add_routes(
        [web.post(CHAT, complete), web.get("/tools", list_tools), web.post("/tools/{name}", run_tool)]
    )
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), access_log=None)
