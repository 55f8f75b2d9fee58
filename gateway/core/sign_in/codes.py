"""The codes by which users claim their sign-ins.

A code works once. Five wrong codes from a user void all the codes that were waiting for that user.
"""

import re
import secrets
import time
from typing import NamedTuple

from gateway.core.journal.encryption import EncryptedValues
from gateway.core.jsontext import Json, to_text
from gateway.core.messages.message import Message
from gateway.core.sign_in.links import LIFETIME, Person

_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that looks like another
# Matches a code, unless it is part of a longer name such as a host's.
PATTERN = re.compile(
    rf"(?<![\w/.-])GW-[{_ALPHABET}]{{4}}-[{_ALPHABET}]{{4}}(?![\w/-])", re.IGNORECASE | re.ASCII
)
_MAX_WRONG = 5


class Unclaimed(NamedTuple):
    """A finished sign-in whose user has not sent its code yet."""

    server: str
    account: str  # where its tokens wait


class Codes:
    """Issues and redeems codes, which are kept encrypted in the store for each user."""

    def __init__(self, values: EncryptedValues) -> None:
        self._values = values

    async def issue(self, person: Person, unclaimed: Unclaimed) -> str:
        code = "GW-{}{}{}{}-{}{}{}{}".format(*(secrets.choice(_ALPHABET) for _ in range(8)))
        entry = {"ends": time.time() + LIFETIME, "wrong": 0, "unclaimed": list(unclaimed)}
        await self._values.update(_name(person), lambda codes: _live(codes) | {code: entry}, LIFETIME)
        return code

    async def redeem(self, person: Person, given: str) -> Unclaimed | None:
        """Use up a code and return its sign-in.

        A wrong code gives None, and counts as a wrong try against each of the user's waiting codes.
        """
        code = given.strip().upper()

        def after(stored: Json | None) -> Json | None:
            codes = _live(stored)
            if code in codes:
                return {other: entry for other, entry in codes.items() if other != code} or None
            return {other: entry | {"wrong": entry["wrong"] + 1} for other, entry in codes.items()} or None

        entry = _live(await self._values.update(_name(person), after, LIFETIME)).get(code)
        return Unclaimed(*entry["unclaimed"]) if entry else None

    async def void(self, person: Person) -> None:
        await self._values.take(_name(person))

    async def note_as_claimed(self, person: Person, code: str, server: str) -> None:
        """Remember which server a used code was for, so that a retried request gets the same answer."""
        await self._values.put(f"{_name(person)} {code.upper()}", server, LIFETIME)

    async def server_claimed_by(self, person: Person, code: str) -> str | None:
        server: str | None = await self._values.get(f"{_name(person)} {code.upper()}")
        return server


def replaced(message: Message, said: str) -> Message:
    """The message with each sign-in code replaced by the text `said`."""
    return message.rewritten(lambda text: said.join(PATTERN.split(text)))


def _name(person: Person) -> str:
    return f"codes {to_text(person)}"


def _live(codes: Json | None) -> Json:
    now = time.time()
    return {
        code: entry
        for code, entry in (codes or {}).items()
        if entry["ends"] > now and entry["wrong"] < _MAX_WRONG
    }
