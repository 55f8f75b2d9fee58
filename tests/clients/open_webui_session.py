"""Two people in the real Open WebUI, set up as docs/guides/open-webui.md says. `test_open_webui` runs this
confined.

Arguments: the `open-webui` command, Chromium's, and a folder to be their home. SCREENSHOTS names a folder
to keep a picture in.
"""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from playwright.async_api import async_playwright, expect

from tests.clients.stage import launch, stage
from tests.support.gateways import rule, rules
from tests.support.processes import QUIET_CHROMIUM, ROOT
from tests.support.servers import Model, Sends, calls, chunk, eventually, free_port

expect.set_options(timeout=60_000)


def settings(url):
    recipe = {
        "OPENAI_API_BASE_URL": url,
        "OPENAI_API_KEY": "trial-webui",
        "ENABLE_FORWARD_USER_INFO_HEADERS": "true",
        "ENABLE_OLLAMA_API": "false",
        "DEFAULT_MODELS": "assistant",
        "TASK_MODEL_EXTERNAL": "chores",
        "RAG_EMBEDDING_ENGINE": "openai",
        "RAG_EMBEDDING_MODEL": "text-embedding-3-small",
        "RAG_OPENAI_API_BASE_URL": url,
        "RAG_OPENAI_API_KEY": "trial-embeddings",
    }
    return recipe | {
        "OFFLINE_MODE": "true",
        "BYPASS_MODEL_ACCESS_CONTROL": "true",
        "WEBUI_SECRET_KEY": "dummy" * 8,
    }


class ModelWithEmbeddings(Model):
    """Open WebUI's chores are answered apart from the script, and kept in `chores`."""

    def __init__(self):
        super().__init__()
        self.chores, self.embedded = [], []

    def routes(self):
        return [web.post("/v1/embeddings", self._embed), *super().routes()]

    async def _embed(self, request):
        self.embedded += (texts := (await request.json())["input"])
        return web.json_response(
            {"data": [{"index": at, "embedding": [1.0, 0.5]} for at in range(len(texts))]}
        )

    async def _complete(self, request):
        if "<chat_history>" not in str((body := await request.json())["messages"]):
            return await super()._complete(request)
        self.chores.append(body)
        said = '{"title": "Order A7", "tags": [], "follow_ups": [], "queries": ["refunds"]}'
        return web.json_response(
            {"choices": [{"message": {"role": "assistant", "content": said}, "finish_reason": "stop"}]}
        )


class Person:
    def __init__(self, page):
        self.page = page

    @classmethod
    async def sign_in(cls, browser, url, name):
        page = await (await browser.new_context(viewport={"width": 1000, "height": 1250})).new_page()
        await page.goto(url + "/auth")
        await page.fill("input[type=email]", f"{name}@example.com")
        await page.fill("input[type=password]", "a-password")
        await page.click("button[type=submit]")
        await expect(page.locator("#chat-input")).to_be_visible()
        return cls(page)

    async def say(self, text):
        await self.page.locator("#chat-input").fill(text)
        await self.page.click("#send-message-button")

    async def sees(self, text):
        await expect(self.page.get_by_text(text).last).to_be_visible()

    async def reads(self, text):
        """Waits for a whole answer."""
        await self.sees(text)
        await expect(self.page.get_by_label("Stop", exact=True)).to_have_count(0)


async def add_users(url):
    def account(name):
        return {
            "name": name.title(),
            "email": f"{name}@example.com",
            "password": "a-password",
            "role": "user",
        }

    async with aiohttp.ClientSession(url, raise_for_status=True) as http:

        async def is_up():
            with contextlib.suppress(aiohttp.ClientError):
                return await http.get("/health")

        await eventually(is_up, 240)
        token = (await (await http.post("/api/v1/auths/signup", json=account("admin"))).json())["token"]
        for name in ("ann", "bob"):
            await http.post(
                "/api/v1/auths/add", json=account(name), headers={"Authorization": f"Bearer {token}"}
            )


async def a_file_and_a_yes(ann, model, shop):
    policy = {"name": "policy.txt", "mimeType": "text/plain", "buffer": b"Refunds are paid within 14 days."}
    await ann.page.locator("input[type=file]").first.set_input_files(policy)
    await eventually(lambda: model.embedded, 60)
    await asyncio.sleep(2)
    model.says(calls("lookup", order="A7"), "Order A7 arrived damaged.")
    await ann.say("What happened to order A7?")
    await ann.reads("arrived damaged")
    assert "within 14 days" in str(model.messages), model.messages

    model.says(calls("erase", id=7), "The old address is erased.")
    await ann.say("Erase its old address")
    await ann.reads("Your approval is needed")
    await ann.say("yes")
    await ann.reads("address is erased")
    assert shop.names == ["lookup", "erase"] and model.outcomes == ["ok", "ok"], model.messages


async def an_approval_later(ann, gateway, model, shop):
    model.says(
        calls("refund", amount=120, order="A7"), "I have sent the refund to finance.", "It went through."
    )
    await ann.say("Refund it")
    await ann.reads("sent the refund to finance")
    await ann.sees("refund awaits an operator's approval")
    if folder := os.environ.get("SCREENSHOTS"):
        await ann.page.mouse.move(0, 500)
        await asyncio.sleep(1)
        await ann.page.screenshot(path=Path(folder, "open-webui.png"))
    await gateway.decide(*await gateway.waiting())
    await eventually(lambda: "refund" in shop.names)
    await ann.say("Any news?")
    await ann.reads("It went through")
    assert model.outcomes == ["ok", "ok", "ok"], model.messages


async def a_slow_call_stop_and_continue(bob, model, shop):
    model.says(calls("hold"), Sends([chunk({"content": "The first half"}), asyncio.Event()]))
    await bob.say("Run the long job")
    await bob.sees("Running hold")
    shop.release.set()
    await bob.sees("The first half")
    await bob.page.get_by_label("Stop", exact=True).click()
    await eventually(lambda: model.hang_ups)

    model.says(calls("ping"), " and the second half.")
    await bob.page.get_by_label("Continue Response").click()
    await bob.reads("and the second half")
    assert model.results == ['{"hold":{}}', '{"ping":{}}'], model.messages

    model.says("Both ran once.")
    await bob.say("What ran?")
    await bob.reads("Both ran once")
    assert model.results == ['{"hold":{}}', '{"ping":{}}'] and shop.names.count("hold") == 1, model.messages


async def main(command, chromium, home):
    model, home, port = ModelWithEmbeddings(), Path(home), free_port()
    recipe = yaml.safe_load((ROOT / "config/open-webui.yaml").read_text())
    sections = {"keys": recipe["keys"], "agents": recipe["agents"]}
    permissions = rules(rule("ask", "refund", approver="operator", wait=False))
    async with (
        stage(model, home, permissions=permissions, **sections) as (gateway, shop),
        async_playwright() as playwright,
    ):
        variables = settings(gateway.url + "/v1") | {
            "DATA_DIR": str(home / "data"),
            "STATIC_DIR": str(home / "static"),
        }
        (home / "data").mkdir()
        server = await launch(
            command, "serve", "--host", "127.0.0.1", "--port", str(port), home=home, **variables
        )
        draining = asyncio.create_task(server.communicate())
        try:
            await add_users(url := f"http://127.0.0.1:{port}")
            browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
            ann, bob = [await Person.sign_in(browser, url, name) for name in ("ann", "bob")]
            await a_file_and_a_yes(ann, model, shop)
            await a_slow_call_stop_and_continue(bob, model, shop)
            await an_approval_later(ann, gateway, model, shop)
        finally:
            server.kill()
            await draining
        assert model.chores and not any("tools" in body for body in model.chores)
        runs = (await gateway.admin("GET", "/admin/runs?agent=assistant")).json["data"]
        assert len({(run["user"], run["thread"]) for run in runs}) == 2


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
