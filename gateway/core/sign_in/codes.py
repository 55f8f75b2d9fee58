"""The codes by which users claim their sign-ins. One works once, and five wrong ones void all of a user's."""

import re
import secrets
import time
from typing import NamedTuple

from gateway.core.journal.sealed import SealedValues
from gateway.core.jsontext import Json, to_text
from gateway.core.sign_in.links import LIFETIME, Person

PATTERN = re.compile(r"(?:GW|gw|Gw)-[A-Za-z0-9]{4}-[A-Za-z0-9]{4}(?![A-Za-z0-9])")

_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that looks like another
_MAX_WRONG = 5


class Unclaimed(NamedTuple):
    server: str
    account: str  # where its tokens wait


class Codes:
    def __init__(self, values: SealedValues) -> None:
        self._values = values

    async def issue(self, person: Person, unclaimed: Unclaimed) -> str:
        code = "GW-{}{}{}{}-{}{}{}{}".format(*(secrets.choice(_ALPHABET) for _ in range(8)))
        entry = {"ends": time.time() + LIFETIME, "wrong": 0, "unclaimed": list(unclaimed)}
        await self._values.update(_name(person), lambda codes: _live(codes) | {code: entry}, LIFETIME)
        return code

    async def redeem(self, person: Person, given: str) -> Unclaimed | None:
        code = given.strip().upper()

        def after(stored: Json | None) -> Json | None:
            codes = _live(stored)
            if code in codes:
                return {other: entry for other, entry in codes.items() if other != code} or None
            return {other: entry | {"wrong": entry["wrong"] + 1} for other, entry in codes.items()} or None

        entry = _live(await self._values.update(_name(person), after, LIFETIME)).get(code)
        return Unclaimed(*entry["unclaimed"]) if entry else None


def _name(person: Person) -> str:
    return f"codes {to_text(person)}"


def _live(codes: Json | None) -> Json:
    now = time.time()
    return {
        code: entry
        for code, entry in (codes or {}).items()
        if entry["ends"] > now and entry["wrong"] < _MAX_WRONG
    }
