"""The secret that a key began with. Its callers' fingerprints are keyed by that, so they outlast a rotation.

While a key lists two secrets, the store learns the first under the newer one, encrypted by it.
"""

from gateway.config.access import ClientKey
from gateway.core.journal import marks
from gateway.core.journal.encryption import Cipher
from gateway.core.journal.store import Change, Store, StoreDown


class Lineage:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.known: dict[str, str] = {}  # by the key's name

    async def first_secret(self, key: ClientKey) -> str:
        if key.serial:  # the store has only hashes of its secrets
            return f"stored key {key.serial}"
        if not key.key:  # its tokens change all the time
            return f"tokens of {key.jwt and key.jwt.issuer}"
        try:
            self.known[key.name] = await self._settle(key)
        except StoreDown:
            return key.key[-1]  # nothing is found or stored under it meanwhile
        return self.known[key.name]

    async def _settle(self, key: ClientKey) -> str:
        found = await self._store.lookup([marks.lineage_key(proof) for proof in key.proofs.values()])
        encrypted = {
            secret: found[at][""]
            for secret, proof in key.proofs.items()
            if (at := marks.lineage_key(proof)) in found
        }
        firsts = (
            Cipher([secret]).decrypt(key.name, value)[0] if value else secret
            for secret, value in encrypted.items()
        )
        first: str = next(filter(None, firsts), key.key[-1])
        new = [
            marks.lineage(proof, "" if secret == first else Cipher([secret]).encrypt(key.name, first))
            for secret, proof in key.proofs.items()
            if secret not in encrypted
        ]
        if new:
            await self._store.commit(Change(marks=new))
        return first
