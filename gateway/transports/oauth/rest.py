"""An `http` or `openapi` server whose calls each carry an OAuth token."""

from collections.abc import Callable

from mcp.client.oauth import AuthorizationRequiredError
from msgspec.structs import replace

from gateway.config.servers import RestServer
from gateway.core.tool_server import Invocation, Listing, Output, ToolServer
from gateway.transports.bearer import WithBearer
from gateway.transports.endpoint import Token, Unauthorized
from gateway.transports.oauth.client import OAuthClient
from gateway.transports.oauth.vault import GATEWAY, account_of


class AuthorizedRest:
    def __init__(
        self, settings: RestServer, client: OAuthClient, make: Callable[[Token], ToolServer]
    ) -> None:
        """`make` is given the way to a token for listing, which only a server that is asked for its list
        needs."""
        self._client = client
        self._is_for_users = settings.is_per_user
        self._server = WithBearer(make(self._token_for_listing))

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        if not self._is_for_users:
            await self._token_for_listing()  # so that an operator learns of a sign-in before a call needs it
        try:
            return await self._server.list_tools(changed)
        except Unauthorized:
            auth = self._client.auth(GATEWAY)
            await auth.get_access_token(rejected_token=await auth.get_access_token())
            return await self._server.list_tools(changed)

    async def call(self, invocation: Invocation) -> Output:
        """A 401 says that the call did nothing, so it goes once more with a renewed token."""
        auth = self._client.auth(
            account_of((invocation.key_id, invocation.user) if self._is_for_users else None)
        )
        token = await auth.get_access_token()
        try:
            return await self._server.call(replace(invocation, bearer=token))
        except Unauthorized:
            token = await auth.get_access_token(rejected_token=token)
        return await self._server.call(replace(invocation, bearer=token))

    async def close(self) -> None:
        await self._server.close()

    async def _token_for_listing(self) -> str:
        try:
            return await self._client.auth(GATEWAY).get_access_token()
        except AuthorizationRequiredError:
            if self._is_for_users:  # its list may well be open to all
                return ""
            raise
