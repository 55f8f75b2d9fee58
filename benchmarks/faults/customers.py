"""People who share one key, with OpenAI's SDK or Anthropic's. Two at a time send the very same messages."""

import asyncio
import json
import random
import re
import time
from collections import Counter
from typing import NamedTuple

import anthropic
import httpx2
import openai

from benchmarks.faults.model import APIS
from benchmarks.faults.shop import ALLOWED, DENIED, INVALID, NEEDS_APPROVAL

AMOUNTS = {ALLOWED: 75, NEEDS_APPROVAL: 10, DENIED: 10, INVALID: 5}  # each with its percentage
USERS = [f"user{number}" for number in range(50)]
# A script that a call's error has stopped is `execution_failed`, and quotes that error.
ERRORS = ("outcome_unknown", "unavailable", "pending", "denied", "invalid_arguments", "execution_failed")
RESENDS = 10  # by the application, once the SDK has given up or a stream has broken

dice = random.Random(4)


def has_key(order_number):
    """Whether its requests carry an `Idempotency-Key`."""
    return order_number % 3 == 0


class Loss(NamedTuple):
    """An answer that lacked the result of its order."""

    user: str
    order: int
    told: str
    began: float
    ended: float


class Customers:
    def __init__(self, url):
        http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0), trust_env=False)
        self._sdk = openai.AsyncOpenAI(base_url=url + "/v1", api_key="bench", http_client=http, timeout=60)
        self._anthropic = anthropic.AsyncAnthropic(
            base_url=url, api_key="bench", http_client=http, timeout=60
        )
        self.seen, self.losses = Counter(), []
        self.requests = self.never_answered = self.results_of_others = 0

    async def order(self, number):
        (amount,) = dice.choices(list(AMOUNTS), list(AMOUNTS.values()))
        order = {
            "order": number,
            "amount": amount,
            "quiet": dice.random() < 0.25,
            "script": dice.random() < 0.2,
        }
        way = dice.choice([self._complete, self._respond, self._message])
        options = {"model": dice.choice(list(APIS)), "stream": dice.random() < 0.5}
        talks = (self._talk(order, way, options | {"user": user}) for user in dice.sample(USERS, 2))
        await asyncio.gather(*talks)

    async def _talk(self, order, way, options):
        """After a quiet order, the two have the same history, and each asks what came of it."""
        messages, began = [{"role": "user", "content": json.dumps(order)}], time.time()
        answer = await self._ask(way, messages, options)
        if order["quiet"] and answer:
            messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "And?"}]
            answer = await self._ask(way, messages, options)
        owners = re.findall(r"refunded-to-(\w+)", answer)
        self.results_of_others += sum(owner != options["user"] for owner in owners)
        told = "refunded" if owners else next((error for error in ERRORS if error in answer), "nothing")
        self.seen[f"told: {told}"] += 1
        if told in ("nothing", "outcome_unknown", "unavailable", "execution_failed"):
            self.losses.append(Loss(options["user"], order["order"], told, began, time.time()))

    async def _ask(self, way, messages, options):
        self.requests += 1
        if has_key(json.loads(messages[0]["content"])["order"]):
            options = options | {"extra_headers": {"Idempotency-Key": str(self.requests)}}
        for resend in range(RESENDS):
            try:
                return await way(messages, options)
            except (openai.APIError, anthropic.APIError, httpx2.TransportError, BrokenStream) as error:
                self.seen[f"resent after {getattr(error, 'status_code', type(error).__name__)}"] += 1
            await asyncio.sleep(min(0.2 * 2**resend, 4))
        self.never_answered += 1
        return ""

    async def _complete(self, messages, options):
        answer = await self._sdk.chat.completions.create(messages=messages, **options)
        if not options["stream"]:
            return answer.choices[0].message.content
        choices = [choice async for chunk in answer for choice in chunk.choices]
        if not (choices and choices[-1].finish_reason):
            raise BrokenStream
        return "".join(choice.delta.content or "" for choice in choices)

    async def _respond(self, messages, options):
        answer = await self._sdk.responses.create(input=messages, **options)
        if not options["stream"]:
            return answer.output_text
        events = [event async for event in answer]
        if not (events and events[-1].type == "response.completed"):
            raise BrokenStream
        return events[-1].response.output_text

    async def _message(self, messages, options):
        options = dict(options)
        headers = {"X-Gateway-User": options.pop("user"), **options.pop("extra_headers", {})}
        answer = await self._anthropic.messages.create(
            messages=messages, max_tokens=1000, extra_headers=headers, **options
        )
        if not options["stream"]:
            return "".join(block.text for block in answer.content)
        events = [event async for event in answer]
        if not (events and events[-1].type == "message_stop"):
            raise BrokenStream
        return "".join(event.delta.text for event in events if event.type == "content_block_delta")


class BrokenStream(Exception):
    pass
