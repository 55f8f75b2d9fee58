"""Who may call the gateway."""

import base64
import functools
import hashlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from gateway.config.fields import HeaderName, Key, Keys, LocalPath, Url, is_private
from gateway.core.digests import digest
from gateway.core.policy.callers import key_id
from gateway.core.policy.settings import KeyGrants, QuestionWording, Section, Text, mistake

_FOR_OPEN_WEBUI = {"user_header": "X-OpenWebUI-User-Id", "require_user": True, "usage": "last_round"}


class Jwt(Section):
    jwks_url: Url | None = None
    secret: Text | None = None  # for HS256
    issuer: Text | None = None
    audience: Text | None = None
    audience_claim: Text = "aud"
    header: HeaderName = "Authorization"
    user_claim: Text = "sub"
    groups_claim: Text = "groups"
    ca_file: LocalPath | None = None
    sign_in_scopes: tuple[Text, ...] = ()  # what an MCP client is told to ask the issuer for

    @model_validator(mode="after")
    def _check_signer(self) -> Self:
        if (self.jwks_url is None) == (self.secret is None):
            raise mistake((), "needs either `jwks_url` or `secret`, and not both")
        if self.jwks_url and not (self.issuer and self.audience):
            raise mistake(
                "jwks_url", "needs `issuer` and `audience`, or a token for any other service would do"
            )
        if self.jwks_url and not is_private(self.jwks_url):
            raise mistake("jwks_url", "must be https, unless it is on loopback")
        return self


class KeySettings(KeyGrants):
    """All about a client key but what proves it."""

    groups_header: HeaderName | None = None
    requests_per_minute: PositiveInt | None = None
    user_header: HeaderName | None = None
    usage: Literal["sum", "last_round"] | None = None  # None: whichever the client expects
    show_calls: bool = False
    client: Literal["open-webui"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_the_client(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("client") == "open-webui":
            return _FOR_OPEN_WEBUI | {name: value for name, value in data.items() if value is not None}
        return data


class ClientKey(KeySettings):
    key: Keys = ()
    jwt: Jwt | None = None

    @property
    def serial(self) -> str:
        """Only a stored key has one."""
        return ""

    @functools.cached_property
    def id(self) -> str:
        return key_id(self.name, self.serial)

    @model_validator(mode="after")
    def _check_proof(self) -> Self:
        if not (self.key or self.jwt):
            raise mistake((), "needs `key`, `jwt` or both")
        if self.key and self.jwt and self.jwt.header.lower() == "authorization":
            raise mistake(
                "jwt", "goes with a `key`, which takes the Authorization, so it needs another `header`"
            )
        return self

    @property
    def names_users(self) -> bool:
        return bool(self.user_header or self.jwt)

    @functools.cached_property
    def proofs(self) -> dict[str, str]:
        """By each secret, a digest that stands for it. With no `key`, one for whoever signs the tokens."""
        if self.jwt is None or self.key:
            return {secret: proof_of(self.name, secret) for secret in self.key}
        return {
            "": digest([self.name, self.jwt.jwks_url, self.jwt.secret, self.jwt.issuer, self.jwt.audience])
        }


def proof_of(key_name: str, secret: str) -> str:
    return digest(["proof", key_name, secret])


def hash_of(secret: str) -> str:
    """What is compared, and what is stored of a key that the gateway has made."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


class ApproverKey(Section):
    name: Text
    key: Key


def signing_key(secret: str) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and base64, whose padding some generators leave out."""
    if not secret.startswith("whsec_"):
        return secret.encode()
    written = secret.removeprefix("whsec_")
    return base64.b64decode(written + "=" * (-len(written) % 4), validate=True)


class Approvals(QuestionWording):
    webhook: Url | None = None
    secret: Key | None = None  # signs the webhook

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.webhook and not self.secret:
            raise mistake(
                "webhook", "needs a `secret` of its own to be signed with; `openssl rand -hex 32` makes one"
            )
        try:
            signing_key(self.secret or "")
        except ValueError:
            raise mistake("secret", "begins with `whsec_`, so the rest must be base64") from None
        return self


def _check_origin(value: str) -> str:
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", value := value.lower().rstrip("/")):
        raise ValueError("must be `*`, or an origin such as https://chat.example.com")
    return value


CorsOrigin = Annotated[str, AfterValidator(_check_origin)]
