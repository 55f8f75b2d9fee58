"""Long results and files, which lie in the store as pieces, apart from the journal that names them.

A long result's pieces are found from its call, so the journal says whose it is and how long. A file is found
from a random token, since its link must work with no key.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator

from msgspec import Struct
from msgspec.structs import asdict, replace

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.journal import marks
from gateway.core.journal.call import Call
from gateway.core.journal.store import Change, Piece, Store
from gateway.core.jsontext import loads_own
from gateway.core.results.images import as_data_url
from gateway.core.results.parts import JsonPart, TextPart, Whole

PIECE = 128 * 1024  # characters of a result, or bytes of a file
_RESULT_ID = re.compile(r"res_([0-9a-f]{30}(?:x[0-9]{1,6}){3,4})")


def result_id(call_ref: str) -> str:
    """The name under which the model can read a call's result. Like a run's id, it can't be guessed."""
    return "res_" + call_ref.removeprefix("run_").replace("-", "x")


def call_ref_in(given_id: str) -> str | None:
    found = _RESULT_ID.fullmatch(given_id.strip())
    return "run_" + found[1].replace("x", "-") if found else None


class Expired(ToolFailure):
    def __init__(self) -> None:
        super().__init__(Outcome.EXECUTION_FAILED, "This result is no longer kept. Call its tool again.")


class FileHeader(Struct, frozen=True):
    """Stored as JSON, in a mark under the file's token."""

    name: str
    media_type: str | None
    size: int
    link_ends: float


class Kept:
    """All of this may raise StoreDown."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def put_text(self, call_ref: str, text: str, seconds: float) -> None:
        for key, at in _pieces(f"result:{call_ref}", len(text)):
            content = text[at : at + PIECE].encode(errors="surrogatepass")
            await self._store.commit(Change(pieces=[Piece(key, content, seconds)]))

    async def put_file(self, token: str, header: FileHeader, content: bytes, seconds: float) -> None:
        for key, at in _pieces(f"file:{token}", len(content)):
            await self._store.commit(Change(pieces=[Piece(key, content[at : at + PIECE], seconds)]))
        await self._store.commit(Change(marks=[marks.file(token, asdict(header), seconds)]))

    async def text(self, call: Call, begin: int = 0, end: int | None = None) -> str:
        """A range of the text of a call's result, wherever that lies. Raises Expired."""
        result = call.result_for_the_model
        if result.kept is None:
            return result.text[begin:end]
        end = result.kept.size if end is None else min(end, result.kept.size)
        keys = [key for key, at in _pieces(f"result:{call.ref}", end) if at + PIECE > begin]
        pieces = [(await self._piece(key)).decode(errors="surrogatepass") for key in keys]
        return "".join(pieces)[begin % PIECE :][: max(end - begin, 0)]

    async def header(self, token: str) -> FileHeader | None:
        found = await self._store.lookup([key := marks.file_key(token)])
        return FileHeader(**loads_own(found[key][""])) if key in found else None

    async def pieces_of_file(self, token: str, size: int) -> AsyncIterator[bytes]:
        """Raises Expired."""
        for key, _ in _pieces(f"file:{token}", size):
            yield await self._piece(key)

    async def whole(self, call: Call, *, with_files: bool = True) -> Whole:
        """A call's result with nothing left out. Raises Expired."""
        if call.whole is not None:
            return call.whole
        result, files = call.result_for_the_model, {}
        if (kept := result.kept) is not None:
            text = await self.text(call)
            result = replace(
                result, parts=[JsonPart(text) if kept.is_json else TextPart(text), *result.parts[1:]]
            )
        for part in result.files if with_files else ():
            assert part.file is not None
            files[part.file] = b"".join([piece async for piece in self.pieces_of_file(part.file, part.size)])
        return Whole(result, files)

    async def image(self, name: str) -> str | None:
        """The data URL of a result's image. None if it is no longer stored."""
        if header := await self.header(name):
            with contextlib.suppress(Expired):
                return as_data_url(
                    b"".join([piece async for piece in self.pieces_of_file(name, header.size)])
                )
        # Store format 2 kept an image as its data URL.
        return (await self._store.lookup([key := marks.image_key(name)])).get(key, {}).get("")

    async def _piece(self, key: str) -> bytes:
        piece = await self._store.piece(key)
        if piece is None or piece.content is None:
            raise Expired
        await asyncio.sleep(0)  # others get their turn
        return piece.content


def keys_of_pieces(call: Call) -> list[str]:
    """Of all that is kept apart for a call."""
    if call.result is None:
        return []
    names = [(f"file:{part.file}", part.size) for part in call.result.files]
    if call.result.kept is not None:
        names.append((f"result:{call.ref}", call.result.kept.size))
    return [key for name, size in names for key, _ in _pieces(name, size)]


def _pieces(name: str, size: int) -> Iterator[tuple[str, int]]:
    """The key of each piece, and where in the whole it begins."""
    return ((f"{name}:{at // PIECE}", at) for at in range(0, size, PIECE))
