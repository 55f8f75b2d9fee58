"""The SDK's `OAuthStore` over the gateway's encrypted values, and the accounts that tokens are kept in."""

from mcp.client.oauth import StoreKey

from gateway.core.journal.encryption import EncryptedValues
from gateway.core.jsontext import loads, to_text
from gateway.core.sign_in.links import LIFETIME, Person
from gateway.core.sign_in.sign_ins import UNCLAIMED

GATEWAY = "gateway"  # its own account
_USER = "user "  # begins the name of a user's account


def account_of(person: Person | None) -> str:
    return GATEWAY if person is None else _USER + to_text(person)


class Vault:
    def __init__(self, values: EncryptedValues) -> None:
        self._values = values

    async def get(self, key: StoreKey, /) -> str | None:
        value: str | None = await self._values.get(
            f"oauth {key}", is_for_good=key.kind == "tokens" and not _is_unclaimed(key)
        )
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        seconds = ttl or (2 * LIFETIME if _is_unclaimed(key) else None)
        account = key.context.user_id if key.context else ""
        if value is not None and key.kind == "tokens" and account.startswith(_USER):
            await self._values.list_under(f"oauth {key}", *loads(account.removeprefix(_USER)))
        found: str | None = await self._values.update(
            f"oauth {key}", lambda old: value if old == expected else old, seconds
        )
        return found == expected


def _is_unclaimed(key: StoreKey) -> bool:
    return key.context is not None and key.context.user_id.startswith(UNCLAIMED)
