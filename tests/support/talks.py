"""A conversation through the official SDK, over any of the three client APIs."""

import json

import anthropic
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.gateways import PICK_FILE, Answer, user

_EVENT = TypeAdapter(ResponseStreamEvent)
_PICK_FILE_IN = {
    "chat": PICK_FILE,
    "responses": {"type": "function", **PICK_FILE["function"]},
    "messages": {"name": "pick_file", "input_schema": {"type": "object"}},
}
_FINISHES = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


def claude(gateway, api_key="client-secret", **options):
    return anthropic.AsyncAnthropic(
        base_url=gateway.url, api_key=api_key, max_retries=0, timeout=30, **options
    )


def _as_in_chat(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class Talk:
    """Each turn gives an Answer whose usage is (prompt, cached, completion)."""

    def __init__(self, gateway, api, *, picks_files=False, **options):
        self.gateway, self.api, self.history, self.options = gateway, api, [], options
        if picks_files:
            self.options["tools"] = [_PICK_FILE_IN[api]]

    def say(self, text="Hello"):
        return self._send(user(text))

    def give(self, made, result):
        if self.api == "chat":
            return self._send({"role": "tool", "tool_call_id": made["id"], "content": result})
        if self.api == "messages":
            return self._send(user([{"type": "tool_result", "tool_use_id": made["id"], "content": result}]))
        return self._send({"type": "function_call_output", "call_id": made["id"], "output": result})

    async def _send(self, message):
        self.history.append(message)
        if self.api == "responses":
            return await self._respond()
        if self.api == "messages":
            return await self._create_message()
        answer = await self.gateway.ask(*self.history, **self.options)
        self.history.append(answer.message)
        usage = answer.usage
        answer.usage = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens
        return answer

    async def _create_message(self):
        options = {"model": "model", "max_tokens": 1000, "messages": self.history}
        timeout, more = self.options.get("timeout", 30), dict(self.options)
        options |= {name: more.pop(name) for name in ("model", "tools", "extra_headers") if name in more}
        options |= {
            "timeout": timeout,
            "extra_body": {name: more[name] for name in more.keys() - {"timeout"}},
        }
        async with claude(self.gateway) as client:
            if self.gateway.stream:
                async with client.messages.stream(**options) as stream:
                    message = await stream.get_final_message()
            else:
                message = await client.messages.create(**options)

        blocks = [block.model_dump(exclude_none=True, exclude={"parsed_output"}) for block in message.content]
        self.history.append({"role": "assistant", "content": blocks})
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        uses = [block for block in blocks if block["type"] == "tool_use"]
        made = [_as_in_chat(use["id"], use["name"], json.dumps(use["input"])) for use in uses]
        usage = message.usage
        cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        counts = usage.input_tokens + cached + written, cached, usage.output_tokens
        return Answer(text, _FINISHES[message.stop_reason], made, counts)

    async def _respond(self):
        options = {"model": "model", "input": self.history, "store": False} | self.options
        response = await (
            self._streamed(options)
            if self.gateway.stream
            else self.gateway.client.responses.create(**options)
        )
        self.history += [item.to_dict() for item in response.output]
        made = [
            _as_in_chat(item.call_id, item.name, item.arguments)
            for item in response.output
            if item.type == "function_call"
        ]
        finish = "length" if response.status == "incomplete" else "tool_calls" if made else "stop"
        usage = response.usage
        counts = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
        return Answer(response.output_text, finish, made, counts)

    async def _streamed(self, options):
        """Every event must fit the SDK's types, and the events must add up to the response."""
        async with await self.gateway.client.responses.create(stream=True, **options) as stream:
            events = [_EVENT.validate_python(event.to_dict()) async for event in stream]
        response = events[-1].response
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        done = {
            event.output_index: event.item for event in events if event.type == "response.output_item.done"
        }
        assert (text, done) == (response.output_text, dict(enumerate(response.output)))
        assert [event.sequence_number for event in events] == list(range(len(events)))
        return response
