"""The MCP SDK's client signs a user in to `/mcp` at npm's `oidc-provider`. Run by `test_sign_in`,
confined."""

import asyncio
import contextlib
import sys
from pathlib import Path

import aiohttp
import httpx2
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import async_playwright

from tests.people.real_provider import signed_in
from tests.support.gateways import GatewayProcess
from tests.support.processes import QUIET_CHROMIUM, ROOT, Program, installed
from tests.support.servers import Shop


async def main(folder):
    async with contextlib.AsyncExitStack() as stack:

        async def start(server):
            stack.push_async_callback((await server.start()).stop)
            return server

        issuer = (await start(Program("node", ROOT / "tests/node/provider.js", "{port}"))).url
        shop, editor = await start(Shop()), await start(Shop())  # the second only takes the redirect
        jwt = {
            "jwks_url": issuer + "/jwks",
            "issuer": issuer,
            "audience": "urn:chat",
            "sign_in_scopes": ["read"],
        }
        config = {
            "keys": [{"name": "staff", "jwt": jwt}],
            "tool_servers": {"shop": {"type": "http", "url": shop.url}},
        }
        url = (await start(GatewayProcess(folder, config))).url
        chromium = (await stack.enter_async_context(async_playwright())).chromium
        browser = await chromium.launch(executable_path=installed("chromium"), args=QUIET_CHROMIUM)

        async def in_a_browser(auth, challenge):
            page = await signed_in(browser, (await auth.start_authorization(challenge)).url, "ann")
            await auth.finish_authorization(page.url)

        app = OAuthApp(
            "An editor",
            store=InMemoryOAuthStore(),
            redirect_uri=editor.url + "/{issuer_hash}/callback",
            authorization_handler=in_a_browser,
        )
        auth = app.auth(url + "/mcp", user_id="me")
        http = await stack.enter_async_context(httpx2.AsyncClient(auth=auth))
        async with Client(streamable_http_client(url + "/mcp", http_client=http)) as client:
            await client.call_tool("lookup", {"order": "A7"})
        assert shop.headers[-1]["X-Gateway-User"] == "ann"
        bearer = {"Authorization": f"Bearer {await auth.get_access_token()}"}
        async with aiohttp.request("GET", url + "/v1/tools", headers=bearer) as elsewhere:
            assert elsewhere.status == 401


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
