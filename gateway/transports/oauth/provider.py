"""One server's sign-ins, as `core.sign_in` leads them, and whether an operator's is needed."""

import contextlib
import time
from collections.abc import Callable, Iterator

from mcp.client.oauth import (
    Challenge,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    issuer_hash,
)

from gateway.config.oauth import OAuth
from gateway.core.errors import GatewayError
from gateway.core.journal.encryption import EncryptedValues
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json, to_text
from gateway.core.sign_in.links import Invitation, Person
from gateway.transports.oauth.client import OAuthClient
from gateway.transports.oauth.vault import GATEWAY, account_of


class OAuthProvider:
    """The store holds, for every replica, when the gateway last signed in and any later refusal of a call."""

    def __init__(self, name: str, settings: OAuth, client: OAuthClient, values: EncryptedValues) -> None:
        self.is_for_users = settings.acts_as == "user"
        self.listing_refusal: Json | None = None  # the challenge, if this process was refused the list
        self.on_sign_in: Callable[[], None] = lambda: None
        self._name = name
        self._settings = settings
        self._client = client
        self._values = values
        self._standing = f"standing {to_text([name, client.url])}"

    async def needs_login(self) -> bool:
        with contextlib.suppress(StoreDown):
            return await self._challenge() is not None
        return self.listing_refusal is not None

    async def note_refused_call(self, challenge: Json, sent_at: float) -> None:
        def with_it(stored: Json | None) -> Json | None:
            standing = stored or {"signed_in": 0}
            if standing["signed_in"] > sent_at:
                return stored
            scopes = f"{standing.get('refusal', {}).get('scope', '')} {challenge.get('scope', '')}".split()
            return standing | {
                "refusal": challenge | ({"scope": " ".join(dict.fromkeys(scopes))} if scopes else {})
            }

        with contextlib.suppress(StoreDown):
            await self._values.update(self._standing, with_it, None)

    async def invitation(self) -> tuple[Invitation, Json]:
        if self._settings.grant == "client_credentials":
            raise GatewayError(
                400, f"`{self._name}` has `grant: client_credentials`, which needs no sign-in."
            )
        about = {}
        if self._settings.client_id:
            with _as_gateway_errors():
                client = (await self._client.auth(GATEWAY).get_settings()).client
            assert client is not None
            about["redirect_uri"] = self._client.redirect_uri.replace(
                "{issuer_hash}", issuer_hash(client.issuer)
            )
        return Invitation(self._name, None, await self._challenge()), about

    async def begin(self, invitation: Invitation, account: str | None, browser: str) -> tuple[str, str]:
        challenge = (
            Challenge(server_url=self._client.url, params=invitation.challenge)
            if invitation.challenge
            else None
        )
        with _as_gateway_errors():
            # A user's new tokens wait in an account of their own, which knows nothing of the scopes so far.
            earlier = await self._client.auth(account_of(invitation.person)).get_tokens() if account else None
            request = await self._client.auth(account or GATEWAY).start_authorization(
                challenge, session_id=browser, additional_scopes=earlier.requested_scopes if earlier else ()
            )
        return request.url, request.state

    async def finish(self, callback_url: str, account: str | None, browser: str) -> None:
        with _as_gateway_errors():
            await self._client.app.finish_authorization(
                callback_url, user_id=account or GATEWAY, session_id=browser
            )
        if account is None:
            await self._values.put(self._standing, {"signed_in": time.time()}, None)
            self.listing_refusal = None
            self.on_sign_in()

    async def hand_over(self, account: str, person: Person) -> None:
        with _as_gateway_errors():
            if (tokens := await self._client.auth(account).get_tokens()) is None:
                raise GatewayError(400, "That sign-in has lapsed. Ask for a new link.", code="invalid_code")
            await self._client.auth(account_of(person)).set_tokens(tokens)
            await self._client.auth(account).delete_tokens(revoke=False)

    async def forget(self, person: Person) -> None:
        with _as_gateway_errors():
            await self._client.auth(account_of(person)).delete_tokens()

    async def _challenge(self) -> Json | None:
        refusal: Json | None = (await self._values.get(self._standing, is_for_good=True) or {}).get("refusal")
        return self.listing_refusal if refusal is None else refusal


@contextlib.contextmanager
def _as_gateway_errors() -> Iterator[None]:
    try:
        yield
    except PreRegistrationRequiredError as error:
        remedy = f"Register the gateway at {error.issuer} with the redirect URI {error.redirect_uri}"
        raise GatewayError(
            400, f"The provider takes no new clients. {remedy}, and set `client_id`."
        ) from None
    except OAuthError as error:
        raise GatewayError(503 if isinstance(error, OAuthUnavailableError) else 400, f"{error}.") from None
