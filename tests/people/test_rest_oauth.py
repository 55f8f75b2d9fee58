"""OAuth to `http` and `openapi` servers."""

import pytest
from aiohttp import web

from tests.people.test_sign_in import SECRET_KEY, claim, code_for, visit, whoami
from tests.support.people import key
from tests.support.servers import eventually, listed
from tests.support.wiki import Wiki


class Api(Wiki):
    """The same provider, before a REST API. It refuses the parameter `resource`, as Entra does."""

    def routes(self):
        self.asked = []
        ours = [web.get("/tools", self._list), web.post("/tools/whoami", self._whoami)]
        return [*super().routes(), *ours, web.get("/openapi.json", self._spec)]

    async def _authorize(self, request):
        self.asked.append(dict(request.query))
        return await super()._authorize(request)

    async def _token(self, request):
        if "resource" in await request.post():
            return web.json_response({"error": "invalid_target"}, status=400)
        return await super()._token(request)

    async def _spec(self, _):
        return web.json_response(
            {"openapi": "3.1.0", "paths": {"/tools/whoami": {"post": {"operationId": "whoami"}}}}
        )

    async def _list(self, request):
        self._holder_of(request)
        return web.json_response({"tools": [listed("whoami")]})

    async def _whoami(self, request):
        return web.Response(text=f"{self._holder_of(request)} {request.headers['Authorization']}")

    def _holder_of(self, request):
        if holder := self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return holder[0]
        raise web.HTTPUnauthorized


@pytest.fixture
async def api(started):
    return await started(Api())


@pytest.mark.parametrize("kind", ["http", "openapi"])
@pytest.mark.parametrize("setting", ["issuer", "token_url"])
async def test_client_credentials_give_a_token_that_is_blanked_and_renewed(serve, api, kind, setting):
    oauth = {"grant": "client_credentials", "client_id": "gateway", "client_secret": "the-clients-secret"}
    oauth[setting] = api.url + ("/token" if setting == "token_url" else "")
    server = {"type": kind, "url": api.url, "oauth": oauth} | (
        {"spec": api.url + "/openapi.json"} if kind == "openapi" else {}
    )
    gateway = await serve(secret_key=SECRET_KEY, tool_servers={"hr": server})
    for _ in range(2):
        assert (await gateway.tool("whoami")).text == "machine Bearer [redacted]"
        assert len(api.tokens) == 1
        api.tokens.clear()


@pytest.mark.parametrize("has_metadata", [True, False])
async def test_each_user_signs_in_for_themselves(serve, api, has_metadata):
    urls = {"authorization_url": api.url + "/authorize", "token_url": api.url + "/token"}
    oauth = {"as": "user", "client_id": "gateway", "authorization_params": {"access_type": "offline"}}
    oauth |= {"issuer": api.url} if has_metadata else urls
    server = {"type": "http", "url": api.url, "tools": [{"name": "whoami"}], "oauth": oauth}
    gateway = await serve(keys=[key()], secret_key=SECRET_KEY, tool_servers={"hr": server})
    assert await claim(gateway, await code_for(gateway, api)) == 200
    assert (await whoami(gateway)).text == "ann Bearer [redacted]"
    assert (await whoami(gateway, "bob")).json["error"]["type"] == "sign_in_required"
    assert (api.asked[0]["access_type"], "resource" in api.asked[0]) == ("offline", False)


async def test_an_operator_signs_the_gateway_in_so_that_it_can_list(serve, api):
    server = {"type": "http", "url": api.url, "oauth": {"issuer": api.url}}
    gateway = await serve(secret_key=SECRET_KEY, tool_servers={"hr": server})
    assert (await gateway.admin("GET", "/admin/servers")).json["data"][0]["needs_login"]
    await visit((await gateway.admin("POST", "/admin/servers/hr/login")).json["url"])
    await eventually(gateway.tool_names)
    assert (await gateway.tool("whoami")).text == "operator Bearer [redacted]"
