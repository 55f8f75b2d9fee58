"""Who a JSON Web Token names, if its key's settings let us believe it."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import aiohttp
import jwt

from gateway.config.access import Jwt
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, loads
from gateway.core.tasks import watched
from gateway.http_client.client import TooLarge, explain, open_session, read_body
from gateway.server.shared.credentials import BadToken, Holder

log = logging.getLogger(__name__)

READ_EVERY, LEAST_PAUSE = 600.0, 10.0  # for a key set
_TRUSTED_FOR = 3600.0  # while it can't be read again
_CLOCKS_DIFFER_BY = 30.0  # at most
_PATIENCE = 0.5  # for a reading, where the last one would do
_READ_TIMEOUT = aiohttp.ClientTimeout(total=5)
_MAX_KEY_SET_BYTES = 1024 * 1024
_RSA = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
_FLAWS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.InvalidAudienceError: "it is for another audience",
    jwt.InvalidIssuerError: "it is from another issuer",
    jwt.InvalidSignatureError: "its signature is wrong",
    jwt.InvalidAlgorithmError: "its signature is wrong",
}


class TokenChecker:
    def __init__(self, settings: Jwt) -> None:
        self._settings = settings
        self._key_set = KeySet(settings) if settings.jwks_url else None

    async def close(self) -> None:
        if self._key_set is not None:
            await self._key_set.close()

    async def holder(self, token: str, other_audiences: Sequence[str] = ()) -> Holder:
        """Raises BadToken, or a 503 if there is no telling."""
        try:
            claims = await self._claims(token)
            self._check_audience(claims, other_audiences)
        except jwt.MissingRequiredClaimError as error:
            raise BadToken(f"it has no `{error.claim}`") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise BadToken(_FLAWS.get(type(error), "it is not a valid JWT")) from None
        if (
            not isinstance(begins := claims.get("nbf", 0), int | float)
            or begins > time.time() + _CLOCKS_DIFFER_BY
        ):
            raise BadToken("it is not valid yet")
        user, groups = (
            _claim(claims, name) for name in (self._settings.user_claim, self._settings.groups_claim)
        )
        if type(user) not in (str, int) or user == "":
            raise BadToken(f"it names no user in `{self._settings.user_claim}`")
        if _has_overflowed(claims, self._settings.groups_claim):
            return Holder(str(user), None, claims, token)
        groups = [] if groups is None else [groups] if isinstance(groups, str) else groups
        if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
            raise BadToken(f"its `{self._settings.groups_claim}` is not a list of names")
        return Holder(str(user), tuple(sorted(groups)), claims, token)

    def _check_audience(self, claims: Json, others: Sequence[str]) -> None:
        if self._settings.audience is None:
            return
        if (named := _claim(claims, self._settings.audience_claim)) is None:
            raise jwt.MissingRequiredClaimError(self._settings.audience_claim)
        ours = (self._settings.audience, *others)
        if not any(audience in ours for audience in (named if isinstance(named, list) else [named])):
            raise jwt.InvalidAudienceError

    async def _claims(self, token: str) -> Json:
        if self._key_set is None:
            return self._decode(token, self._settings.secret, ["HS256"])
        unchecked = jwt.decode_complete(token, options={"verify_signature": False})
        if unchecked["payload"].get("iss") != self._settings.issuer:  # so that it costs our issuer nothing
            raise jwt.InvalidIssuerError
        for key, algorithms in await self._key_set.keys(unchecked["header"].get("kid")):
            with contextlib.suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                return self._decode(token, key, algorithms)
        raise jwt.InvalidSignatureError

    def _decode(self, token: str, key: Any, algorithms: list[str]) -> Json:
        settings = self._settings
        # `iat` and `nbf` go by the issuer's clock, which may be ahead of ours, and `sub` may be a number.
        options: Any = {
            "require": ["exp"],
            "verify_aud": False,  # it may be in another claim
            "verify_iat": False,
            "verify_nbf": False,
            "verify_sub": False,
        }
        return jwt.decode(token, key, algorithms, options, issuer=settings.issuer)


class KeySet:
    """An issuer's public keys."""

    def __init__(self, settings: Jwt) -> None:
        assert settings.jwks_url is not None
        self._url = settings.jwks_url
        self._session = open_session(self._url, ca_file=settings.ca_file)
        self._keys: list[tuple[str | None, Any, list[str]]] = []  # each one's id, the key, and its algorithms
        self._read_at = self._tried_at = -math.inf
        self._trouble = ""
        self._reading: asyncio.Task[None] | None = None

    async def close(self) -> None:
        await self._session.close()

    async def keys(self, key_id: str | None) -> list[tuple[Any, list[str]]]:
        """Those that may have signed a token with this `kid`."""
        is_known = any(key_id in (None, known) for known, _, _ in self._keys)
        if not is_known or time.monotonic() > self._read_at + READ_EVERY:
            if time.monotonic() > self._tried_at + LEAST_PAUSE:
                self._tried_at, self._reading = time.monotonic(), watched(self._read())
            is_trusted = is_known and time.monotonic() < self._read_at + _TRUSTED_FOR
            if self._reading is not None:  # which a client's hang-up doesn't cancel
                patience = max(self._tried_at + _PATIENCE - time.monotonic(), 0) if is_trusted else None
                await asyncio.wait([self._reading], timeout=patience)
        if time.monotonic() > self._read_at + _TRUSTED_FOR:
            message = f"Tokens can't be checked, since the issuer's keys can't be read: {self._trouble}."
            raise GatewayError(
                503, message, code="jwks_unavailable", headers={"Retry-After": f"{LEAST_PAUSE:g}"}
            )
        return [(key, algorithms) for known, key, algorithms in self._keys if key_id in (None, known)]

    async def _read(self) -> None:
        try:
            async with self._session.get(self._url, allow_redirects=False, timeout=_READ_TIMEOUT) as response:
                self._trouble = f"it answered {response.status} with no key set"
                listed = loads(await read_body(response.content, _MAX_KEY_SET_BYTES))["keys"]
            self._keys, self._read_at = [key for entry in listed for key in _usable(entry)], time.monotonic()
            return
        except (aiohttp.ClientError, TimeoutError, TooLarge) as error:
            self._trouble = explain(error)
        except (ValueError, LookupError, TypeError):
            pass
        log.warning("The keys at a `jwks_url` can't be read: %s", self._trouble)


def _usable(entry: Any) -> list[tuple[str | None, Any, list[str]]]:
    """Only a public key for signatures: with a published secret, anyone could sign."""
    try:
        key = jwt.PyJWK(entry)
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        return []
    if key.key_type == "oct" or key.public_key_use not in (None, "sig"):
        return []
    return [
        (key.key_id, key.key, _RSA if key.key_type == "RSA" and "alg" not in entry else [key.algorithm_name])
    ]


def _has_overflowed(claims: Json, name: str) -> bool:
    """Whether the token says that this claim was too long for it, as Entra's do for many groups."""
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, dict) and name in elsewhere:
        return True
    return name == "groups" and bool(claims.get("hasgroups"))


def _claim(claims: Json, name: str) -> Any:
    """A name with dots may lead into objects, as Keycloak's `realm_access.roles` does."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
