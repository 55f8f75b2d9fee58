"""People who share one key and OpenAI's SDK. Two at a time send the very same messages."""

import asyncio
import json
import random
import re
from collections import Counter

import httpx2
import openai

from benchmarks.faults.model import APIS
from benchmarks.faults.shop import ALLOWED, DENIED, INVALID, NEEDS_APPROVAL

AMOUNTS = {ALLOWED: 75, NEEDS_APPROVAL: 10, DENIED: 10, INVALID: 5}  # each with its percentage
USERS = [f"user{number}" for number in range(50)]
RESENDS = 10  # by the application, once the SDK has given up or a stream has broken

dice = random.Random(4)


def has_key(order_number):
    """Whether its requests carry an `Idempotency-Key`."""
    return order_number % 3 == 0


class Customers:
    def __init__(self, url):
        http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0), trust_env=False)
        self._sdk = openai.AsyncOpenAI(base_url=url + "/v1", api_key="bench", http_client=http, timeout=60)
        self.seen = Counter()
        self.requests = self.never_answered = self.results_of_others = 0

    async def order(self, number):
        (amount,) = dice.choices(list(AMOUNTS), list(AMOUNTS.values()))
        order = {"order": number, "amount": amount, "quiet": dice.random() < 0.25}
        way = dice.choice([self._complete, self._respond])
        options = {"model": dice.choice(list(APIS)), "stream": dice.random() < 0.5}
        talks = (self._talk(order, way, options | {"user": user}) for user in dice.sample(USERS, 2))
        await asyncio.gather(*talks)

    async def _talk(self, order, way, options):
        """After a quiet order, the two have the same history, and each asks what came of it."""
        messages = [{"role": "user", "content": json.dumps(order)}]
        answer = await self._ask(way, messages, options)
        if order["quiet"] and answer:
            messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "And?"}]
            answer = await self._ask(way, messages, options)
        owners = re.findall(r"refunded-to-(\w+)", answer)
        self.results_of_others += sum(owner != options["user"] for owner in owners)
        errors = re.findall(r'"type": ?"(\w+)"', answer)
        self.seen["told: " + ("refunded" if owners else errors[0] if errors else "nothing")] += 1

    async def _ask(self, way, messages, options):
        self.requests += 1
        if has_key(json.loads(messages[0]["content"])["order"]):
            options = options | {"extra_headers": {"Idempotency-Key": str(self.requests)}}
        for resend in range(RESENDS):
            try:
                return await way(messages, options)
            except (openai.APIError, httpx2.TransportError, BrokenStream) as error:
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


class BrokenStream(Exception):
    pass
