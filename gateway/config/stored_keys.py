"""Client keys that are made through the admin API. The store has only the hashes of their secrets."""

import functools
import math
import re
import time
from secrets import token_hex, token_urlsafe
from typing import Annotated, Self

from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field, InstanceOf, model_validator

from gateway.config.access import ClientKey, KeySettings, hash_of, proof_of
from gateway.core.jsontext import Json
from gateway.core.policy.settings import mistake

PREFIX = "tgk_"  # of each secret, so that a scanner can tell one


class KeyChoices(KeySettings):
    """What an operator says of a stored key."""

    expires: Annotated[float, Field(gt=0, lt=1e11)] | None = None  # in Unix seconds

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if not re.fullmatch(r"\w[\w.@ -]{0,63}(?<! )", self.name):
            raise mistake(
                "name", "must be up to 64 letters, digits, spaces or `_.@-`, and begin with a letter or digit"
            )
        return self


class Secret(Struct, frozen=True):
    hash: str
    ends: float | None = None  # once it has been rotated


class StoredKey(Struct, frozen=True):
    """As the store has it."""

    choices: Json
    serial: str
    created: float
    secrets: list[Secret] = []  # the newest first

    @classmethod
    def new(cls, choices: Json) -> "StoredKey":
        """It has no secret until it is first rotated."""
        return cls(choices, token_hex(8), time.time())

    def rotated(self, secret: str, grace: float) -> "StoredKey":
        """With a new secret. The others last for `grace` seconds at most."""
        now = time.time()
        older = (Secret(old.hash, min(old.ends or math.inf, now + grace)) for old in self.secrets)
        return replace(
            self, secrets=[Secret(hash_of(secret)), *(old for old in older if (old.ends or 0) > now)]
        )


class StoredClientKey(ClientKey):
    """A stored key as the routes use it."""

    stored: InstanceOf[StoredKey]

    @classmethod
    def of(cls, stored: StoredKey) -> Self:
        """Raises a ValidationError if a newer release has stored a setting that this one doesn't know."""
        settings = dict(KeyChoices.model_validate(stored.choices))
        del settings["expires"]
        return cls.model_construct(**settings, stored=stored)

    @property
    def serial(self) -> str:
        return self.stored.serial

    @functools.cached_property
    def proofs(self) -> dict[str, str]:
        """By each secret's hash."""
        return {secret.hash: proof_of(self.name, secret.hash) for secret in self.stored.secrets}

    @property
    def ends(self) -> dict[str, float]:
        """When each secret stops working, by its proof."""
        expires = self.stored.choices.get("expires") or math.inf
        return {
            self.proofs[secret.hash]: min(secret.ends or math.inf, expires) for secret in self.stored.secrets
        }


def new_secret() -> str:
    return PREFIX + token_urlsafe(32)
