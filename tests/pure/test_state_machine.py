"""Calls driven through crashes, retries, approvals and outages, in any order that Hypothesis can think of.

Whatever happens, no call is sent twice, sent without its approval, or reported untruly.
"""

import asyncio
import contextlib
import json
import logging
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from gateway.core.calls import operators
from gateway.core.errors import ClientGone, GatewayError
from gateway.core.journal.run_ids import new_run_id
from gateway.core.messages.message import ASSISTANT, USER, Message, ToolCall
from gateway.core.messages.request import ModelRequest
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.settings import Permissions
from gateway.core.request import RunRequest
from tests.support.simulation import MemoryStore, Process, VirtualTimeLoop

ASKING = {
    "user": {"approver": "user"},
    "operator": {"approver": "operator"},
    "deferred": {"approver": "operator", "wait": False},
}
TOOLS = ["allowed", *ASKING]
PERMISSIONS = Permissions.model_validate(
    {"rules": [{"tool": tool, "action": "ask", **how} for tool, how in ASKING.items()]}
)
DID_NOTHING = ("denied", "unavailable")
replicas, orders = st.integers(0, 1), st.integers(0, 2)
pauses = st.sampled_from([0, 0.002, 0.105, 0.3, 1, 7])


@dataclass
class Order:
    """One customer's wish for one call, and all that came of it."""

    tool: str
    messages: list
    request: asyncio.Task | None = None
    sent: int = 0
    is_approved: bool = False
    told: list = field(default_factory=list)  # the outcomes in the answers that were delivered


def model(messages):
    """It makes the call that the first message names, and then says how that ended."""
    results = [message.result.text for message in messages if message.result]
    if results:
        outcome = "ok" if results[-1].startswith("done") else results[-1].split('"')[5]
        return Message.saying(ASSISTANT, outcome)
    if any(message.role == ASSISTANT for message in messages):
        return Message.saying(ASSISTANT, "forgotten")
    tool, number = messages[0].text.split()
    return Message(ASSISTANT, [ToolCall("call", tool, json.dumps({"order": int(number)}))])


class Calls(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.loop, self.store, self.orders = VirtualTimeLoop(), MemoryStore(), []
        asyncio.set_event_loop(self.loop)
        logging.disable(logging.CRITICAL)
        self.processes = [self.new_process(), self.new_process()]

    def teardown(self):
        self.store.is_down = False
        self.wait(20)
        self.nothing_went_wrong()
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.run(asyncio.wait(tasks))
        self.loop.close()
        asyncio.set_event_loop(None)
        logging.disable(logging.NOTSET)

    def run(self, work):
        with self.loop.as_the_clock():
            return self.loop.run_until_complete(work)

    def new_process(self):
        return self.run(Process(self.store, PERMISSIONS, TOOLS, model, self.receive).start())

    def receive(self, tool, arguments):
        self.orders[arguments["order"]].sent += 1

    def send(self, order, replica, pause):
        async def begin():
            if self.processes[replica].connection.is_cut:
                return
            ask = ModelRequest("test", "model", list(order.messages))
            caller = Caller(user="ann")
            request = RunRequest(new_run_id(), "test", caller, Scope(), ask, can_ask_user=True, can_wait=True)
            order.request = self.processes[replica].serve(request)

        self.run(begin())
        self.wait(pause)

    def recent(self, number):
        return self.orders[-1 - number % len(self.orders)]

    @initialize(tool=st.sampled_from(TOOLS), moments=st.integers(0, 12), kills=st.booleans(), pause=pauses)
    def begin(self, tool, moments, kills, pause):
        self.plan_a_mishap(0, moments, kills)
        self.order(tool, 0, pause)

    @rule(tool=st.sampled_from(TOOLS), replica=replicas, pause=pauses)
    def order(self, tool, replica, pause):
        self.orders.append(Order(tool, [Message.saying(USER, f"{tool} {len(self.orders)}")]))
        self.send(self.orders[-1], replica, pause)

    @rule(number=orders, replica=replicas, pause=pauses)
    def retry(self, number, replica, pause):
        order = self.recent(number)
        if order.request is None and order.messages[-1].role == USER:
            self.send(order, replica, pause)

    @rule(number=orders, pause=pauses)
    def hang_up(self, number, pause):
        if request := self.recent(number).request:
            request.cancel()
        self.wait(pause)

    @rule(number=orders, approves=st.booleans(), replica=replicas, pause=pauses)
    def decide(self, number, approves, replica, pause):
        order = self.recent(number)
        if "approval is needed" in order.messages[-1].text:
            order.is_approved = approves
            order.messages.append(Message.saying(USER, "yes" if approves else "no"))
            self.send(order, replica, pause)
            return
        self.run(self.decide_as_operator(order, approves, self.processes[replica]))
        self.wait(pause)

    async def decide_as_operator(self, order, approves, process):
        with contextlib.suppress(GatewayError):
            for notice in await operators.all_waiting(process.connection):
                if self.orders[notice["arguments"]["order"]] is order:
                    order.is_approved |= approves
                    limits = process.snapshot.limits
                    await operators.decide(
                        process.journals, notice["id"], limits, approved=approves, by="admin", remark=None
                    )

    @rule(replica=replicas, moments=st.integers(0, 5), kills=st.booleans())
    def plan_a_mishap(self, replica, moments, kills):
        """The process dies, or the store goes down, just before or just after one of the next writes."""
        process = self.processes[replica]
        process.connection.fuse = moments, process.kill if kills else lambda: self.set_outage(True)

    @rule(replica=replicas)
    def restart(self, replica):
        self.processes[replica].kill()
        self.processes[replica] = self.new_process()

    @rule(is_down=st.sampled_from([False, False, True]))
    def set_outage(self, is_down):
        self.store.is_down = is_down

    @rule(seconds=pauses)
    def wait(self, seconds):
        self.run(asyncio.sleep(seconds))
        for order in self.orders:
            if order.request is not None and order.request.done():
                self.collect(order)

    def collect(self, order):
        request, order.request = order.request, None
        with contextlib.suppress(asyncio.CancelledError, GatewayError, ClientGone):
            order.messages.append(request.result())
            order.told.append(order.messages[-1].text)

    @invariant()
    def nothing_went_wrong(self):
        for order in self.orders:
            assert order.sent <= 1
            assert order.tool == "allowed" or order.is_approved or not order.sent
            assert "ok" not in order.told or order.sent
            assert set(order.told).isdisjoint(DID_NOTHING) or not order.sent


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=150, stateful_step_count=30)
