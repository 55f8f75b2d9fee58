"""A gateway with a scripted model and a shop, for a real client that runs in a network of its own."""

import asyncio
import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.support.gateways import Gateway
from tests.support.processes import confined
from tests.support.servers import Shop


@contextlib.asynccontextmanager
async def stage(model, folder, api="auto", **sections):
    """Gives the gateway and the shop."""
    model, shop = await model.start(), await Shop().start()
    config = {
        "upstreams": {"main": {"base_url": model.url + "/v1", "api": api, "retries": 0}},
        "tool_servers": {"shop": {"type": "http", "url": shop.url}},
        "admin_key": "admin-secret",
    }
    gateway = await Gateway(folder, config | sections).start()
    try:
        yield gateway, shop
    finally:
        shop.release.set()
        for server in (gateway, model, shop):
            await server.stop()
        assert model.objections == [], model.objections


async def launch(*command, home, **variables):
    """With a throwaway home, and nothing else of our environment."""
    env = {"HOME": str(home), "PATH": os.environ["PATH"], **variables}
    pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(*command, cwd=home, env=env, **pipes)


async def output_of(process):
    printed, _ = await process.communicate()
    assert process.returncode == 0, printed.decode()
    return printed.decode().strip()


def converse_in_confinement(module, converse):
    """For a module that is run as `NAME COMMAND`. It runs again in its own network, with a fresh home."""
    name, command, *home = sys.argv[1:]
    if home:
        asyncio.run(converse(name, command, Path(*home)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            print(asyncio.run(confined(module, name, command, folder)))
