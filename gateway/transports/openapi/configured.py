"""What the operator has put into every request already. It is not asked of the model."""

import re

from yarl import URL

from gateway.config.servers import OpenApiServer
from gateway.core.jsontext import Json

_OWN_HEADERS = re.compile(
    r"accept|authorization|content-(type|length)|host|idempotency-key|x-gateway-.*", re.I
)


class Configured:
    """Knows which headers, query parameters and cookies a tool server's settings already supply."""

    def __init__(self, settings: OpenApiServer, base_url: str) -> None:
        url, headers = URL(base_url), {name.lower(): value for name, value in settings.headers.items()}
        self._names = {
            "header": {
                *headers,
                *(["authorization"] if url.user is not None or settings.sends_a_bearer else []),
            },
            "query": {*settings.query, *url.query},
            "cookie": {pair.partition("=")[0].strip() for pair in headers.get("cookie", "").split(";")},
        }

    def is_set(self, place: str, name: str) -> bool:
        return (name.lower() if place == "header" else name) in self._names.get(place, ())

    def is_ours_to_set(self, place: str, name: str) -> bool:
        """Whether a parameter is kept from the model, because the operator or the gateway sets it."""
        return self.is_set(place, name) or (place == "header" and bool(_OWN_HEADERS.fullmatch(name)))

    def missing_credentials(self, security: list[Json], schemes: Json) -> str | None:
        """Describes the credentials that an operation's `security` asks for and the settings lack.

        Returns None if it asks for nothing, or if one of its alternatives is fully configured.
        """
        alternatives = []
        for requirement in security:
            places = dict.fromkeys(_place_of(schemes.get(name) or {}) for name in requirement)
            missing = [
                f"the {place} parameter `{name}`" for place, name in places if not self.is_set(place, name)
            ]
            if not missing:
                return None
            alternatives.append(" and ".join(missing))
        return " or ".join(dict.fromkeys(alternatives)) or None


def _place_of(scheme: Json) -> tuple[str, str]:
    if scheme.get("type") == "apiKey":
        return str(scheme.get("in")), str(scheme.get("name"))
    return "header", "Authorization"
