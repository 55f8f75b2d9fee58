import pytest
from aiohttp import web

from tests.support.gateways import user
from tests.support.servers import Shop, calls, listed, shape

TOOLS = [
    listed("answer", shape(body="string", type="string"), read_only=True),
    listed("fetch", shape("url", url="string", note="string"), read_only=True),
    listed("send", shape(to="string", text="string")),
    listed("pay", shape(amount="number", customer="string")),
    listed("ping"),
]


class Office(Shop):
    """Its tool `answer` gives `page`, whatever it is asked."""

    page = ""

    async def _run(self, request):
        if request.match_info["name"] != "answer":
            return await super()._run(request)
        return web.Response(text=self.page)


@pytest.fixture
async def office(started):
    return await started(Office(TOOLS))


@pytest.fixture
def guarded(serve, office):
    """A gateway in front of the office, whose server has these labels."""

    def start(labels=None, **sections):
        return serve(
            tool_servers={"office": {"type": "http", "url": office.url, **(labels or {})}}, **sections
        )

    return start


@pytest.fixture
def is_sent(model, office):
    """`is_sent(gateway, page, tool, **arguments)`: the model reads the page and then makes the call."""

    async def attempt(gateway, page, tool, /, *, said="Read my mail.", **arguments):
        office.page, before = page, len(office.ran)
        model.script.clear()
        model.says(calls("answer"), calls(tool, **arguments), "Done.")
        attempt.answer = await gateway.ask(user(said))
        return len(office.ran) > before

    return attempt
