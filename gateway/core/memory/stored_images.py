"""The images of gateway tools that a run's prompts hold."""

import contextlib
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from gateway.core.journal.journals import Journals
from gateway.core.journal.store import StoreDown
from gateway.core.messages.message import TOOL, Image, Message


class StoredImages:
    """Each is read once a run. One that has expired, or can't be read, is described to the model instead."""

    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._data_urls: dict[str, str] = {}

    async def loaded_into(self, messages: list[Message]) -> list[Message]:
        """The messages, with each stored image's data in its place."""
        wanted = {at: names for at, message in enumerate(messages) if (names := _images_in(message))}
        urls = await self._named(name for names in wanted.values() for name in names)
        return [_with_urls(message, urls) if at in wanted else message for at, message in enumerate(messages)]

    async def _named(self, names: Iterable[str]) -> Mapping[str, str]:
        """The data URLs of these images, and of those that were read before."""
        with contextlib.suppress(StoreDown):
            for name in set(names) - self._data_urls.keys():
                self._data_urls[name] = await self._journals.kept.image(name) or ""
        return self._data_urls


def _images_in(message: Message) -> list[str]:
    parts = message.result and message.result.parts
    return [part.stored_as for part in parts or () if isinstance(part, Image) and part.stored_as]


def _with_urls(message: Message, urls: Mapping[str, str]) -> Message:
    assert message.result is not None
    parts = [
        replace(part, url=urls.get(part.stored_as, ""))
        if isinstance(part, Image) and part.stored_as
        else part
        for part in message.result.parts or ()
    ]
    return Message(TOOL, [replace(message.result, parts=parts)])
