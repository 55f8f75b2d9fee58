"""Two users browse through the real `@playwright/mcp`. Run by `test_sessions`, in a network of its own."""

import asyncio
import sys
from pathlib import Path

import yaml
from aiohttp import web

from tests.clients.stage import stage
from tests.support.people import as_user, key
from tests.support.processes import ROOT
from tests.support.servers import Model, Server, calls


class Site(Server):
    def routes(self):
        return [web.get("/", self._page)]

    async def _page(self, request):
        name = request.query.get("as") or request.cookies.get("name", "nobody")
        page = web.Response(text=f"<h1>The account of {name}</h1>", content_type="text/html")
        page.set_cookie("name", name)
        return page


async def browse(command, chromium, folder):
    site, model = await Site().start(), Model()
    options = ["--isolated", "--headless", "--no-sandbox", "--executable-path", chromium]
    server = {"type": "mcp", "command": command, "args": options, "env": {"HOME": folder}}
    recipe = yaml.safe_load((ROOT / "config/company.yaml").read_text())["permissions"]
    sections = {
        "keys": [key(groups_header="X-Groups")],
        "tool_servers": {"browser": server},
        "permissions": recipe,
    }
    async with stage(model, Path(folder), **sections) as (gateway, _):

        async def seen_by(name, *urls):
            model.says(
                *(calls("browser_navigate", url=url) for url in urls), calls("browser_snapshot"), "Seen."
            )
            answer = await gateway.chat(as_user(name) | {"X-Groups": "research"})
            assert answer.json["choices"][0]["message"]["content"] == "Seen.", answer.text
            return model.results[-1]

        assert "The account of ann" in await seen_by("ann", site.url + "?as=ann"), model.results
        assert "about:blank" in await seen_by("bob"), model.results
        assert "The account of nobody" in await seen_by("bob", site.url), model.results
        assert "The account of ann" in await seen_by("ann", site.url), model.results
    await site.stop()


if __name__ == "__main__":
    asyncio.run(browse(*sys.argv[1:]))
