"""An MCP server behind OAuth, as a tool server."""

import time
from collections import deque
from collections.abc import Callable

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from msgspec.structs import replace

from gateway.config.servers import McpServer
from gateway.core.errors import Outcome, SetupError, ToolFailure
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json
from gateway.core.redaction import Credential, Redactor
from gateway.core.sign_in.links import Invitation, Links, Person
from gateway.core.tool_server import Data, Invocation, Listing, Output, Part, ToolServer
from gateway.transports.mcp.oauth.client import OAuthClient, account_of
from gateway.transports.mcp.oauth.provider import OAuthProvider
from gateway.transports.mcp.opening import Authorization
from gateway.transports.mcp.sessions import UserSessions
from gateway.transports.mcp.tools import McpTools


class OAuthTools:
    def __init__(self, name: str, settings: McpServer, links: Links) -> None:
        assert settings.oauth is not None
        self._name = name
        self._settings = settings
        self._links = links
        self._client = OAuthClient(name, settings, links)
        self.provider = OAuthProvider(name, settings.oauth, self._client, links.values)
        self._server: ToolServer = (
            self._session_of(None)
            if settings.session == "shared"
            else UserSessions(name, settings, self._session_of)
        )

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
        person, began = (invocation.key, invocation.user) if self.provider.is_for_users else None, time.time()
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

    def _session_of(self, person: Person | None) -> ToolServer:
        auth = self._client.auth(account_of(person if self.provider.is_for_users else None))
        return _WithoutTokens(self._name, self._settings, auth)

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


class _WithoutTokens:
    """One account's session. A server may quote the token that it was sent, so the last few are blanked."""

    def __init__(self, name: str, settings: McpServer, auth: httpx2.Auth) -> None:
        self._server = McpTools(name, settings, Authorization(auth, self._note_token, OAuthError))
        self._tokens: deque[str] = deque(maxlen=3)
        self._redactor = Redactor()

    async def list_tools(self, changed: Callable[[], None]) -> Listing:
        try:
            return await self._server.list_tools(changed)
        except SetupError as error:
            raise SetupError(self._redactor.error(str(error))) from None

    async def call(self, invocation: Invocation) -> Output:
        def report(progress: Json) -> None:
            invocation.progress(self._redactor.result_value(progress))

        try:
            output = await self._server.call(replace(invocation, progress=report))
        except ToolFailure as failure:
            failure.message = self._redactor.error(failure.message)
            raise
        return replace(
            output,
            parts=list(map(self._blanked, output.parts)),
            structured=self._redactor.result_value(output.structured),
            notes=list(map(self._redactor.result, output.notes)),
        )

    async def close(self) -> None:
        await self._server.close()

    def _blanked(self, part: Part) -> Part:
        if isinstance(part, Data):
            return Data(self._redactor.result_value(part.value))
        return self._redactor.result(part) if isinstance(part, str) else part

    async def _note_token(self, request: httpx2.Request) -> None:
        token = request.headers.get("Authorization", "").partition(" ")[2]
        if token and token not in self._tokens:
            self._tokens.append(token)
            self._redactor = Redactor(map(Credential, self._tokens))


def _challenge_in(error: AuthorizationRequiredError) -> Json:
    """Without the server's own words, which may quote the token."""
    params = error.challenge.params if error.challenge else {}
    return {name: params[name] for name in ("error", "scope", "resource_metadata") if name in params}
