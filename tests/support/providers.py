"""What the stand-ins for other model APIs share. They are scripted like the Model.

A request that the provider would refuse gets a 400 and is noted in `objections`. The field lists follow the
official SDKs' types. In the Responses API, a name that begins with `x_` stands for one of a later version.
"""

import json
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.servers import Model, Says, Sends

NAME = r"[A-Za-z0-9_-]{1,64}"
ARGUMENT = r"[A-Za-z0-9_.-]{1,64}"


@dataclass
class Native:
    """A reply in the provider's own terms: items or blocks, and any further events to stream."""

    parts: list
    events: list = field(default_factory=list)
    finish: str = "stop"


@dataclass
class Broken:
    """A reply whose stream ends in the provider's error event, or just stops."""

    reply: object
    error: bool = True


class Refused(Exception):
    """The request is at fault."""


class Redirected(Exception):
    """The request is refused, but it was fair to try, and the message says how to ask again."""


def need(condition, fault):
    if not condition:
        raise Refused(fault)


def fits(value, where, required, optional=""):
    need(isinstance(value, dict), f"{where} must be an object")
    missing = [name for name in required.split() if value.get(name) is None]
    unknown = value.keys() - {*required.split(), *optional.split()}
    need(not missing and not unknown, f"{where}: missing {missing}, unknown {sorted(unknown)}")


def new(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def slices(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def offer(body):
    """The tools of a request in any of the three APIs, each with `name`, `description` and `parameters`."""
    declared = [
        *(body.get("tools") or []),
        *(one for item in items_in(body) for one in item.get("tools") or []),
    ]
    flat = []
    for one in declared:
        if one.get("type") == "namespace":
            flat += [inner | {"namespace": one["name"]} for inner in one["tools"]]
        else:
            flat.append(one | one.get(one.get("type"), {}))
    return [
        {"name": one.get("type"), "description": "", "parameters": one.get("input_schema", {})} | one
        for one in flat
    ]


def described(model, words):
    """The tool that the model was last offered with these words in its description."""
    (found,) = [one for one in offer(model.requests[-1]) if words in (one["description"] or "")]
    return found


def images(body):
    """The images of a request as data URLs, counting only those in a place where its API takes one."""
    users = [one["content"] for one in body.get("messages", []) if one["role"] == "user"]
    holders = users + [item.get("content") or item.get("output") for item in items_in(body)]
    parts = [part for holder in holders if isinstance(holder, list) for part in holder]
    parts += [inner for part in parts if isinstance(part.get("content"), list) for inner in part["content"]]
    found = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    found += [part["image_url"] for part in parts if part["type"] == "input_image"]
    return found + [
        "data:{media_type};base64,{data}".format(**part["source"])
        for part in parts
        if part["type"] == "image"
    ]


def items_in(body):
    given = body.get("input", [])
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def text_in(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Provider(Model):
    """`said` is all that it replied, and `redirected` the fair tries that it refused."""

    def __init__(self):
        super().__init__()
        self.said, self.secrets, self.redirected = [], [], []

    def routes(self):
        return [
            web.post(self.PATH, self._round),
            web.post("/v1/chat/completions", self._chat),
            web.get("/v1/models", self._models),
        ]

    def offered(self, index=-1):
        return [tool["name"] for tool in offer(self.requests[index])]

    @property
    def replayed(self):
        """What it once said and has now been sent back unchanged, in the order of the request."""
        return [part for part in self._heard(self.requests[-1]) if part in self.said]

    def secret(self):
        self.secrets.append(new("opaque"))
        return self.secrets[-1]

    async def _round(self, request):
        body = await request.json()
        try:
            self._check(body, request.headers)
            need(self.script, "an unscripted round")
        except Redirected as advice:
            self.redirected.append(body)
            return self._error(400, str(advice))
        except (Refused, LookupError, TypeError, AttributeError) as fault:
            self.objections.append(repr(fault))
            return self._error(400, repr(fault))
        self.requests.append(body)
        self.headers.append(request.headers)
        scripted = self.script.popleft()
        if isinstance(scripted, Sends):
            return await self._send(request, scripted)
        return self._reply(body, Says({"content": scripted}) if isinstance(scripted, str) else scripted)

    def events(self, reply, body=None):
        """The reply's events, for a test to spoil."""
        body = body or {"model": "model", "messages": []}
        opening, closing, _ = self._events(self._whole(body, self._native(body, reply)))
        return [*opening, *closing]

    def _native(self, body, reply):
        return (
            reply
            if isinstance(reply, Native)
            else Native(list(self._parts(body, reply.message)), finish=reply.finish)
        )

    def _reply(self, body, scripted):
        broken = isinstance(scripted, Broken)
        reply = self._native(body, scripted.reply if broken else scripted)
        whole, headers = self._whole(body, reply), self._headers(len(self.requests))
        if not body.get("stream"):
            return self._error(500, "it broke") if broken else web.json_response(whole, headers=headers)
        opening, closing, error = self._events(whole)
        events = [*opening, *reply.events, *(([error] if scripted.error else []) if broken else closing)]
        data = b"".join(framed(self._numbered(event, at)) for at, event in enumerate(events))
        return web.Response(body=data, content_type="text/event-stream", headers=headers)


def framed(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
