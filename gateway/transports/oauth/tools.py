"""A tool server behind OAuth. Where it refuses for want of a token, someone is asked to sign in."""

import time
from collections.abc import Callable

from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from gateway.config.servers import McpServer, RestServer
from gateway.core.errors import Outcome, SetupError, ToolFailure
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json
from gateway.core.sign_in.links import Invitation, Links, Person
from gateway.core.tool_server import Invocation, Listing, Output, ToolServer
from gateway.transports.oauth.client import OAuthClient
from gateway.transports.oauth.provider import OAuthProvider
from gateway.transports.oauth.vault import account_of


class OAuthTools:
    def __init__(
        self,
        name: str,
        settings: McpServer | RestServer,
        links: Links,
        make: Callable[[OAuthClient], ToolServer],
    ) -> None:
        """`make` gives the server, which gets its tokens from the client and lets the SDK's errors
        through."""
        assert settings.oauth is not None
        self._name = name
        self._links = links
        self._client = OAuthClient(name, settings, links)
        self.provider = OAuthProvider(name, settings.oauth, self._client, links.values)
        self._server = make(self._client)

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        self.provider.on_sign_in = changed
        try:
            listing = await self._server.list_tools(changed)
        except AuthorizationRequiredError as error:
            self.provider.listing_refusal = _challenge_in(error)
            raise SetupError(
                f"it needs a sign-in: POST /admin/servers/{self._name}/login gives the link"
            ) from None
        except OAuthError as error:
            raise SetupError(f"its OAuth failed: {error}") from None
        self.provider.listing_refusal = None
        return listing

    async def call(self, invocation: Invocation) -> Output:
        person, began = (
            (invocation.key_id, invocation.user) if self.provider.is_for_users else None,
            time.time(),
        )
        try:
            if person and (await self._client.auth(account_of(person)).status()).state != "authorized":
                raise AuthorizationRequiredError
            return await self._server.call(invocation)
        except AuthorizationRequiredError as error:
            if person:
                raise await self._asking_to_sign_in(person, error) from None
            await self.provider.note_refused_call(_challenge_in(error), began)
            cause = "an operator must sign in to it"
        except OAuthError as error:
            cause = f"its OAuth failed: {error}"
        raise ToolFailure(
            Outcome.UNAVAILABLE, f"The tool server `{self._name}` can't be used, since {cause}."
        )

    async def close(self) -> None:
        await self._server.close()

    async def _asking_to_sign_in(self, person: Person, error: AuthorizationRequiredError) -> ToolFailure:
        try:
            link = await self._links.make(Invitation(self._name, person, _challenge_in(error)))
        except StoreDown as down:
            return ToolFailure(Outcome.UNAVAILABLE, down.message)
        message = (
            f"The user must sign in to `{self._name}` first. Show them this link, exactly as it is: {link} "
            "It works once, for 10 minutes. They will get a code to send as their next message. "
            "Then call again."
        )
        return ToolFailure(Outcome.SIGN_IN_REQUIRED, message)


def _challenge_in(error: AuthorizationRequiredError) -> Json:
    """Without the server's own words, which may quote the token."""
    params = error.challenge.params if error.challenge else {}
    return {name: params[name] for name in ("error", "scope", "resource_metadata") if name in params}
