"""Values that lie encrypted in the store."""

import base64
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from gateway.core.journal import marks
from gateway.core.journal.store import Change, Conflict, Store
from gateway.core.jsontext import dumps, loads


class Cipher:
    """Fernet, under keys derived from secrets. The first secret encrypts, and any of them decrypts."""

    def __init__(self, secrets: Sequence[str]) -> None:
        from cryptography.fernet import Fernet
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        keys = (HKDF(SHA256(), 32, None, b"tool-gateway store").derive(secret.encode()) for secret in secrets)
        self._fernets = [Fernet(base64.urlsafe_b64encode(key)) for key in keys]

    def encrypt(self, name: str, value: Any) -> str:
        """The name is encrypted with the value, so that it can't be moved to another's place."""
        return self._fernets[0].encrypt(dumps([name, value])).decode()

    def decrypt(self, name: str, encrypted: str) -> tuple[Any, bool]:
        """The value, or None if it can't be read; and whether the first secret encrypted it."""
        from cryptography.fernet import InvalidToken

        for fernet in self._fernets:
            with contextlib.suppress(InvalidToken):
                sealed_name, value = loads(fernet.decrypt(encrypted))
                return value if sealed_name == name else None, fernet is self._fernets[0]
        return None, True


class EncryptedValues:
    """JSON values by name. None is no value, and `seconds` of None is for good. All may raise StoreDown."""

    def __init__(self, store: Store, secrets: Sequence[str]) -> None:
        self._store = store
        self._cipher = Cipher(secrets)

    async def get(self, name: str, *, is_for_good: bool = False) -> Any:
        """A value that is for good is encrypted anew if need be, so that an old secret can be retired."""
        encrypted, value, is_current = await self._read(name)
        if is_for_good and not is_current:
            await self._replace(name, encrypted, value, None)
        return value

    async def put(self, name: str, value: Any, seconds: float | None) -> None:
        await self._store.commit(
            Change(marks=[marks.encrypted(name, self._cipher.encrypt(name, value), seconds)])
        )

    async def update(self, name: str, change: Callable[[Any], Any], seconds: float | None) -> Any:
        """Replace the value by what `change` makes of it, as one step. Gives the value that it replaced."""
        while True:
            encrypted, old, _ = await self._read(name)
            if (new := change(old)) == old or await self._replace(name, encrypted, new, seconds):
                return old

    async def take(self, name: str) -> Any:
        """Remove the value. Of several who try, one gets it."""
        return await self.update(name, lambda _: None, None)

    async def list_under(self, name: str, key_id: str, user: str) -> None:
        """Record that a value is this user's, so that it is erased with them."""
        listing = marks.sign_in_of_person(user, marks.encrypted(name, None, None).key, key_id)
        await self._store.commit(Change(marks=[listing]))

    async def _read(self, name: str) -> tuple[str | None, Any, bool]:
        key = marks.encrypted(name, None, None).key
        encrypted = (await self._store.lookup([key])).get(key, {}).get("")
        return (
            (None, None, True) if encrypted is None else (encrypted, *self._cipher.decrypt(name, encrypted))
        )

    async def _replace(self, name: str, encrypted: str | None, value: Any, seconds: float | None) -> bool:
        mark = marks.encrypted(name, None if value is None else self._cipher.encrypt(name, value), seconds)
        try:
            await self._store.commit(Change(marks=[mark], expected=[replace(mark, value=encrypted)]))
        except Conflict:
            return False
        return True
