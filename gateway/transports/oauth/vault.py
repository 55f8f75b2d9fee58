"""The SDK's `OAuthStore`, over the gateway's sealed values."""

from mcp.client.oauth import StoreKey

from gateway.core.journal.encryption import EncryptedValues
from gateway.core.sign_in.links import LIFETIME
from gateway.core.sign_in.sign_ins import UNCLAIMED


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
        found: str | None = await self._values.update(
            f"oauth {key}", lambda old: value if old == expected else old, seconds
        )
        return found == expected


def _is_unclaimed(key: StoreKey) -> bool:
    return key.context is not None and key.context.user_id.startswith(UNCLAIMED)
