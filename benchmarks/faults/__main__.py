import asyncio
import contextlib
import itertools
import json
import resource
import sys
import time
from collections import Counter

import aiohttp
from aiohttp import web

from benchmarks.faults import model
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.customers import Customers, has_key
from benchmarks.faults.shop import ADMIN_KEY, RULES, Shop

ORDERS_AT_ONCE = 48
RECOVERY = 5.0  # seconds after a fault, until every replica has noticed that it is over
UNKNOWN = "unknown"
FAULTS = ["a", "b", "restart", "a", "b", "fail_over", "a", "b"]  # evenly spaced; a replica's name is a kill


async def serve(routes):
    (app := web.Application()).add_routes(routes)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


async def cause_faults(cluster, customers, requests):
    """Gives the name of each, and when it began and ended."""
    caused = []
    for step, fault in enumerate(FAULTS, 1):
        while customers.requests < requests * step / (len(FAULTS) + 1):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        print(f"After {customers.requests} requests: {fault}", flush=True)
        began = time.time()
        await (
            cluster.kill_and_start(fault) if fault in cluster.ports else getattr(cluster.database, fault)()
        )
        caused.append((fault, began, time.time()))
    return caused


async def read_runs(url, run_ids):
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as session:
        return [await (await session.get(f"/admin/runs/{run_id}")).json() for run_id in run_ids]


async def second_runs(shop, url):
    """Counts the orders that a resend refunded again in a new run, by how the run before it had ended."""
    earlier = [run_id for run_ids in shop.runs_of.values() for run_id in run_ids[:-1]]
    return dict(Counter(run["status"] for run in await read_runs(url, earlier)))


async def approved_and_not_sent(shop, url):
    """Counts those calls by what the audit trail says of them."""
    runs = await read_runs(url, [run_id for serial, run_id in shop.approved.items() if not shop.sent[serial]])
    refunds = (call for run in runs for call in run["calls"] if call["name"] == "refund")
    return Counter(call["result"] or call["state"] for call in refunds)


async def causes(customers, faults, url):
    """Counts the answers that lacked their result, by what the audit trail shows of their order."""
    found = Counter()
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as session:
        for loss in customers.losses:
            query = {
                "user": loss.user,
                "since": f"{loss.began:.3f}",
                "until": f"{loss.ended + 1:.3f}",
                "limit": 200,
            }
            listed = (await (await session.get("/admin/runs", params=query)).json())["data"]
            found[cause_of(loss, [run for run in listed if is_about(loss.order, run)], faults)] += 1
    return found


def is_about(order, run):
    refunds = (call["arguments"] for call in run["calls"] if call["name"] == "refund")
    return any((json.loads(one) if isinstance(one, str) else one)["order"] == order for one in refunds)


def cause_of(loss, runs, faults):
    """`faults` has the name of each, and when it began and ended."""
    during = {name for name, began, ended in faults if began < loss.ended and loss.began < ended + RECOVERY}
    had_an_outage = bool(during - {"a", "b"})
    if loss.told == "outcome_unknown":
        return "its process was killed or cut off as the call ran" if during else UNKNOWN
    if loss.told == "unavailable":
        return "the store was down, so the call was not sent" if had_an_outage else UNKNOWN
    if loss.told != "nothing":
        return UNKNOWN
    if sum(run["finish_reason"] is not None for run in runs) > 1:
        return "two runs gave the same answer, so neither is restored"
    return "the first answer was given in an outage, and not yet stored" if had_an_outage else UNKNOWN


async def main(stack, requests="50000", kind="postgres"):
    requests = int(requests)
    url = await serve(model.ROUTES + (shop := Shop()).routes)
    upstreams = {
        api: {"base_url": url + "/v1", "api": api, "models": [api], "retries": 0} for api in model.APIS
    }
    servers = {"bench": {"type": "http", "url": url}, "code": {"type": "builtin", "name": "code"}}
    sections = {"upstreams": upstreams, "tool_servers": servers, "permissions": {"rules": RULES}}
    cluster = Cluster(stack, kind, url, admin_key=ADMIN_KEY, **sections)
    await cluster.start()
    customers, numbers = Customers(f"http://127.0.0.1:{cluster.balancer.port}"), itertools.count()
    replicas = [f"http://127.0.0.1:{cluster.ports[name]}" for name in "ab"]

    async def keep_ordering():
        while customers.requests < requests:
            await customers.order(next(numbers))

    async with asyncio.TaskGroup() as tasks:
        operators = [tasks.create_task(shop.keep_deciding(replica)) for replica in replicas]
        faults = tasks.create_task(cause_faults(cluster, customers, requests))
        await asyncio.gather(*(keep_ordering() for _ in range(ORDERS_AT_ONCE)))
        await asyncio.sleep(10)  # for the last approvals, and the calls that they start
        for operator in operators:
            operator.cancel()

    unsent = await approved_and_not_sent(shop, replicas[0])
    explained = await causes(customers, faults.result(), replicas[0])
    wrongs = {
        "calls sent twice": sum(count > 1 for count in shop.sent.values()),
        "orders refunded twice despite a key": sum(
            len(runs) > 1 for (_, order), runs in shop.runs_of.items() if has_key(order)
        ),
        "calls sent without permission": shop.unpermitted,
        "results seen by another caller": customers.results_of_others,
        "requests never answered": customers.never_answered,
        "calls approved and never sent": unsent.total(),
        "answers without their result, for no known cause": explained[UNKNOWN],
    }
    print(f"{customers.requests} requests, {len(shop.sent)} calls;", dict(sorted(customers.seen.items())))
    print(f"Of {len(shop.approved)} approved calls, not sent:", dict(unsent))
    print("Answers without their result:", dict(explained))
    print("Orders refunded again by a new run:", await second_runs(shop, replicas[0]))
    print(wrongs)
    return any(wrongs.values())


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        sys.exit(asyncio.run(main(stack, *sys.argv[1:])))
