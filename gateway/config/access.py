"""Who may call the gateway."""

import base64
import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from gateway.config.fields import HeaderName, Key, Url
from gateway.core.policy.settings import KeyGrants, QuestionWording, Section, Text, mistake

_FOR_OPEN_WEBUI = {"user_header": "X-OpenWebUI-User-Id", "require_user": True, "usage": "last_round"}


class ClientKey(KeyGrants):
    key: Key
    requests_per_minute: PositiveInt | None = None
    user_header: HeaderName | None = None
    usage: Literal["sum", "last_round"] = "sum"
    show_calls: bool = False
    client: Literal["open-webui"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_the_client(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("client") == "open-webui":
            return _FOR_OPEN_WEBUI | {name: value for name, value in data.items() if value is not None}
        return data


class ApproverKey(Section):
    name: Text
    key: Key


class Approvals(QuestionWording):
    webhook: Url | None = None
    secret: Key | None = None  # signs the webhook; by default the admin key does

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        try:
            if self.secret and self.secret.startswith("whsec_"):
                base64.b64decode(self.secret.removeprefix("whsec_"), validate=True)
        except ValueError:
            raise mistake("secret", "begins with `whsec_`, so the rest must be base64") from None
        return self


def _check_origin(value: str) -> str:
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", value := value.lower().rstrip("/")):
        raise ValueError("must be `*`, or an origin such as https://chat.example.com")
    return value


CorsOrigin = Annotated[str, AfterValidator(_check_origin)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
