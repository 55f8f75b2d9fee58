"""How the gateway gets tokens for a tool server."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gateway.config.fields import Url, is_private
from gateway.core.policy.settings import Section, Text, mistake

_OURS_TO_SET = {
    "client_id",
    "redirect_uri",
    "response_type",
    "state",
    "code_challenge",
    "code_challenge_method",
}


def _words(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


Scopes = Annotated[tuple[Text, ...], BeforeValidator(_words, json_schema_input_type=str | list[str])]


class OAuth(Section):
    acts_as: Literal["gateway", "user"] = Field(default="gateway", alias="as")
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: Text | None = None
    client_secret: Text | None = None
    private_key: Text | None = None
    client_metadata_url: Url | None = None
    issuer: Url | None = None
    token_url: Url | None = None  # these two are for a provider that publishes no metadata
    authorization_url: Url | None = None
    scopes: Scopes | None = None
    authorization_params: dict[Text, str | None] = Field(default_factory=dict)  # None leaves one out
    assume_pkce_support: bool = False

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        if self.client_secret and (self.private_key or not self.client_id):
            raise mistake("client_secret", "needs `client_id`, and can't go with `private_key`")
        if self.private_key and not (self.client_id or self.client_metadata_url):
            raise mistake("private_key", "needs `client_id` or `client_metadata_url`")
        has_secret = self.client_id and (self.client_secret or self.private_key)
        if self.grant == "client_credentials" and (self.acts_as == "user" or not has_secret):
            raise mistake(
                "grant", "needs `client_id` with `client_secret` or `private_key`, and `as: gateway`"
            )
        return self

    @model_validator(mode="after")
    def _check_endpoints(self) -> Self:
        for name in ("token_url", "authorization_url"):
            if getattr(self, name) and not is_private(getattr(self, name)):
                raise mistake(name, "must be https, unless it is on loopback")
        if self.authorization_url and not self.token_url:
            raise mistake("authorization_url", "needs `token_url`")
        if self.token_url and not (
            self.client_id and (self.authorization_url or self.grant == "client_credentials")
        ):
            raise mistake("token_url", "needs `client_id` and, for a sign-in, `authorization_url`")
        for name in self.authorization_params.keys() & _OURS_TO_SET:
            raise mistake(("authorization_params", name), "is for the gateway to set")
        return self
