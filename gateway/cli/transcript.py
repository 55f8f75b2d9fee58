"""A conversation with a gateway, printed as it happens."""

import time

import aiohttp
import click

from gateway.apis.reading import text_of
from gateway.cli.common import failure, show
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json, dumps, loads, to_text
from gateway.core.messages.message import ASSISTANT, Message
from gateway.core.questions import questions
from gateway.upstream.sse import EventParser


class Transcript:
    def __init__(self, client: aiohttp.ClientSession, model: str) -> None:
        self._client = client
        self._model = model
        self._messages: list[Json] = []
        self._shown: set[str] = set()
        self.awaits_reply = False  # the last answer asks for approval
        self._in_line = False
        self._tokens = 0
        self._seconds = 0.0

    async def say(self, text: str) -> str:
        """Send the user's next message, and return the answer."""
        self._messages.append({"role": "user", "content": text})
        body = {"model": self._model, "messages": self._messages, "stream": True}
        data = dumps(body | {"stream_options": {"include_usage": True}})
        began, parser, answer = time.perf_counter(), EventParser(), ""
        async with self._client.post(
            "v1/chat/completions", data=data, headers={"x-gateway-trace": "1"}
        ) as response:
            if not response.ok:
                raise failure(loads(await response.read()))
            async for piece in response.content.iter_any():
                answer += "".join(
                    self._print(loads(event)) for event in parser.feed(piece) if event != b"[DONE]"
                )
        self._end_line()
        self._seconds += time.perf_counter() - began
        self._messages.append({"role": "assistant", "content": answer})
        self.awaits_reply = questions.id_in(Message.saying(ASSISTANT, answer)) is not None
        return answer

    def print_totals(self) -> None:
        show(f"{self._tokens} tokens, {self._seconds:.2f} s", dim=True)

    def _print(self, chunk: Json) -> str:
        if "error" in chunk:
            self._end_line()
            raise failure(chunk)
        for call in chunk.get("gateway", {}).get("calls", ()):
            self._print_call(call)
        self._tokens += (chunk.get("usage") or {}).get("total_tokens") or 0
        if text := "".join(text_of(choice["delta"].get("content")) for choice in chunk["choices"]):
            show(text, nl=False)
            self._in_line = True
        return text

    def _print_call(self, call: Json) -> None:
        self._end_line()
        if call["id"] not in self._shown:
            self._shown.add(call["id"])
            show(f"  -> {call['name']} {excerpt(to_text(call['arguments']), 500)}", fg="cyan")
        if call["status"] == "done":
            colour = "green" if call["outcome"] == "ok" else "red"
            show(f"  <- {excerpt(call['result'], 500)} ({call['seconds']:.3f} s)", fg=colour)
        elif call.get("waiting_for") == "operator":
            show("     waiting for an operator: see `tool-gateway approvals`", fg="yellow")
        elif "progress" in call:
            show(
                "     " + " ".join(str(value) for value in call["progress"].values() if value is not None),
                dim=True,
            )

    def _end_line(self) -> None:
        if self._in_line:
            click.echo()
        self._in_line = False
