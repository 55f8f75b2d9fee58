"""OAuth to an MCP server, for the gateway and for each user."""

import asyncio
import json
import re

import aiohttp
import pytest

from gateway.core.journal import marks
from tests.support.gateways import assistant, user
from tests.support.people import as_user, key
from tests.support.processes import confined, installed
from tests.support.servers import calls, eventually
from tests.support.wiki import Wiki

SECRET_KEY = "a-secret-of-thirty-two-characters"


@pytest.fixture
async def wiki(started):
    return await started(Wiki())


@pytest.fixture
def behind(serve, wiki, tmp_path):
    def start(oauth, store=str(tmp_path / "state.db"), secret_key=SECRET_KEY):
        server = {"type": "mcp", "url": wiki.url + "/mcp", "oauth": oauth}
        return serve(keys=[key()], tool_servers={"wiki": server}, secret_key=secret_key, store=store)

    return start


@pytest.fixture
async def for_users(behind):
    await log_in(gateway := await behind({"as": "user"}))
    return gateway


async def visit(link, keeps_cookies=True):
    jar = aiohttp.CookieJar(unsafe=True) if keeps_cookies else aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(cookie_jar=jar) as browser, browser.get(link) as page:
        return page.status, await page.text()


async def needs_login(gateway):
    return (await gateway.admin("GET", "/admin/servers")).json["data"][0]["needs_login"]


async def log_in(gateway):
    assert (await visit((await gateway.admin("POST", "/admin/servers/wiki/login")).json["url"]))[0] == 200
    await eventually(lambda: gateway.tool_names(as_user()))


def whoami(gateway, name="ann"):
    return gateway.http("POST", "/v1/tools/whoami", {}, as_user(name))


async def link_for(gateway, name="ann"):
    refusal = await whoami(gateway, name)
    assert (refusal.status, refusal.json["error"]["type"]) == (403, "sign_in_required")
    return re.search(r"http\S+", refusal.json["error"]["message"])[0]


async def code_for(gateway, wiki, name="ann"):
    wiki.signing_in = name
    return re.search('<code id="code">(.+?)<', (await visit(await link_for(gateway, name)))[1])[1]


async def claim(gateway, code, name="ann"):
    return (await gateway.http("POST", "/v1/sign-in", {"code": code}, as_user(name))).status


async def test_the_gateway_starts_and_an_operator_signs_it_in(behind, wiki, tmp_path):
    gateway = await behind({})
    assert await needs_login(gateway) and await gateway.metric("gateway_tool_server_needs_login") == 1
    await log_in(gateway)
    assert (await whoami(gateway)).text == "operator" and not await needs_login(gateway)
    leaked = (await gateway.http("POST", "/v1/tools/leak", {}, as_user())).text
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*")).decode(errors="replace")
    assert not any(secret in leaked + stored + gateway.log for secret in (*wiki.tokens, *wiki.grants))


async def test_replicas_renew_a_token_once(behind, wiki, store):
    await log_in(first := await behind({}, store))
    second = await behind({}, store)
    wiki.tokens.clear()
    answers = await asyncio.gather(*(whoami(gateway) for gateway in [first, second] * 4))
    assert ({answer.text for answer in answers}, wiki.renewals, len(wiki.callers)) == ({"operator"}, 1, 8)


async def test_scopes_add_up(behind, wiki):
    await log_in(gateway := await behind({}))
    wiki.needed_scope = "write"
    assert (await whoami(gateway)).json["error"]["type"] == "unavailable" and await needs_login(gateway)
    await log_in(gateway)
    assert (await whoami(gateway)).status == 200 and not await needs_login(gateway)
    assert sorted([*wiki.tokens.values()][-1][1].split()) == ["read", "write"]


async def test_the_secret_key_can_be_rotated(behind):
    await log_in(await behind({}))
    for secret_key in ([SECRET_KEY.upper(), SECRET_KEY], SECRET_KEY.upper()):
        assert (await whoami(await behind({}, secret_key=secret_key))).text == "operator"
    assert await needs_login(await behind({}, secret_key=SECRET_KEY.title()))


async def test_a_clients_secret_goes_to_no_later_issuer(behind, wiki, started):
    oauth = {"grant": "client_credentials", "client_id": "us", "client_secret": "the-clients-secret"}
    assert (await whoami(await behind(oauth))).text == "machine"
    wiki.issuer = (other := await started(Wiki())).url
    wiki.tokens.clear()
    wiki.grants.clear()
    assert (await whoami(await behind(oauth))).status != 200 and not other.tokens


async def test_a_user_signs_in_from_a_chat_and_the_model_never_sees_the_code(for_users, wiki, model):
    code = await code_for(for_users, wiki)
    assert wiki.callers == [] and await link_for(for_users)
    model.says(calls("whoami"), "You are Ann.", "Welcome.")
    await for_users.chat(as_user(), messages=(history := [user(f"Here: {code.lower()}")]))
    await for_users.chat(as_user(), messages=[*history, assistant("You are Ann."), user("Thanks")])
    assert model.results == ["ann"] and code not in json.dumps(model.requests).upper()
    assert await link_for(for_users, "bob") and wiki.callers == ["ann"]


async def test_a_code_is_heard_among_a_clients_additions_and_again_in_a_retry(for_users, wiki, model):
    messages = [user(await code_for(for_users, wiki) + "\nDetails." * 50), user("Is api-gw-main-west up?")]
    for _ in range(2):
        model.says("Yes.")
        await for_users.chat(as_user(), messages=messages)
        assert "which worked" in model.messages[0]["content"] and model.messages[1] == messages[1]
    assert (await whoami(for_users)).text == "ann"


async def test_a_code_works_once_and_only_for_the_links_user(for_users, wiki):
    code = await code_for(for_users, wiki)
    assert [await claim(for_users, code, name) for name in ("bob", "ann", "ann")] == [400, 200, 400]


async def test_five_wrong_codes_void_the_right_one(for_users, wiki):
    code = await code_for(for_users, wiki)
    assert {await claim(for_users, one) for one in [*["GW-2222-2222"] * 5, code]} == {400}


async def test_a_link_works_once_in_a_browser_with_cookies(for_users):
    link = await link_for(for_users, "<b>")
    async with aiohttp.request("HEAD", link):  # as a chat's preview does
        (status, page), (again, _) = await visit(link), await visit(link)
    assert (status, again) == (200, 410) and "&lt;b&gt;" in page
    assert (await visit(await link_for(for_users), keeps_cookies=False))[0] == 400


async def test_a_revoked_user_is_asked_again_and_no_operator_is(for_users, wiki):
    await claim(for_users, await code_for(for_users, wiki))
    for issued in (wiki.tokens, wiki.grants):
        for token in [token for token, holder in issued.items() if holder[0] == "ann"]:
            del issued[token]
    assert await link_for(for_users) and not await needs_login(for_users)


async def test_chromium_signs_in_at_a_real_provider_through_two_replicas(tmp_path):
    for program in ("node", "redis-server", "chromium"):
        installed(program)
    await confined("tests.people.real_provider", str(tmp_path))


async def test_an_erased_user_is_signed_out(for_users, wiki):
    assert await claim(for_users, await code_for(for_users, wiki)) == 200
    assert (await whoami(for_users)).status == 200
    await for_users.admin("DELETE", "/admin/users/ann")
    assert await link_for(for_users)


async def test_erasure_finds_tokens_whose_key_server_and_runs_are_gone(for_users, wiki):
    await claim(for_users, await code_for(for_users, wiki))
    store = for_users.service.journals.store
    (listed,) = (await store.lookup([marks.sign_ins_key("ann")])).values()
    await for_users.reload(keys=[key(name="other")], tool_servers={})
    await store.prune("~")
    assert await store.lookup(list(listed))
    await for_users.admin("DELETE", "/admin/users/ann")
    assert await store.lookup([*listed, marks.sign_ins_key("ann")]) == {}


async def test_the_official_mcp_client_signs_its_user_in_from_nothing_but_the_url(tmp_path):
    for program in ("node", "chromium"):
        installed(program)
    await confined("tests.people.editor_sign_in", str(tmp_path))
