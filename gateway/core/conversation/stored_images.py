"""The images of gateway tools that a run's prompts hold."""

from collections.abc import Iterable, Mapping

from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.jsontext import Json
from gateway.core.native import STORED_IMAGE, native_of


class StoredImages:
    """Each is read once a run. One that has expired, or can't be read, is described to the model instead."""

    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._data_urls: dict[str, str] = {}

    async def of(self, messages: list[Json]) -> Mapping[str, str]:
        """The data URLs of the messages' images, by digest."""
        parts = (part for message in messages for part in native_of(message).get("content", ()))
        return await self.named(part["digest"] for part in parts if part["type"] == STORED_IMAGE)

    async def named(self, digests: Iterable[str]) -> Mapping[str, str]:
        """The data URLs of these images, and of those that were read before."""
        missing = set(digests) - self._data_urls.keys()
        if missing and (found := await self._journals.find(list(map(marks.image_key, missing)))):
            self._data_urls |= {
                image: found[key][""] for image in missing if (key := marks.image_key(image)) in found
            }
        return self._data_urls
