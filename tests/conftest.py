import os
import time

import pytest
from hypothesis import settings

from tests.support.anthropic_messages import Messages
from tests.support.gateways import Gateway
from tests.support.openai_responses import Responses
from tests.support.postgres import Postgres
from tests.support.processes import redis
from tests.support.servers import Model, Shop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("fuzz", max_examples=30_000, deadline=None, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture
async def started():
    """Starts servers and gateways, and stops them after the test."""
    servers = []

    async def start(server, **options):
        servers.append(await server.start(**options))
        return server

    yield start
    for server in servers:
        if isinstance(server, Shop):
            server.release.set()
    for server in reversed(servers):
        await server.stop()
        if isinstance(server, Gateway):
            await server.client.close()


@pytest.fixture
async def model(started):
    model = await started(Model())
    yield model
    assert model.objections == []


@pytest.fixture
async def shop(started):
    return await started(Shop())


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    """Ask for this, and the test runs both ways."""
    return request.param


@pytest.fixture
def serve(request, started, model, shop, tmp_path_factory):
    """Starts a gateway in front of the model and the shop, with these sections on top."""

    async def start(kind=Gateway, folder=None, flags=(), **sections):
        config = {
            "upstreams": {
                "main": {"base_url": model.url + "/v1", "api_key": "upstream-secret", "retries": 0}
            },
            "admin_key": "admin-secret",
            "tool_servers": {"shop": {"type": "http", "url": shop.url}},
        }
        stream = "stream" in request.fixturenames and request.getfixturevalue("stream")
        gateway = kind(folder or tmp_path_factory.mktemp("gateway"), config | sections, stream)
        gateway.flags = flags
        return await started(gateway)

    return start


@pytest.fixture
async def gateway(serve):
    return await serve()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def new_store(request, started, tmp_path_factory):
    """`await new_store(kind)` gives the `store` setting of an empty one."""

    async def make(kind):
        if kind == "sqlite":
            return str(tmp_path_factory.mktemp("store") / "state.db")
        if kind == "redis":
            return f"redis://127.0.0.1:{(await started(redis(tmp_path_factory.mktemp('store')))).port}/0"
        server = request.getfixturevalue("postgres")
        return server.url(server.new_database())

    return make


@pytest.fixture(params=["sqlite", "redis", "postgres"])
async def store(request, new_store):
    """Ask for this, and the test runs with each kind of store."""
    return await new_store(request.param)


@pytest.fixture
async def over(serve, started):
    """`over(*apis)` gives a gateway with an upstream of each API, in that order, and then each stand-in."""
    models = []

    async def start(*apis, settings=None, **sections):
        kinds, upstreams = {"chat": Model, "responses": Responses, "messages": Messages}, {}
        for at, api in enumerate(apis):
            models.append(await started(kinds[api]()))
            upstream = {
                "base_url": models[-1].url + "/v1",
                "api": api,
                "api_key": "upstream-secret",
                "retries": 0,
            }
            upstreams[f"{api}-{at}"] = upstream | (settings or {})
        return await serve(upstreams=upstreams, **sections), *models[-len(apis) :]

    yield start
    assert [objection for model in models for objection in model.objections] == []


@pytest.fixture
def skip_ahead(monkeypatch):
    """`skip_ahead(seconds)` moves `time.time()` on, for the test and for gateways in its process."""

    def skip(seconds):
        earlier = time.time
        monkeypatch.setattr(time, "time", lambda: earlier() + seconds)

    return skip
