"""Bearer tokens, and whose they are."""

import hashlib
from collections.abc import Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

from aiohttp import web

from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json

T = TypeVar("T")


class Keyring(Generic[T]):
    """Tokens are compared as hashes, so the time that a comparison takes tells nothing of a key."""

    def __init__(self, holders: Mapping[str, T]) -> None:
        self._holders = {_hashed(key): holder for key, holder in holders.items()}

    def holder(self, token: str) -> T | None:
        return self._holders.get(_hashed(token)) if token else None


class BadToken(Exception):
    """Its message says why, and quotes nothing of the token."""


class Holder(NamedTuple):
    """Whom a JSON Web Token names."""

    user: str
    groups: tuple[str, ...] | None  # None: they did not fit in the token
    claims: Json


class Checker(Protocol):
    async def holder(self, token: str) -> Holder: ...


def bearer(request: web.BaseRequest, header: str = "Authorization") -> str:
    """In a header of its own, a token may come bare."""
    scheme, _, token = (given := request.headers.get(header, "")).partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return "" if header.lower() == "authorization" else given.strip()


def unauthorized(message: str) -> GatewayError:
    return GatewayError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
