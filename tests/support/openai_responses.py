"""A strict stand-in for OpenAI's Responses API."""

import json
import re

from aiohttp import web

from tests.support.providers import NAME, Provider, fits, items_in, need, new, offer, slices, text_in


class Responses(Provider):
    """It stores nothing, and takes no tools at /chat/completions."""

    PATH = "/v1/responses"
    FIELDS = """include instructions max_output_tokens max_tool_calls metadata parallel_tool_calls
        prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier
        service_tier store stream stream_options temperature text tool_choice tools top_logprobs
        top_p truncation user context_management client_metadata"""
    ITEMS = {  # the beginning of its id, its required fields, its other fields
        "message": ("msg", "role content", "status phase"),
        "reasoning": ("rs", "id summary encrypted_content", "content status"),
        "function_call": ("fc", "call_id name arguments", "namespace status"),
        "function_call_output": ("", "call_id output", "name namespace status"),
        "custom_tool_call": ("ctc", "call_id name input", "namespace status"),
        "custom_tool_call_output": ("", "call_id output", "status"),
        "tool_search_call": ("", "arguments", "call_id execution status"),
        "tool_search_output": ("", "tools", "call_id execution status"),
        "additional_tools": ("", "role tools", ""),
        "web_search_call": ("ws", "id action status", "results"),
        "compaction": ("", "encrypted_content", ""),
        "compaction_trigger": ("", "", ""),
    }
    PARTS = {
        "input_text": ("text", "prompt_cache_breakpoint"),
        "input_image": ("image_url", "detail prompt_cache_breakpoint"),
        "input_file": ("", "detail file_data file_url filename prompt_cache_breakpoint"),
        "output_text": ("text", "annotations logprobs"),
        "refusal": ("refusal", ""),
    }
    TOOLS = {
        "function": ("name", "description parameters strict defer_loading output_schema"),
        "custom": ("name", "description format defer_loading"),
        "namespace": ("name description tools", ""),
        "tool_search": ("", "description execution parameters"),
        "web_search": (
            "",
            "external_web_access filters search_content_types search_context_size user_location",
        ),
        "file_search": ("vector_store_ids", "filters max_num_results ranking_options"),
    }
    STREAMED = {
        "message": "content",
        "reasoning": "summary",
        "function_call": "arguments",
        "custom_tool_call": "input",
    }
    RESULTS = {"function_call": "function_call_output", "custom_tool_call": "custom_tool_call_output"}
    RESULTS |= {"tool_search_call": "tool_search_output"}
    USAGE = {
        "input_tokens": 10,
        "output_tokens": 5,
        "total_tokens": 15,
        "output_tokens_details": {"reasoning_tokens": 2},
    }
    USAGE |= {"input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0}}

    def __init__(self):
        super().__init__()
        self._led_by = {}

    @property
    def results(self):
        return [text_in(item["output"]) for item in items_in(self.requests[-1]) if "output" in item]

    def thought(self, text):
        summary = [{"type": "summary_text", "text": text}]
        return {"type": "reasoning", "id": new("rs"), "summary": summary, "encrypted_content": self.secret()}

    def words(self, text, **more):
        content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
        return {
            "type": "message",
            "id": new("msg"),
            "role": "assistant",
            "status": "completed",
            "content": content,
            **more,
        }

    def use(self, made):
        return {
            "type": "function_call",
            "id": new("fc"),
            "call_id": made["id"],
            **made["function"],
            "status": "completed",
        }

    async def _chat(self, request):
        self.redirected.append(await request.json())
        return self._error(
            400, "This model takes no function tools in /v1/chat/completions. Use /v1/responses."
        )

    def _heard(self, body):
        return items_in(body)

    def _error(self, status, message, headers=None):
        error = {"message": message, "type": "server_error" if status >= 500 else "invalid_request_error"}
        return web.json_response(
            {"error": error | {"param": None, "code": None}}, status=status, headers=headers
        )

    def _headers(self, count):
        return {"x-request-id": f"req_{count}", "x-ratelimit-remaining-requests": str(100 - count)}

    def _numbered(self, event, at):
        return event | {"sequence_number": at}

    def _fits(self, value, where, required, optional=""):
        fits({key: one for key, one in value.items() if not key.startswith("x_")}, where, required, optional)

    def _typed(self, value, where, table, kind, common="type"):
        if not kind.startswith("x_"):
            need(kind in table, f"{where} can't have the type {kind}")
            self._fits(value, f"{where} of type {kind}", table[kind][-2], f"{table[kind][-1]} {common}")

    def _check(self, body, headers):
        need(headers.get("Authorization", "").startswith("Bearer "), "no bearer token")
        self._fits(body, "the request", "model input", self.FIELDS)
        self._fits(body.get("stream_options") or {}, "stream_options", "", "include_obfuscation")
        self._fits(body.get("reasoning") or {}, "reasoning", "", "context effort mode summary")
        self._fits(body.get("text") or {}, "text", "", "format verbosity")
        if shape := (body.get("text") or {}).get("format"):
            required = "type name schema" if shape["type"] == "json_schema" else "type"
            self._fits(shape, "text.format", required, "description strict")
        if (choice := body.get("tool_choice") or "auto") not in ("none", "auto", "required"):
            self._fits(choice, "tool_choice", "type", "name mode tools")
        for holder in (body, *items_in(body)):
            self._check_tools(holder.get("tools") or [])
        names = [(one.get("namespace"), one["name"]) for one in offer(body)]
        need(len(set(names)) == len(names), f"tool names must be distinct: {names}")
        for item in items_in(body):
            self._check_item(item)
        self._check_order(items_in(body))

    def _check_tools(self, tools):
        for one in tools:
            self._typed(one, "a tool", self.TOOLS, one["type"])
            need(re.fullmatch(NAME, one.get("name", "unnamed")), f"bad tool name {one.get('name')}")
            self._check_tools(one.get("tools", []))

    def _check_item(self, item):
        kind = item.get("type", "message")
        self._typed(item, "an item", self.ITEMS, kind, "type id")
        need(
            not item.get("id") or item["id"].startswith(self.ITEMS.get(kind, [""])[0]),
            f"bad id for a {kind}: {item.get('id')}",
        )
        need(1 <= len(item.get("call_id", "none")) <= 64, "a call_id has 1 to 64 characters")
        need(kind != "function_call" or isinstance(item["arguments"], str), "arguments must be a string")
        need(
            kind != "message" or item["role"] in ("user", "assistant", "system", "developer"),
            f"bad role {item.get('role')}",
        )
        content = item["content"] if kind == "message" else item.get("output", "")
        for part in [] if isinstance(content, str) else content:
            self._typed(part, "a part", self.PARTS, part["type"])
            spoken = part["type"] in ("output_text", "refusal")
            need(
                spoken == (item.get("role") == "assistant"),
                f"{part['type']} doesn't belong in {item.get('role', kind)}",
            )
            need(isinstance(part.get("image_url", ""), str), "image_url must be a string")
        if kind == "reasoning":
            issued = {one["id"]: one.get("encrypted_content") for one in self.said if one["type"] == kind}
            need(
                issued.get(item["id"]) == item["encrypted_content"],
                "this encrypted_content was not issued here for that item",
            )

    def _check_order(self, items):
        ids = [item["id"] for item in items if item.get("id")]
        need(len(set(ids)) == len(ids), f"an item is there twice: {ids}")
        seen, waiting = set(), []
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            kind = item.get("type")
            if kind == "reasoning":
                need(
                    following.get("role", "assistant") == "assistant",
                    "reasoning without the item that followed it",
                )
                seen.add(item["id"])
            elif kind in self.RESULTS:
                leader = self._led_by.get(item["call_id"])
                need(
                    leader is None or leader in seen,
                    f"the call {item['call_id']} lacks the reasoning item that preceded it",
                )
                waiting.append((self.RESULTS[kind], item["call_id"]))
            elif kind in self.RESULTS.values():
                need((kind, item["call_id"]) in waiting, f"the {kind} for {item['call_id']} answers no call")
                waiting.remove((kind, item["call_id"]))
        need(not waiting, f"calls without output: {waiting}")

    def _parts(self, body, message):
        """A call takes the form of its tool; a custom tool's input is the call's only argument."""
        if thought := message.get("reasoning_content"):
            yield self.thought(thought)
        if message.get("content"):
            yield self.words(message["content"])
        for made in message.get("tool_calls", []):
            item = self.use(made)
            tool = next((one for one in offer(body) if one["name"] == item["name"]), {})
            item |= {"namespace": tool["namespace"]} if "namespace" in tool else {}
            if tool.get("type") == "custom":
                (text,) = json.loads(item.pop("arguments")).values()
                item |= {"type": "custom_tool_call", "id": new("ctc"), "input": text}
            elif tool.get("type") == "tool_search":
                del item["name"]
                item |= {"type": "tool_search_call", "id": new("tsc"), "execution": "client"}
                item["arguments"] = json.loads(item["arguments"])
            yield item

    def _whole(self, body, reply):
        output, leader, cut = [dict(item) for item in reply.parts], None, reply.finish == "length"
        for item in output:
            if (
                "reasoning.encrypted_content" not in (body.get("include") or [])
                and item["type"] == "reasoning"
            ):
                del item["encrypted_content"]
            leader = item["id"] if item["type"] == "reasoning" else leader
            self._led_by[item.get("call_id")] = leader
        output[-1] |= {"status": "incomplete"} if cut else {}
        self.said += output
        echo = {
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "store": True,
            "truncation": "disabled",
        }
        echo |= {
            "temperature": 1,
            "top_p": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "top_logprobs": 0,
            "metadata": {},
        }
        echo |= {
            "text": {"format": {"type": "text"}},
            "background": False,
            "service_tier": "default",
            "model": None,
        }
        echo |= dict.fromkeys(
            ["instructions", "previous_response_id", "max_output_tokens", "max_tool_calls", "reasoning"]
        )
        echo |= dict.fromkeys(["prompt_cache_key", "safety_identifier"])
        return {name: body.get(name, default) for name, default in echo.items()} | {
            "id": new("resp"),
            "object": "response",
            "created_at": 1,
            "completed_at": None if cut else 2,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "error": None,
            "output": output,
            "usage": self.USAGE,
        }

    def _events(self, whole):
        begun = whole | {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "completed_at": None,
            "incomplete_details": None,
        }
        opening = [{"type": f"response.{step}", "response": begun} for step in ("created", "in_progress")]
        for at, item in enumerate(whole["output"]):
            opening += [
                {"type": f"response.{step}", "output_index": at, **more} for step, more in self._steps(item)
            ]
        failed = begun | {"status": "failed", "error": {"code": "server_error", "message": "it broke"}}
        closing = [{"type": f"response.{whole['status']}", "response": whole}]
        return opening, closing, {"type": "response.failed", "response": failed}

    def _steps(self, item):
        kind, of, grown = item["type"], {"item_id": item.get("id")}, self.STREAMED.get(item["type"])
        begun = (
            item
            | ({grown: item[grown][:0]} if grown else {})
            | ({"status": "in_progress"} if "status" in item else {})
        )
        yield (
            "output_item.added",
            {"item": {k: v for k, v in begun.items() if (kind, k) != ("reasoning", "encrypted_content")}},
        )
        if kind in ("function_call", "custom_tool_call"):
            yield from ((f"{kind}_{grown}.delta", of | {"delta": piece}) for piece in slices(item[grown]))
            yield f"{kind}_{grown}.done", of | {grown: item[grown]}
        elif grown:
            frame = "content_part" if kind == "message" else "reasoning_summary_part"
            text = "output_text" if kind == "message" else "reasoning_summary_text"
            for at, part in enumerate(item[grown]):
                place, more = of | {f"{grown}_index": at}, {"logprobs": []} if kind == "message" else {}
                yield f"{frame}.added", place | {"part": part | {"text": ""}}
                yield from (
                    (f"{text}.delta", place | more | {"delta": piece}) for piece in slices(part["text"])
                )
                yield f"{text}.done", place | more | {"text": part["text"]}
                yield f"{frame}.done", place | {"part": part}
        yield "output_item.done", {"item": item}
