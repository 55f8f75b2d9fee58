"""An MCP session under one OAuth account."""

from collections import deque
from collections.abc import Callable

import httpx2
from mcp.client.oauth import OAuthError

from gateway.config.servers import McpServer
from gateway.core.errors import SetupError
from gateway.core.redaction import Credential, Redactor
from gateway.core.sign_in.links import Person
from gateway.core.tool_server import Invocation, Listing, Output
from gateway.transports.bearer import call_and_blank
from gateway.transports.mcp.opening import Authorization
from gateway.transports.mcp.tools import McpTools
from gateway.transports.oauth.client import OAuthClient
from gateway.transports.oauth.vault import account_of


class AuthorizedSession:
    """A server may quote the token that it was sent, so the last few are blanked."""

    def __init__(self, name: str, settings: McpServer, client: OAuthClient, person: Person | None) -> None:
        is_for_users = settings.oauth is not None and settings.oauth.acts_as == "user"
        auth = client.auth(account_of(person if is_for_users else None))
        self._server = McpTools(name, settings, Authorization(auth, self._note_token, OAuthError))
        self._tokens: deque[str] = deque(maxlen=3)
        self._redactor = Redactor()

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        try:
            return await self._server.list_tools(changed)
        except SetupError as error:
            raise SetupError(self._redactor.error(str(error))) from None

    async def call(self, invocation: Invocation) -> Output:
        return await call_and_blank(self._server, invocation, lambda: self._redactor)

    async def close(self) -> None:
        await self._server.close()

    async def _note_token(self, request: httpx2.Request) -> None:
        token = request.headers.get("Authorization", "").partition(" ")[2]
        if token and token not in self._tokens:
            self._tokens.append(token)
            self._redactor = Redactor(map(Credential, self._tokens))
