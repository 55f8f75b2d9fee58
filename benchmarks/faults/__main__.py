import asyncio
import contextlib
import itertools
import resource
import sys
from collections import Counter

import aiohttp
from aiohttp import web

from benchmarks.faults import model
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.customers import Customers, has_key
from benchmarks.faults.shop import ADMIN_KEY, RULES, Shop

ORDERS_AT_ONCE = 48
FAULTS = ["a", "b", "primary", "a", "b", "failover", "a", "b"]  # evenly spaced; a name is killed


async def serve(routes):
    (app := web.Application()).add_routes(routes)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


async def cause_faults(cluster, customers, requests):
    for step, fault in enumerate(FAULTS, 1):
        while customers.requests < requests * step / (len(FAULTS) + 1):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        print(f"After {customers.requests} requests: {fault}", flush=True)
        await (cluster.fail_over() if fault == "failover" else cluster.kill_and_start(fault))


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
    return dict(Counter(call["outcome"] or call["state"] for run in runs for call in run["calls"]))


async def main(requests, stack):
    url = await serve(model.ROUTES + (shop := Shop()).routes)
    upstreams = {
        api: {"base_url": url + "/v1", "api": api, "models": [api], "retries": 0} for api in model.APIS
    }
    cluster = Cluster(stack, url, upstreams=upstreams, permissions={"rules": RULES}, admin_key=ADMIN_KEY)
    await cluster.start()
    customers, numbers = Customers(f"http://127.0.0.1:{cluster.balancer.port}"), itertools.count()
    replicas = [f"http://127.0.0.1:{cluster.ports[name]}" for name in "ab"]

    async def keep_ordering():
        while customers.requests < requests:
            await customers.order(next(numbers))

    async with asyncio.TaskGroup() as tasks:
        operators = [tasks.create_task(shop.keep_deciding(replica)) for replica in replicas]
        tasks.create_task(cause_faults(cluster, customers, requests))
        await asyncio.gather(*(keep_ordering() for _ in range(ORDERS_AT_ONCE)))
        await asyncio.sleep(10)  # for the last approvals, and the calls that they start
        for operator in operators:
            operator.cancel()

    wrongs = {
        "calls sent twice": sum(count > 1 for count in shop.sent.values()),
        "orders refunded twice despite a key": sum(
            len(runs) > 1 for (_, order), runs in shop.runs_of.items() if has_key(order)
        ),
        "calls sent without permission": shop.unpermitted,
        "results seen by another caller": customers.results_of_others,
        "requests never answered": customers.never_answered,
    }
    print(f"{customers.requests} requests, {len(shop.sent)} calls;", dict(sorted(customers.seen.items())))
    print(
        f"Of {len(shop.approved)} approved calls, not sent:", await approved_and_not_sent(shop, replicas[0])
    )
    print("Orders refunded again by a new run:", await second_runs(shop, replicas[0]))
    print(wrongs)
    return any(wrongs.values())


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 50_000, stack)))
