"""A strict stand-in for Anthropic's Messages API."""

import json
import re

from aiohttp import web

from tests.support.providers import ARGUMENT, NAME, Provider, Redirected, fits, need, new, slices, text_in


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _prompt(body):
    """A Messages request as one row of (place, block), in the order in which the provider reads it."""
    row = [("tools", one) for one in body.get("tools", [])] + [
        ("system", one) for one in _blocks(body.get("system") or [])
    ]
    return row + [
        (message["role"], block) for message in body["messages"] for block in _blocks(message["content"])
    ]


def _plain(block):
    """A block without what makes no difference to the cache or to a signature."""
    inner = {"content": [_plain(one) for one in _blocks(block["content"])]} if "content" in block else {}
    return {key: value for key, value in block.items() if key != "cache_control"} | inner


class Messages(Provider):
    """A signature covers all that is before its block. `paid` is each round's uncached prompt."""

    PATH = "/v1/messages"
    BETA = "thinking-binding-controls-2026-08-01"
    FIELDS = """cache_control metadata output_config service_tier stop_sequences stream system thinking
        tool_choice tools temperature top_k top_p"""
    BLOCKS = {  # where it may stand, its required fields, its other fields
        "text": ("system user assistant result", "text", "cache_control citations"),
        "image": ("user result", "source", "cache_control"),
        "document": ("user result", "source", "cache_control citations context title"),
        "tool_use": ("assistant", "id name input", "cache_control"),
        "tool_result": ("user", "tool_use_id", "content is_error cache_control"),
        "thinking": ("assistant", "thinking signature", ""),
        "redacted_thinking": ("assistant", "data", ""),
    }
    THOUGHTS = ("thinking", "redacted_thinking")
    USAGE = {
        "input_tokens": 3,
        "cache_creation_input_tokens": 3,
        "cache_read_input_tokens": 4,
        "output_tokens": 5,
    }

    def __init__(self):
        super().__init__()
        self.paid, self._cached, self._turns = [], [], []

    @property
    def results(self):
        return [
            text_in(one.get("content", ""))
            for one in self._heard(self.requests[-1])
            if one.get("type") == "tool_result"
        ]

    def thought(self, text=None):
        if text is None:
            return {"type": "redacted_thinking", "data": self.secret()}
        return {"type": "thinking", "thinking": text, "signature": self.secret()}

    def words(self, text):
        return {"type": "text", "text": text}

    def use(self, made):
        function = made["function"]
        return {
            "type": "tool_use",
            "id": made["id"],
            "name": function["name"],
            "input": json.loads(function["arguments"]),
        }

    async def _chat(self, request):
        self.objections.append("Chat Completions were sent to a Messages upstream")
        return self._error(404, self.objections[-1])

    def _heard(self, body):
        return [_plain(block) for _, block in _prompt(body)]

    def _error(self, status, message, headers=None):
        kinds = {404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error"}
        error = {
            "type": kinds.get(status, "api_error" if status >= 500 else "invalid_request_error"),
            "message": message,
        }
        return web.json_response({"type": "error", "error": error}, status=status, headers=headers)

    def _headers(self, count):
        return {"request-id": f"req_{count}", "anthropic-ratelimit-requests-remaining": str(100 - count)}

    def _numbered(self, event, _):
        return event

    def _check(self, body, headers):
        need(headers.get("x-api-key"), "no x-api-key")
        need(
            headers.get("anthropic-version") in ("2023-06-01", "2026-10-21"),
            "no anthropic-version, or an unknown one",
        )
        fits(body, "the request", "model max_tokens messages", self.FIELDS)
        need(None not in body.values(), "a field is null")
        fits(body.get("metadata", {}), "metadata", "", "user_id")
        fits(body.get("output_config", {}), "output_config", "", "effort format")
        fits(
            choice := body.get("tool_choice", {"type": "auto"}),
            "tool_choice",
            "type",
            "name disable_parallel_tool_use",
        )
        need(choice["type"] in ("auto", "any", "tool", "none"), f"bad tool_choice {choice}")
        fits(
            thinking := body.get("thinking", {"type": "adaptive"}),
            "thinking",
            "type",
            "budget_tokens display block_binding",
        )
        need(
            thinking["type"] != "enabled" or 1024 <= thinking["budget_tokens"] < body["max_tokens"],
            "bad budget_tokens",
        )
        need(
            "block_binding" not in thinking or self.BETA in headers.get("anthropic-beta", ""),
            "block_binding needs its beta",
        )
        need(json.dumps(body).count('"cache_control":') <= 4, "more than four cache marks")
        self._check_tools(body.get("tools", []))
        for place, block in _prompt(body):
            if place != "tools":
                self._check_block(place, block)
        self._check_order(body["messages"])
        self._check_thoughts(
            body, thinking.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
        )

    def _check_tools(self, tools):
        for one in tools:
            fits(
                one,
                "a tool",
                "name input_schema",
                "type description strict cache_control defer_loading eager_input_streaming",
            )
            need(
                one.get("type", "custom") == "custom" and re.fullmatch(NAME, one["name"]),
                f"bad tool {one['name']}",
            )
            need(
                one["input_schema"].get("type") == "object",
                f"the input_schema of {one['name']} must be of an object",
            )
            for name in one["input_schema"].get("properties", {}):
                need(re.fullmatch(ARGUMENT, name), f"bad argument name {name}")
        need(len({one["name"] for one in tools}) == len(tools), "tool names must be distinct")

    def _check_block(self, place, block):
        kind = block["type"]
        need(
            kind in self.BLOCKS and place in self.BLOCKS[kind][0].split(),
            f"a {kind} block can't stand in {place}",
        )
        fits(block, f"a {kind} block", "type " + self.BLOCKS[kind][1], self.BLOCKS[kind][2])
        need(kind != "text" or block["text"].strip(), "an empty text block")
        need(
            kind not in self.THOUGHTS or block in self.said,
            "a thinking block that was altered, or not issued here",
        )
        if kind == "tool_use":
            need(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), f"bad tool_use id {block['id']}")
            need(isinstance(block["input"], dict), "input must be an object")
        if kind == "image":
            fits(
                source := block["source"],
                "a source",
                "type url" if source["type"] == "url" else "type media_type data",
            )
            need(
                not source.get("url", source.get("data")).startswith("data:"),
                "a data URL is neither a url nor base64",
            )
        for inner in _blocks(block.get("content") or []):
            self._check_block("result", inner)

    def _check_order(self, messages):
        waiting, ids = [], []
        for message in messages:
            fits(message, "a message", "role content")
            need(message["role"] in ("user", "assistant"), f"the role {message['role']} among the messages")
            need(blocks := _blocks(message["content"]), "a message with no content")
            answered = [one.get("tool_use_id") for one in blocks]
            need(
                set(answered[: len(waiting)]) == set(waiting),
                f"the next message must begin with the results of {waiting}",
            )
            need(
                not any(answered[len(waiting) :]),
                "a tool_result that answers no tool_use of the message before",
            )
            waiting = [one["id"] for one in blocks if one["type"] == "tool_use"]
            ids += waiting
        need(messages and not waiting, f"no messages, or tool_use without results: {waiting}")
        need(len(set(ids)) == len(ids), f"tool_use ids must be distinct: {ids}")

    def _check_thoughts(self, body, drop):
        """A block whose prefix has changed must be left out or dropped. The turn under way needs the rest."""
        messages, intact = body["messages"], True
        asked = max(
            (at for at, one in enumerate(messages) if one["role"] == "user" and not _answers(one)), default=0
        )
        for at, message in enumerate(messages):
            blocks = [_plain(one) for one in _blocks(message["content"])]
            thoughts = [one for one in blocks if one["type"] in self.THOUGHTS]
            for prefix, said in self._turns:
                if not any(one in said for one in blocks if one["type"] != "text"):
                    continue
                issued = [one for one in said if one["type"] in self.THOUGHTS]
                same = prefix == self._heard(body | {"messages": messages[:at]})
                if thoughts and not same and not drop:
                    raise Redirected(
                        f"messages.{at}.content.0: Invalid `signature` in `thinking` block: it is bound to a "
                        "different conversation. Leave it out, or ask for drop_block."
                    )
                if (intact := intact and same) and at > asked:
                    need(
                        thoughts == issued,
                        "the thinking blocks of the turn under way are missing or out of order",
                    )
                    need(
                        blocks[0] == said[0] or said[0] not in issued,
                        "the message must begin with its thinking block",
                    )

    def _parts(self, _, message):
        if thought := message.get("reasoning_content"):
            yield self.thought(thought)
        if message.get("content"):
            yield self.words(message["content"])
        yield from map(self.use, message.get("tool_calls", []))

    def _whole(self, body, reply):
        heard = self._heard(body)
        marks = [
            at + 1 for at, (_, block) in enumerate(_prompt(body)) if '"cache_control":' in json.dumps(block)
        ]
        marks += [len(heard)] if "cache_control" in body else []
        read = max(
            (len(one) for one in self._cached if one == heard[: max(marks, default=0)][: len(one)]), default=0
        )
        self.paid.append(json.dumps(heard[read:]))
        self._cached += [heard[:mark] for mark in marks]
        self._turns.append((heard, reply.parts))
        self.said += reply.parts
        stop = "tool_use" if any(one["type"] == "tool_use" for one in reply.parts) else "end_turn"
        ending = {
            "stop_reason": "max_tokens" if reply.finish == "length" else stop,
            "stop_sequence": None,
            "usage": self.USAGE,
        }
        head = {"id": new("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        return {**head, "content": reply.parts, **ending}

    def _events(self, whole):
        begun = whole | {"content": [], "stop_reason": None, "usage": self.USAGE | {"output_tokens": 1}}
        opening = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for at, block in enumerate(whole["content"]):
            blank = {
                name: block[name].__class__()
                for name in block.keys() & {"text", "thinking", "signature", "input"}
            }
            opening.append({"type": "content_block_start", "index": at, "content_block": block | blank})
            opening += [
                {"type": "content_block_delta", "index": at, "delta": delta} for delta in self._deltas(block)
            ]
            opening.append({"type": "content_block_stop", "index": at})
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        closing = [{"type": "message_delta", "delta": stop, "usage": self.USAGE}, {"type": "message_stop"}]
        return (
            opening,
            closing,
            {"type": "error", "error": {"type": "overloaded_error", "message": "it broke"}},
        )

    def _deltas(self, block):
        kind = block["type"]
        if kind in ("text", "thinking"):
            yield from ({"type": f"{kind}_delta", kind: piece} for piece in slices(block[kind]))
        if kind == "thinking":
            yield {"type": "signature_delta", "signature": block["signature"]}
        if kind == "tool_use":
            pieces = slices(json.dumps(block["input"])) if block["input"] else []
            yield from ({"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces])


def _answers(message):
    return any(one["type"] == "tool_result" for one in _blocks(message["content"]))
