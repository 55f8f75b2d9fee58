"""The settings that lie in the store and not in the file: the agents and keys made through the admin API."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from pydantic import ValidationError

from gateway.config.settings import Settings
from gateway.config.stored_keys import StoredClientKey, StoredKey
from gateway.core.errors import SetupError
from gateway.core.journal import marks
from gateway.core.journal.store import Mark, Store
from gateway.core.jsontext import object_in
from gateway.core.policy.settings import Agent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredSettings:
    """In place of an agent or a key that this release can't read, there is None."""

    version: str | None = None
    agents: Mapping[str, Agent | None] | None = None  # None: they are not known, since the store is down
    keys: Mapping[str, StoredClientKey | None] | None = None

    def keys_beside(self, settings: Settings) -> list[StoredClientKey]:
        """The keys that can be used. Replicas with different files may disagree on a name: the file's
        wins."""
        taken = {key.name for key in settings.keys}
        return [key for name, key in (self.keys or {}).items() if key and name not in taken]

    def check_against(self, settings: Settings) -> None:
        """Raises SetupError if the file takes a stored key's name."""
        for key in settings.keys:
            if key.name in (self.keys or ()):
                raise SetupError(
                    f"`keys` has `{key.name}`, which is a stored key's name. Rename it, or revoke that one."
                )

    async def refreshed(self, store: Store) -> "StoredSettings":
        """What the store has now, which is this very object if nothing has changed. Raises StoreDown."""
        version = (await store.lookup([marks.SETTINGS_VERSION])).get(marks.SETTINGS_VERSION, {}).get("")
        if version == self.version and self.keys is not None:
            return self
        agents, keys = dict[str, Agent | None](), dict[str, StoredClientKey | None]()
        async for page in store.scan(marks.AGENTS, exactly=True):
            agents |= {mark.field: _agent_in(mark) for mark in page}
        async for page in store.scan(marks.KEYS, exactly=True):
            keys |= {mark.field: self._key_in(mark) for mark in page}
        return StoredSettings(version, dict(sorted(agents.items())), dict(sorted(keys.items())))

    def _key_in(self, mark: Mark) -> StoredClientKey | None:
        try:
            stored = msgspec.convert(object_in(mark.value or ""), StoredKey)
            known = (self.keys or {}).get(mark.field)
            return known if known and known.stored == stored else StoredClientKey.of(stored)
        except ValueError:
            log.warning(
                "The stored key %s is not valid, and can't be used until it is made again", mark.field
            )
            return None


def _agent_in(mark: Mark) -> Agent | None:
    """A field that only a newer release knows is skipped.

    One that can't safely be skipped comes with a new format of the store, which this release would refuse.
    """
    known = {name: value for name, value in object_in(mark.value or "").items() if name in Agent.model_fields}
    try:
        return Agent.model_validate(known)
    except ValidationError:
        log.warning("The stored agent %s is not valid, and can't be used until it is saved again", mark.field)
        return None
