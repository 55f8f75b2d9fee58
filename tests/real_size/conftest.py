import pytest

from tests.support.gateways import user
from tests.support.servers import calls

DESK = """
import asyncio
from tool_servers import Binary, ToolContext, tool

@tool(read_only=True)
def log(lines: int) -> str:
    return "".join(f"línea {n:06}\\n" for n in range(lines))

@tool(read_only=True)
def orders(count: int) -> dict:
    return {"title": "Sales", "rows": [{"id": n, "note": f"card={n:08}"} for n in range(count)]}

@tool(read_only=True)
def download(start: str, kind: str, size: int = 10) -> Binary:
    return Binary(start.encode("latin-1") + bytes(size), kind)

@tool
async def crawl(steps: int, context: ToolContext) -> str:
    for step in range(steps):
        context.progress(step)
        await asyncio.sleep(0.05)
    return "crawled"
"""


@pytest.fixture
def desk(serve, shop, tmp_path):
    """A gateway with the shop and the tools above. With `code`, scripts are on, under those settings."""
    (tmp_path / "desk.py").write_text(DESK)

    def start(*kind, code=None, options=None, **sections):
        servers = {
            "shop": {"type": "http", "url": shop.url},
            "desk": {"type": "python", "module": str(tmp_path / "desk.py"), **(options or {})},
        }
        if code is not None:
            servers["code"] = {"type": "builtin", "name": "code", **code}
        return serve(*kind, tool_servers=servers, **sections)

    return start


@pytest.fixture
def shown(model):
    """`shown(gateway, tool, **arguments)` has the model make one call, and gives what it is shown."""

    async def turn(gateway, tool, /, *, history=None, who="ann", **arguments):
        model.says(calls(tool, **arguments), f"Answer {len(model.requests)}.")
        history = [] if history is None else history
        history.append(user(f"Question {len(model.requests)}"))
        history.append((await gateway.ask(*history, user=who)).message)
        return model.results[-1]

    return turn
