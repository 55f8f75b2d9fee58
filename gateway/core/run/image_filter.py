"""Keeps one round's text from loading an image that nobody vouches for, streamed or not.

Text flows on until something comes that could open an image. From there the round is held back, since a
reference's URL may be defined at the very end. Nearly always nothing is wrong, and it goes on unchanged.
"""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway.core.calls.guarding import Watch
from gateway.core.messages.events import Delta, Event, Tell
from gateway.core.messages.message import Message
from gateway.core.tasks import off_the_loop

if TYPE_CHECKING:
    from gateway.core.guard.images import Edit

_COULD_OPEN = re.compile(r"!\[|<[A-Za-z][\w:-]*+[\s/]|<(?i:style)")
_COULD_DEFINE = re.compile(_COULD_OPEN.pattern + "|]:")  # an earlier round has left an image without its URL
_UNFINISHED = re.compile(r"(?:[!\]]|<(?:[A-Za-z][\w:-]*+)?)\Z")
_FENCE = re.compile("```|~~~")
_MOST_FENCES = 50  # each takes a parse of all the text so far


class ImageFilter:
    def __init__(self, watch: Callable[[], Watch], earlier_text: str, tell: Tell | None) -> None:
        """`earlier_text` is what the client has been shown of the run's earlier rounds."""
        self._make_watch = watch
        self._tell = tell
        self._prefix = earlier_text and earlier_text + "\n\n"
        self._could_open = _COULD_DEFINE if "![" in earlier_text else _COULD_OPEN
        self._sent: list[str] = []
        self._held: list[Delta] = []
        self._held_text = ""  # until `_holds_all`
        self._holds_all = False
        self._fence_tail: str | None = None  # within a code block: its last characters so far
        self._fences = 0
        self._doubts: bool | None = None

    @functools.cached_property
    def _watch(self) -> Watch:
        """Few answers need it."""
        return self._make_watch()

    async def tell(self, event: Event) -> None:
        assert self._tell is not None and isinstance(event, Delta)
        self._held.append(event)
        if self._holds_all:
            return
        text = self._held_text = self._held_text + event.text
        if self._fence_tail is not None and _FENCE.search(self._fence_tail + text):
            self._fence_tail = None
        if self._fence_tail is None:
            if self._could_open.search(text) and await self._is_needed():
                self._holds_all = not await self._is_code(text)
            if self._holds_all or (self._fence_tail is None and _UNFINISHED.search(text)):
                return
        if self._fence_tail is not None:
            self._fence_tail = (self._fence_tail + text)[-2:]
        held, self._held, self._held_text = self._held, [], ""
        self._sent.append(text)
        for delta in held:
            await self._tell(delta)

    async def finish(self, reply: Message) -> Message:
        """Send what was held back, and give the reply as the client now has it."""
        before = self._prefix + "".join(self._sent)
        text = before + ("".join(delta.text for delta in self._held) if self._tell else reply.text)
        if self._could_open.search(text, len(before)) and (edits := await self._edits(text, len(before))):
            reply = self._correct(reply, text, len(before), edits)
        for delta in self._held:
            assert self._tell is not None
            await self._tell(delta)
        return reply

    async def _is_needed(self) -> bool:
        if self._doubts is None:
            self._doubts = await self._watch.doubts_answers()
        return self._doubts

    async def _is_code(self, held_text: str) -> bool:
        from gateway.core.guard import images

        self._fences += 1
        before = self._prefix + "".join(self._sent)
        if self._fences > _MOST_FENCES or _FENCE.search(before[-2:] + held_text) or not _FENCE.search(before):
            return False
        if not await off_the_loop(lambda: images.is_within_a_fence(before + held_text), size=len(before)):
            return False
        self._fence_tail = ""
        return True

    async def _edits(self, text: str, begin: int) -> "list[Edit]":
        if not await self._is_needed():
            return []
        from gateway.core.guard import images

        refused = None
        if not images.is_too_much_to_parse(text):
            loaded = await off_the_loop(
                lambda: images.loaded_by(text) - images.loaded_by(text[:begin]), size=len(text)
            )
            if not (refused := await self._watch.refused_images(loaded)):
                return []
        return await off_the_loop(lambda: images.edits_against(text, begin, refused), size=len(text))

    def _correct(self, reply: Message, text: str, begin: int, edits: "list[Edit]") -> Message:
        from gateway.core.guard.images import edited

        def rewrite(part: str) -> str:
            """For the whole text, or a part of it. One that joins several parts is rewritten part by part."""
            if (offset := text.find(part, len(self._prefix))) >= 0:
                return edited(part, edits, offset)
            return "\n\n".join(map(rewrite, part.split("\n\n"))) if "\n\n" in part else part

        for at, delta in enumerate(self._held):
            self._held[at] = delta.corrected(edited(delta.text, edits, begin), rewrite)
            begin += len(delta.text)
        return reply.rewritten(rewrite)
