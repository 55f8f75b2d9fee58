"""Stores what of a result is too large for the journal, and gives the result that stands for it there."""

import mimetypes
import re
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

from msgspec.structs import replace

from gateway.core.calls.context import CallContext
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.errors import Outcome, excerpt
from gateway.core.journal.call import Call
from gateway.core.journal.journal import Journal
from gateway.core.journal.kept import FileHeader, result_id
from gateway.core.journal.store import StoreDown
from gateway.core.results.images import image_type
from gateway.core.results.parts import BlobPart, KeptPart, NotePart, Result, StoredPart, TextPart, Whole
from gateway.core.results.preview import preview
from gateway.core.tasks import off_the_loop

_LONGEST_IN_A_SCRIPT = 1000  # characters. No model sees these results, and a script may have a thousand.


async def keep(whole: Whole, call: Call, tool: CatalogTool, journal: Journal, context: CallContext) -> Result:
    """Gives the result for the journal. The whole stays with a call that a client or a script has made."""
    result = whole.result
    if whole.files or sum(len(part.text) + 1 for part in result.parts) > _room_for(call, tool, context) + 1:
        whole, result = await _Keeper(call, journal, context).keep(whole, tool)
    if call.parent is not None or not call.by_model:
        call.whole = whole
    return result


def _room_for(call: Call, tool: CatalogTool, context: CallContext) -> int:
    """The most characters that the journal takes of this call's result."""
    room = tool.server.options.max_result_chars or context.snapshot.limits.max_result_chars
    if call.parent is not None:
        return min(room, _LONGEST_IN_A_SCRIPT)
    return sys.maxsize if tool.is_own else room  # ours see to their own length


class _Keeper:
    def __init__(self, call: Call, journal: Journal, context: CallContext) -> None:
        self._call = call
        self._record = journal.record
        self._kept = context.journals.kept
        self._context = context
        self._limits = context.snapshot.limits
        self._obstacle: str | None = None  # why something could not be kept

    async def keep(self, whole: Whole, tool: CatalogTool) -> tuple[Whole, Result]:
        """Gives the whole with its files' links, and the result that stands for it in the journal."""
        parts = list(whole.result.parts)
        for at, part in enumerate(parts):
            if isinstance(part, BlobPart) and part.file:
                parts[at] = await self._keep_file(part, whole.files[part.file], tool)
        whole = Whole(replace(whole.result, parts=parts), whole.files)
        return whole, await self._for_the_journal(whole.result, tool)

    async def _for_the_journal(self, result: Result, tool: CatalogTool) -> Result:
        room = _room_for(self._call, tool, self._context)
        if result.outcome == Outcome.OK and sum(len(part.text) + 1 for part in result.parts) > room + 1:
            result = replace(result, parts=await self._keep_text(result, room))
        if self._obstacle is None:
            return result
        note = NotePart(f"[truncated: the rest of this result is lost, since {self._obstacle}]")
        return Result(result.outcome, [*result.parts, note], is_cut=True)

    async def _keep_text(self, result: Result, room: int) -> list[StoredPart]:
        """Files and short notes stay beside the preview."""
        beside: list[StoredPart] = [
            part
            for part in result.parts
            if isinstance(part, BlobPart) or (isinstance(part, NotePart) and len(part.text) < room // 4)
        ]
        rest = Result(result.outcome, [part for part in result.parts if part not in beside])
        if not rest.parts:
            return result.parts
        text, ref = rest.text, self._call.ref
        if not await self._store(len(text), partial(self._kept.put_text, ref, text)):
            return [TextPart(text[:room]), *beside]
        if self._call.parent is not None:  # only the audit trail shows this, so it is not worth parsing for
            shown = excerpt(text)
        else:
            shown = await off_the_loop(lambda: preview(result_id(ref), text, room), size=len(text))
        return [KeptPart(shown, len(text), rest.is_json), *beside]

    async def _keep_file(self, part: BlobPart, content: bytes, tool: CatalogTool) -> BlobPart:
        assert part.file is not None
        name, hours = _file_name(self._call, tool, part, content), self._limits.file_link_hours
        header = FileHeader(name, part.media_type, part.size, time.time() + hours * 3600)
        if not await self._store(part.size, partial(self._kept.put_file, part.file, header, content)):
            return replace(part, image=None)
        link = f"{self._context.snapshot.public_url}/files/{part.file}/{quote(name)}" if hours else None
        return replace(part, link=link)

    async def _store(self, size: int, put: Callable[[float], Awaitable[None]]) -> bool:
        if not self._record.make_room(self._call, size, self._limits.max_kept_bytes):
            self._obstacle = f"one request may keep only {self._limits.max_kept_bytes:,} bytes"
            return False
        try:
            await put(self._limits.retention)
        except StoreDown:
            self._obstacle = "the gateway's store could not take it"
            return False
        return True


def _file_name(call: Call, tool: CatalogTool, part: BlobPart, content: bytes) -> str:
    """A name that is safe in a link, in Markdown and in a header."""
    name = tool.names.offered + (
        mimetypes.guess_extension(image_type(content) or part.media_type or "") or ""
    )
    if tool.is_own and call.report.arguments:
        name = call.report.arguments["name"]
    return re.sub(r"[^\w.-]+", "_", name)[-100:].strip(".") or "file"
