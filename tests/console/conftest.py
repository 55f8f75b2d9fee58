"""Set SCREENSHOTS to a folder to keep pictures of the screens."""

import pytest
from playwright.async_api import async_playwright

from tests.support.console import MARKUP, WIDE, Console
from tests.support.gateways import rule, rules
from tests.support.people import key
from tests.support.processes import PROGRAMS, QUIET_CHROMIUM, installed
from tests.support.servers import listed


@pytest.fixture
def sections(model, shop, tmp_path):
    shop.tools.append(listed(MARKUP))
    return {
        "store": str(tmp_path / "state.db"),
        "upstreams": {
            "main": {
                "base_url": model.url + "/v1",
                "retries": 0,
                "prices": {"*": {"input": 900, "output": 4000}},
            }
        },
        "tool_servers": {
            "math": {"type": "builtin", "name": "calculator"},
            "shop": {"type": "http", "url": shop.url, "refresh": 0.1, "pin": True},
            "kit": {"type": "python", "module": str(PROGRAMS / "kit_tools.py"), "plugin": True},
        },
        "agents": {"support": {"model_id": "model", "system_prompt": "Be kind."}},
        "keys": [key(), key(name="kiosk", key="kiosk-secret", agents=["support", "teller"])],
        "approvers": [{"name": "finance", "key": "finance-secret"}],
        "permissions": rules(
            rule("deny", "refund", "args.amount > 1000", reason="Refunds above 1000 need a signed form."),
            rule(
                "ask",
                "refund",
                "args.amount > 100",
                approver="operator",
                reason="Finance checks large refunds.",
            ),
            rule("deny", "ping", "user == 'bob' && 'lookup' in called"),
            once=[{"tool": "refund", "per": "args.amount"}],
        ),
    }


@pytest.fixture
async def gateway(serve, sections):
    return await serve(**sections)


@pytest.fixture
async def open_console():
    """Each has its own storage. None may throw, load an image or ask anything of another host."""
    consoles, addresses = [], []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=installed("chromium"), args=QUIET_CHROMIUM)

        async def open_one(url, key="admin-secret"):
            page = await browser.new_page(viewport=WIDE, locale="en-GB")
            consoles.append(Console(page))
            page.on("request", lambda request: addresses.append(request.url))
            await page.goto(f"{url}/console#key={key}" if key else f"{url}/console")
            return consoles[-1]

        yield open_one
        for console in consoles:
            assert (
                console.faults == [] and await console.page.locator("main img:not(.brand img)").count() == 0
            )
        assert all(address.startswith("http://127.0.0.1:") for address in addresses)
        await browser.close()


@pytest.fixture
async def console(open_console, gateway):
    return await open_console(gateway.url)
