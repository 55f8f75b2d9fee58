"""Bearer tokens, and whose they are."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from aiohttp import web

from gateway.config.access import hash_of
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json

T = TypeVar("T")


class Keyring(Generic[T]):
    """Tokens are compared as hashes, so the time that a comparison takes tells nothing of a key."""

    def __init__(self, by_secret: Mapping[str, T], by_hash: Mapping[str, T] | None = None) -> None:
        self._holders = {**(by_hash or {}), **{hash_of(key): holder for key, holder in by_secret.items()}}

    def holder(self, token: str) -> T | None:
        return self._holders.get(hash_of(token)) if token else None


class BadToken(Exception):
    """Its message says why, and quotes nothing of the token."""


class Holder(NamedTuple):
    """Whom a JSON Web Token names."""

    user: str
    groups: tuple[str, ...] | None  # None: they did not fit in the token
    claims: Json
    token: str


class Checker(Protocol):
    async def holder(self, token: str, other_audiences: Sequence[str] = ()) -> Holder: ...


def bearer(request: web.BaseRequest, header: str = "Authorization") -> str:
    """In a header of its own, a token may come bare."""
    scheme, _, token = (given := request.headers.get(header, "")).partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return "" if header.lower() == "authorization" else given.strip()


def unauthorized(message: str) -> GatewayError:
    return GatewayError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
