"""A tool that refunds and counts what it is sent, the rules about it, and an operator who approves."""

import asyncio
import contextlib
import random
from collections import Counter, defaultdict

import aiohttp
from aiohttp import web

ADMIN_KEY = "bench"
ALLOWED, NEEDS_APPROVAL, DENIED, INVALID = 5, 500, 5000, "plenty"  # amounts
RULES = [
    {"tool": "refund", "when": "args.amount > 1000", "action": "deny"},
    {"tool": "refund", "when": "args.amount > 100", "action": "ask", "approver": "operator", "wait": False},
]
ARGUMENTS = {
    "amount": "integer",
    "order": "integer",
    "serial": "integer",
    "quiet": "boolean",
    "script": "boolean",
}
PROPERTIES = {name: {"type": kind} for name, kind in ARGUMENTS.items()}
TOOL = {"name": "refund", "parameters": {"type": "object", "properties": PROPERTIES}}

dice = random.Random(2)


class Shop:
    def __init__(self):
        self.sent = Counter()  # by the call's serial
        self.runs_of = defaultdict(list)  # by user and order
        self.approved = {}  # the run's id, by the call's serial
        self.unpermitted = 0
        self.routes = [web.get("/tools", self._list_tools), web.post("/tools/refund", self._refund)]

    async def _list_tools(self, _):
        return web.json_response({"tools": [TOOL]})

    async def _refund(self, request):
        call, user = await request.json(), request.headers["X-Gateway-User"]
        self.sent[call["serial"]] += 1
        self.runs_of[user, call["order"]].append(request.headers["X-Gateway-Run-Id"])
        self.unpermitted += call["amount"] != ALLOWED and call["serial"] not in self.approved
        await asyncio.sleep(dice.random() / 10)
        return web.Response(text=f"refunded-to-{user}")

    async def keep_deciding(self, url):
        """Approves the even orders. Two of these race each other.

        It decides all at once. One at a time, it would fall so far behind that approvals lapse.
        """
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as session:
            while True:
                await asyncio.sleep(0.5)
                with contextlib.suppress(aiohttp.ClientError):
                    async with session.get("/admin/approvals", raise_for_status=True) as listing:
                        pending = (await listing.json())["data"]
                    await asyncio.gather(*(self._decide(session, one) for one in pending))

    async def _decide(self, session, approval):
        call = approval["arguments"]
        if approves := call["amount"] == NEEDS_APPROVAL and call["order"] % 2 == 0:
            self.approved[call["serial"]] = approval["run"]
        (await session.post(f"/admin/approvals/{approval['id']}", json={"approve": approves})).release()
