"""The console in real Chromium, driven as a person would drive it."""

import asyncio
import contextlib
import os

from playwright.async_api import expect

from tests.support.processes import NODE_MODULES

MARKUP = "<img src=x onerror=alert(1)>"
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 720}

expect.set_options(timeout=20_000)


class Console:
    """Each question that the page asks is noted in `questions`, and gets `agrees` as its answer."""

    def __init__(self, page):
        self.page, self.faults, self.questions, self.agrees = page, [], [], True
        self.types = None  # into a question that takes text
        page.on("pageerror", self.faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and self.faults.append(said.text))
        page.on("dialog", self._answer)

    async def _answer(self, dialog):
        self.questions.append(dialog.message or dialog.type)
        await (dialog.accept(self.types) if self.agrees else dialog.dismiss())

    async def visit(self, screen):
        await self.page.locator("nav").get_by_role("link", name=screen).press("Enter")
        await expect(self.page.get_by_role("heading", name=screen, exact=True)).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    async def press(self, name):
        await expect(self.button(name)).to_be_enabled()
        await self.button(name).press("Enter")

    async def follow(self, name):
        await self.page.locator("main").get_by_role("link", name=name).first.press("Enter")

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def menu(self, label):
        return self.page.get_by_role("combobox", name=label)

    async def say(self, text):
        await expect(self.field("Agent or model")).not_to_have_value("")
        await expect(self.button("Send")).to_be_visible()
        await self.field("Message").fill(text)
        await self.page.keyboard.press("Enter")

    async def shows(self, *texts):
        for text in texts:
            await expect(self.page.locator("main")).to_contain_text(text)

    async def lacks(self, text):
        await expect(self.page.locator("main")).not_to_contain_text(text)

    @contextlib.asynccontextmanager
    async def holding(self, method, pattern, *, then_lost=False):
        """Within the block the gateway's answers to these requests are held back, once it has given one."""
        answered, released = asyncio.Event(), asyncio.Event()

        async def hold(route):
            if route.request.method != method:
                return await route.continue_()
            response = await route.fetch()
            answered.set()
            await released.wait()
            return await (route.abort() if then_lost else route.fulfill(response=response))

        await self.page.route(pattern, hold)
        yield answered
        released.set()

    async def in_view(self, text):
        await expect(self.page.get_by_text(text).first).to_be_in_viewport()

    async def inspect(self, name):
        """Wide and narrow, light and dark: nothing is inaccessible, and nothing is off to the side."""
        await self.page.evaluate((NODE_MODULES / "axe-core/axe.min.js").read_text())
        for size, width in ((NARROW, "narrow"), (WIDE, "wide")):
            await self.page.set_viewport_size(size)
            for scheme in ("dark", "light"):
                await self.page.emulate_media(color_scheme=scheme)
                if folder := os.environ.get("SCREENSHOTS"):
                    await self.page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
                found = await self.page.evaluate("axe.run({resultTypes: ['violations']})")
                flaws = [
                    (one["id"], one["nodes"][0]["html"])
                    for one in found["violations"]
                    if one["impact"] in ("serious", "critical")
                ]
                assert flaws == [], (name, width, scheme)
            too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.className)"
            assert await self.page.locator("html, main, .card, .log").evaluate_all(too_wide) == [], (
                name,
                width,
            )
