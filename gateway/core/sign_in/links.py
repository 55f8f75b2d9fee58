"""The link that begins a sign-in. It works once."""

import secrets
from typing import Any, NamedTuple

from gateway.core.journal.encryption import EncryptedValues
from gateway.core.jsontext import Json

LIFETIME = 600.0  # of a link, and of a code

Person = tuple[str, str]  # a key's id and a user


class Invitation(NamedTuple):
    """What a link stands for: who is to sign in, and to which tool server."""

    server: str
    person: Person | None  # None: for the gateway itself
    challenge: Json | None  # what the server said in refusing, such as the scopes that it wants


class Links:
    """Makes sign-in links, and keeps each one's invitation in the store until it is used or expires."""

    def __init__(self, values: EncryptedValues, public_url: str) -> None:
        self.values = values
        self.public_url = public_url

    async def make(self, invitation: Invitation) -> str:
        await self.values.put(f"link {(token := secrets.token_hex(20))}", list(invitation), LIFETIME)
        return f"{self.public_url}/sign-in/{token}"

    async def use(self, token: str) -> Invitation | None:
        """Use up a link and return its invitation, or None if the link is unknown, used or expired."""
        stored = await self.values.take(f"link {token}")
        return stored and invitation_of(stored)


def invitation_of(stored: list[Any]) -> Invitation:
    """Rebuilds an invitation from the JSON list as which it was stored."""
    server, person, challenge = stored
    return Invitation(server, person and tuple(person), challenge)
