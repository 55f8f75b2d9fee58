"""An MCP server behind OAuth. It is its own authorization server too, unless it is given an `issuer`."""

import base64
import secrets

from aiohttp import web
from yarl import URL

from tests.support.servers import Server

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "serverInfo": {"name": "wiki", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("whoami", "leak")]
    },
}


class Wiki(Server):
    """Whoever is `signing_in` agrees at once. A refresh token works once."""

    def __init__(self, issuer=None):
        self.issuer, self.signing_in, self.needed_scope = issuer, "operator", None
        self.tokens, self.grants, self.renewals, self.callers = {}, {}, 0, []

    def routes(self):
        return [
            web.get("/.well-known/oauth-protected-resource/mcp", self._resource),
            web.get("/.well-known/oauth-authorization-server", self._metadata),
            web.post("/register", self._register),
            web.get("/authorize", self._authorize),
            web.post("/token", self._token),
            web.post("/mcp", self._serve),
        ]

    async def holder(self, token):
        """Their name and scopes, or None."""
        return self.tokens.get(token)

    async def _resource(self, _):
        about = {"resource": self.url + "/mcp", "authorization_servers": [self.issuer or self.url]}
        return web.json_response(about | {"scopes_supported": ["read"]})

    async def _metadata(self, _):
        paths = {"authorization": "/authorize", "token": "/token", "registration": "/register"}
        about = {f"{name}_endpoint": self.url + path for name, path in paths.items()}
        about |= {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
        about["token_endpoint_auth_methods_supported"] = ["none", "client_secret_post"]
        about["grant_types_supported"] = ["authorization_code", "refresh_token", "client_credentials"]
        return web.json_response(about | {"issuer": self.url})

    async def _register(self, request):
        given = {"client_id": secrets.token_hex(), "token_endpoint_auth_method": "none"}
        return web.json_response(await request.json() | given, status=201)

    async def _authorize(self, request):
        self.grants[code := secrets.token_hex()] = self.signing_in, request.query.get("scope", "")
        raise web.HTTPFound(
            URL(request.query["redirect_uri"]).with_query(code=code, state=request.query["state"])
        )

    async def _token(self, request):
        form = await request.post()
        self.renewals += "refresh_token" in form
        holder = self.grants.pop(form.get("code") or form.get("refresh_token"), None)
        in_basic = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if form.get("client_secret") == "the-clients-secret" or in_basic.endswith(b":the-clients-secret"):
            holder = "machine", ""
        if holder is None:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.tokens[access := secrets.token_hex()] = self.grants[refresh := secrets.token_hex()] = holder
        return web.json_response({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})

    async def _serve(self, request):
        message, token = (
            await request.json(),
            request.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        if (holder := await self.holder(token)) is None:
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        result = RESULTS.get(message["method"], {})
        if message["method"] == "tools/call":
            if self.needed_scope and self.needed_scope not in holder[1]:
                challenge = f'Bearer error="insufficient_scope", scope="{self.needed_scope}"'
                return web.Response(status=403, headers={"WWW-Authenticate": challenge})
            self.callers.append(holder[0])
            text = token if message["params"]["name"] == "leak" else holder[0]
            result = {"content": [{"type": "text", "text": text}]}
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
