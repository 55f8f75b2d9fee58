"""Sign-ins through Chromium at npm's `oidc-provider`. Run by `test_sign_in`, in a network of its own.

The provider's tokens are the gateway's keys too. Links are served by one replica and callbacks by another.
"""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

import aiohttp
import jwt
from aiohttp import web
from playwright.async_api import async_playwright
from yarl import URL

from tests.support.gateways import GatewayProcess, assistant, rule, rules, user
from tests.support.processes import QUIET_CHROMIUM, ROOT, Program, installed, redis
from tests.support.servers import Model, Server, calls, eventually
from tests.support.wiki import Wiki

AUDIENCE = "urn:tool-gateway"
# The example of RFC 7636.
VERIFIER = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
CHALLENGE = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


class TrustingWiki(Wiki):
    async def holder(self, token):
        with contextlib.suppress(jwt.PyJWTError):
            signer = jwt.PyJWKClient(self.issuer + "/jwks").get_signing_key_from_jwt(token)
            claims = jwt.decode(token, signer, audience=self.url + "/mcp")
            return claims["sub"], claims["scope"]


class Balancer(Server):
    def routes(self):
        self.replicas = []
        return [web.get("/{path:.*}", self._pass_on)]

    async def _pass_on(self, request):
        url = URL(self.replicas["callback" in request.path].url + request.raw_path, encoded=True)
        async with aiohttp.request("GET", url, headers=request.headers, allow_redirects=False) as answer:
            return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())


async def signed_in(browser, url, name):
    """The page that the provider leads to, in a fresh profile."""
    await (page := await browser.new_page()).goto(url)
    await page.fill("[name=login]", name)
    await page.fill("[name=password]", "any")
    await page.get_by_role("button", name="Sign-in").click()
    async with page.expect_navigation(url=re.compile("code=")):
        await page.get_by_role("button", name="Continue").click()
    return page


async def bearer_of(browser, issuer, name):
    """What a chat application does."""
    client = {"client_id": "chat", "redirect_uri": issuer + "/jwks", "resource": AUDIENCE}
    asked = {
        "response_type": "code",
        "scope": "read",
        "code_challenge": CHALLENGE,
        "code_challenge_method": "S256",
    }
    page = await signed_in(browser, str(URL(issuer + "/auth").with_query(client | asked)), name)
    form = {
        "grant_type": "authorization_code",
        "code": URL(page.url).query["code"],
        "code_verifier": VERIFIER,
    }
    async with aiohttp.request("POST", issuer + "/token", data=client | form) as answer:
        return {"Authorization": f"Bearer {(await answer.json())['access_token']}"}


async def converse(browser, issuer, model, first, second):
    ann, bob = [await bearer_of(browser, issuer, name) for name in ("ann", "bob")]
    page = await signed_in(
        browser, (await first.admin("POST", "/admin/servers/wiki/login")).json["url"], "operator"
    )
    assert "The gateway is signed in" in await page.inner_text("main"), await page.content()
    for replica in (first, second):
        await eventually(lambda replica=replica: replica.tool_names(bob))
    assert [await first.tool_names(one) for one in (ann, bob)] == [["whoami", "leak"], ["whoami"]]

    model.says(calls("whoami"), "Please sign in.")
    await first.chat(ann)
    page = await signed_in(browser, re.search(r"http\S+", model.results[0])[0], "ann-at-the-wiki")
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/sign-in.png")
    code = await page.inner_text("#code")
    model.says(calls("whoami"), "You are Ann.")
    await second.chat(ann, messages=[user(), assistant("Please sign in."), user(code)])
    assert model.results[-1] == "ann-at-the-wiki" and code not in str(model.requests), model.messages
    answers = [await first.http("POST", "/v1/tools/whoami", {}, one) for one in (ann, bob)]
    assert [answer.status for answer in answers] == [200, 403]


async def main(folder):
    async with contextlib.AsyncExitStack() as stack:

        async def start(server):
            stack.push_async_callback((await server.start()).stop)
            return server

        issuer = (await start(Program("node", ROOT / "tests/node/provider.js", "{port}"))).url
        parts = redis(folder), Model(), TrustingWiki(issuer), Balancer()
        store, model, wiki, balancer = [await start(part) for part in parts]
        config = {
            "public_url": balancer.url,
            "secret_key": "a-secret-of-thirty-two-characters",
            "admin_key": "admin-secret",
            "store": f"redis://127.0.0.1:{store.port}",
            "upstreams": {"main": {"base_url": model.url + "/v1"}},
            "keys": [
                {
                    "name": "staff",
                    "jwt": {"jwks_url": issuer + "/jwks", "issuer": issuer, "audience": AUDIENCE},
                }
            ],
            "tool_servers": {"wiki": {"type": "mcp", "url": wiki.url + "/mcp", "oauth": {"as": "user"}}},
            "permissions": rules(rule("deny", "leak", "!('writers' in groups)")),
        }
        for name in ("first", "second"):
            (folder / name).mkdir()
            balancer.replicas.append(await start(GatewayProcess(folder / name, config)))
        chromium = (await stack.enter_async_context(async_playwright())).chromium
        browser = await chromium.launch(executable_path=installed("chromium"), args=QUIET_CHROMIUM)
        await converse(browser, issuer, model, *balancer.replicas)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
