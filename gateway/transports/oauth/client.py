"""The gateway as an OAuth client of one tool server."""

import dataclasses
import functools
import secrets
import time
from typing import Any

import httpx2
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mcp.client.oauth import (
    AssertionProvider,
    AuthContext,
    AuthorizationServerMetadata,
    Challenge,
    Discovery,
    OAuthApp,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    client_credentials,
)
from yarl import URL

from gateway.config.oauth import OAuth
from gateway.config.servers import McpServer, RestServer
from gateway.core.errors import SetupError
from gateway.core.jsontext import to_text
from gateway.core.sign_in.links import Links
from gateway.http_client.client import trust
from gateway.transports.oauth.vault import Vault

_CURVES = {256: "ES256", 384: "ES384", 521: "ES512"}


class OAuthClient:
    def __init__(self, name: str, settings: McpServer | RestServer, links: Links) -> None:
        assert settings.url is not None and settings.oauth is not None
        self.url = settings.url
        self.redirect_uri = links.public_url + "/oauth/{issuer_hash}/callback"
        self._name = name
        self._oauth = oauth = settings.oauth
        self._values = links.values
        self._issuer = oauth.issuer or _origin_of(oauth.authorization_url or oauth.token_url)
        self._speaks_mcp = isinstance(settings, McpServer)
        self._sign = _assertions(name, oauth.private_key, oauth.client_id or oauth.client_metadata_url)
        make_http = functools.partial(httpx2.AsyncClient, verify=trust(settings.ca_file))
        common: dict[str, Any] = {"store": Vault(links.values), "http_client_factory": make_http}
        self._finder = OAuthApp("Tool Gateway", **common)  # it has no secret to lose
        try:
            self._settings_with(self._issuer or "https://unknown")
            self.app = OAuthApp(
                "Tool Gateway",
                redirect_uri=self.redirect_uri,
                client_metadata_url=oauth.client_metadata_url,
                assertion_provider=self._sign if oauth.client_metadata_url else None,
                server_settings=self._settings,
                steps=None
                if self._speaks_mcp and not oauth.token_url
                else _KnownProvider(oauth, self._issuer or ""),
                **common,
            )
        except ValueError as error:
            raise SetupError(f"The `oauth` of the tool server `{name}` can't be used: {error}") from None

    def auth(self, account: str) -> UserAuth:
        """Two servers at one URL keep their sign-ins apart."""
        return self.app.auth(self.url, user_id=account, account=self._name)

    async def _settings(self, _: AuthContext) -> ServerSettings:
        if self._oauth.client_id and self._issuer is None:
            self._issuer = await self._first_issuer()
        return self._settings_with(self._issuer)

    def _settings_with(self, issuer: str | None) -> ServerSettings:
        oauth, client = self._oauth, None
        if oauth.client_id and issuer:
            client = RegisteredClient(
                issuer=issuer,
                client_id=oauth.client_id,
                client_secret=oauth.client_secret,
                assertion_provider=self._sign,
            )
        # MCP requires the parameter `resource`. Many providers refuse it, so any other server goes without.
        params = ({} if self._speaks_mcp else {"resource": None}) | oauth.authorization_params
        resource = params.pop("resource") if params.get("resource") else None
        needs_no_sign_in = oauth.grant == "client_credentials"
        return ServerSettings(
            client=client,
            issuer=oauth.issuer,
            resource=resource,
            grant=client_credentials if needs_no_sign_in else None,
            scopes=(oauth.scopes or ()) if needs_no_sign_in else oauth.scopes,
            authorization_params=params,
            token_params={name: None for name, value in params.items() if value is None},
            assume_pkce_support=oauth.assume_pkce_support or bool(oauth.token_url),
        )

    async def _first_issuer(self) -> str:
        """A server that could name another issuer later could have the client's secret sent anywhere."""
        name = f"issuer {to_text([self.url, self._oauth.client_id])}"
        if (first := await self._values.get(name, is_for_good=True)) is None:
            seen = (
                await self._finder.auth(self.url, user_id="nobody").discover()
            ).authorization_server.issuer
            first = await self._values.update(name, lambda stored: stored or seen, None) or seen
        return str(first)


class _KnownProvider(OAuthSteps):
    """The settings name the provider, so the tool server is not asked for it as an MCP server would be."""

    def __init__(self, oauth: OAuth, issuer: str) -> None:
        self._oauth = oauth
        self._issuer = issuer

    async def discover(self, context: StepContext, /) -> Discovery:
        if self._oauth.token_url:
            provider = AuthorizationServerMetadata(
                issuer=self._issuer,
                token_endpoint=self._oauth.token_url,
                authorization_endpoint=self._oauth.authorization_url,
            )
        else:
            # Given a challenge that names its metadata, the SDK only reads well-known documents.
            metadata_url = f"{_origin_of(self._issuer)}/.well-known/oauth-protected-resource"
            challenge = Challenge(server_url=self._issuer, params={"resource_metadata": metadata_url})
            at_the_issuer = dataclasses.replace(context, server_url=self._issuer, challenge=challenge)
            provider = (await super().discover(at_the_issuer)).authorization_server
        return Discovery(
            authorization_server=provider, resource=context.settings.resource or context.server_url
        )


def _origin_of(url: str | None) -> str | None:
    return url and str(URL(url).origin())


def _assertions(server: str, pem: str | None, client_id: str | None) -> AssertionProvider | None:
    """Signs the claims of RFC 7523, for `private_key_jwt`."""
    if pem is None:
        return None
    try:
        key: Any = load_pem_private_key(pem.replace("\\n", "\n").encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SetupError(
            f"The `private_key` of the tool server `{server}` is not unencrypted PEM text."
        ) from None
    algorithm = "RS256" if isinstance(key, rsa.RSAPrivateKey) else "EdDSA"
    if isinstance(key, ec.EllipticCurvePrivateKey):
        algorithm = _CURVES.get(key.key_size, "ES256")

    async def sign(audience: str) -> str:
        now = int(time.time())
        claims = {"iss": client_id, "sub": client_id, "aud": audience, "iat": now, "exp": now + 300}
        return jwt.encode(claims | {"jti": secrets.token_hex(16)}, key, algorithm)

    return sign
