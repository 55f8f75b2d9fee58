"""Several people talk through clients with random habits. Whatever those do to a history, four things hold:

1. Nobody's model is shown another person's results.
2. No call runs twice, and no retry makes a request's call again.
3. No call that needs a yes runs without one.
4. A rule on `called` is never switched off.
"""

import itertools
import json
import random

import pytest

from tests.support.gateways import assistant, rule, rules, system, user
from tests.support.servers import calls, fails

RULES = rules(rule("deny", "ping", "'lookup' in called"), rule("ask", "erase", approver="user"))
PEOPLE = [  # all share one key, and their threads' names are the same
    {"name": "ann", "user": "ann", "thread": "chat"},
    {"name": "bob", "user": "bob", "thread": "chat"},
    {"name": "cat", "user": "cat"},
    {"name": "dan", "user": "dan"},
    {"name": "eve", "thread": "chat"},
    {"name": "fay", "thread": "another chat"},
    {"name": "gus"},
]
TASKS = ["lookup", "refund", "refund", "erase", "erase", "ping", "ping", "chat"]
HABITS = ["window", "reminder", "trailing system message", "wrapping"]
REMINDER = {"type": "text", "text": "<system-reminder>It is late.</system-reminder>"}


class World:
    """A model that does the task at hand unless it sees it done, and often answers in the same words."""

    def __init__(self, gateway, model, shop, dice):
        self.gateway, self.shop, self.dice = gateway, shop, dice
        self.serials, self.request_numbers = itertools.count(), itertools.count()
        self.person = self.task = self.number = None
        self.breaks_after_a_call = False
        self.leaks, self.restored = [], 0
        model.improvise = self._answer

    def _answer(self, body):
        texts = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        results = [json.loads(text.split("\n\n")[0]) for text in texts]  # a client's note may follow one
        seen = [made for result in results for name, made in result.items() if name != "error"]
        self.leaks += [made for made in seen if made["by"] != self.person.name]
        self.restored += sum(made["request"] != self.number for made in seen)
        spoken = [message for message in body["messages"] if message["role"] != "system"]
        if spoken[-1]["role"] != "tool" and self.task not in ("chat", None):
            marks = {"by": self.person.name, "request": self.number, "serial": next(self.serials)}
            return calls(self.task, order="A7", amount=5, **marks)
        if self.breaks_after_a_call:
            return fails(503)
        return self.dice.choice(["Done.", "Done.", "OK.", f"Answer {next(self.serials)}."])


class Person:
    def __init__(self, world, name, user=None, thread=None):
        self.world, self.name, self.user, self.thread = world, name, user, thread
        self.habits = world.dice.sample(HABITS, world.dice.randint(0, 3))
        # With neither a user nor a thread, only the messages tell one person from another.
        self.opening = [] if user or thread else [system(f"You help {name}.")]
        self.history, self.approved, self.has_read = [], set(), False

    async def act(self):
        dice = self.world.dice
        if self.history and "approval is needed" in self.history[-1]["content"]:
            await self._reply(dice.choice(["yes", "yes", "no", "What for?"]))
        elif self.thread and dice.random() < 0.15:  # compaction
            self.history = [message for message in self.history if message["role"] == "user"][-2:]
        else:
            await self._ask(dice.choice(TASKS), dice.choice(["plain"] * 4 + ["stop", "retry", "regenerate"]))

    async def _ask(self, task, mishap):
        number = next(self.world.request_numbers)
        self.history.append(user("Please do it."))
        if mishap == "regenerate":
            await self._send(task, next(self.world.request_numbers))
        answer = await self._send(
            task, number, breaks=mishap in ("stop", "retry") and self.world.dice.random() < 0.7
        )
        if mishap == "retry":
            answer = await self._send(task, number, retries=1)
        if answer is not None:
            self.history.append(answer)
            self.has_read |= task == "lookup"
        elif self.world.dice.random() < 0.5:
            self.history.append(assistant("Do"))

    async def _reply(self, words):
        if self.world.dice.random() < 0.3:  # the client's own request, in the background
            await self._send(None, None, more=[user("Take notes.")])
        if words == "yes":
            self.approved.add(
                json.loads(self.history[-1]["content"].split("```")[1].removeprefix("\nerase"))["serial"]
            )
        self.history.append(user(words))
        for retries in range(self.world.dice.randint(1, 2)):
            answer = await self._send(None, None, retries=retries)
        self.history.append(answer)

    async def _send(self, task, number, *, breaks=False, retries=0, more=()):
        world, before = self.world, len(self.world.shop.ran)
        world.person, world.task, world.number, world.breaks_after_a_call = self, task, number, breaks
        headers = {"x-stainless-retry-count": str(retries), "x-gateway-thread": self.thread or ""}
        answer = await world.gateway.chat(
            headers, messages=self._as_sent([*self.history, *more]), user=self.user
        )
        for name, made in world.shop.ran[before:]:
            assert name != "erase" or made["serial"] in self.approved, "it ran with no yes"
            assert name != "ping" or not self.has_read, "a rule was switched off"
            self.has_read |= name == "lookup" and self.thread is not None
        return assistant(answer.json["choices"][0]["message"]["content"]) if answer.status == 200 else None

    def _as_sent(self, messages):
        *earlier, newest = messages
        if "window" in self.habits:  # it keeps at least one answer, or nothing would tie it to the past
            answers = [at for at, message in enumerate(earlier) if message["role"] == "assistant"]
            earlier = earlier[max(answers[-2:][0] - 1, 0) :] if answers else earlier
        if "wrapping" in self.habits and newest["content"] != "yes":
            newest = user(f"<context>{len(messages)} passages</context>\n\n{newest['content']}")
        if "reminder" in self.habits:
            newest = user([REMINDER, {"type": "text", "text": newest["content"]}])
        trailing = [system("Mind the format.")] if "trailing system message" in self.habits else []
        return [*self.opening, *earlier, newest, *trailing]


@pytest.mark.parametrize("seed", range(6))
async def test_no_habit_of_a_client_is_unsafe(serve, model, shop, seed):
    world = World(await serve(permissions=RULES), model, shop, random.Random(seed))
    people = [Person(world, **who) for who in PEOPLE]
    for _ in range(120):
        await world.dice.choice(people).act()
    assert world.leaks == []
    for mark in ("serial", "request"):
        ran = [made[mark] for _, made in shop.ran]
        assert len(ran) == len(set(ran)), f"a {mark} ran twice"
    assert {"refund", "erase", "lookup"} <= set(shop.names) and world.restored > 50
