"""A conversation through the official SDK, over either client API."""

from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.gateways import PICK_FILE, Answer, user

_EVENT = TypeAdapter(ResponseStreamEvent)


class Talk:
    """Each turn gives an Answer whose usage is (prompt, cached, completion)."""

    def __init__(self, gateway, api, *, picks_files=False, **options):
        self.gateway, self.api, self.history, self.options = gateway, api, [], options
        if picks_files:
            self.options["tools"] = [
                PICK_FILE if api == "chat" else {"type": "function", **PICK_FILE["function"]}
            ]

    def say(self, text="Hello"):
        return self._send(user(text))

    def give(self, made, result):
        if self.api == "chat":
            return self._send({"role": "tool", "tool_call_id": made["id"], "content": result})
        return self._send({"type": "function_call_output", "call_id": made["id"], "output": result})

    async def _send(self, message):
        self.history.append(message)
        if self.api == "responses":
            return await self._respond()
        answer = await self.gateway.ask(*self.history, **self.options)
        self.history.append(answer.message)
        usage = answer.usage
        answer.usage = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens
        return answer

    async def _respond(self):
        options = {"model": "model", "input": self.history, "store": False} | self.options
        response = await (
            self._streamed(options)
            if self.gateway.stream
            else self.gateway.client.responses.create(**options)
        )
        self.history += [item.to_dict() for item in response.output]
        made = [
            {
                "id": item.call_id,
                "type": "function",
                "function": {"name": item.name, "arguments": item.arguments},
            }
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
