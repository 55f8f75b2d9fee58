"""Reads a spec's files: those under its folder, or on its origin. A spec must not lead us to any other."""

import asyncio
from pathlib import Path
from urllib.parse import unquote, urlsplit

import aiohttp
from yarl import URL

from gateway.config.servers import OpenApiServer
from gateway.core.errors import SetupError, excerpt
from gateway.http_client.client import TooLarge, explain, open_session, read_body

MAX_BYTES = 32 * 1024 * 1024  # of one file
_FETCH_TIMEOUT = aiohttp.ClientTimeout(total=20)


class SpecFiles:
    """Reads the files of one spec by their URIs, from the disk or over HTTP.

    Create it in the event loop, but call `read` from another thread: it blocks while the loop fetches.
    """

    def __init__(self, settings: OpenApiServer) -> None:
        self.url = URL(settings.spec).with_fragment(None) if "://" in settings.spec else None
        self.root = str(self.url) if self.url else Path(settings.spec).absolute().as_uri()
        self.base = self.root  # where references start: after any redirect within the origin
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._session = open_session(self.root, ca_file=settings.ca_file) if self.url else None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    def label(self, uri: str) -> str:
        """A file's name for use in messages. It leaves out the parts of a URL that may hold a credential."""
        parts = urlsplit(uri)
        place = "" if parts.scheme == "file" else f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return excerpt(place + unquote(parts.path))

    def read(self, uri: str) -> bytes:
        if self.url is None:
            return self._read_file(uri)
        if not URL(uri).absolute or URL(uri).origin() != self.url.origin():
            raise SetupError(f"{self.label(uri)} is not on the spec's own origin")
        return asyncio.run_coroutine_threadsafe(self._fetch(URL(uri)), self._loop).result()

    def _read_file(self, uri: str) -> bytes:
        parts, folder = urlsplit(uri), Path(self._settings.spec).parent.resolve()
        path = Path(unquote(parts.path))
        if uri != self.root and (parts[:2] != ("file", "") or not path.resolve().is_relative_to(folder)):
            raise SetupError(f"{self.label(uri)} is not under the spec's folder")
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise SetupError(f"{self.label(uri)} can't be read: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise SetupError(f"{self.label(uri)} is larger than {MAX_BYTES >> 20} MiB")
        return data

    async def _fetch(self, url: URL) -> bytes:
        """Download one file, with the configured credentials only if its host may be the API's.

        If the settings have no `url`, the API may be on another host. The configured `query`, which servers
        keep in their logs, is then sent only after a 401 or a 403.
        """
        settings, label = self._settings, self.label(str(url))
        may_be_the_api = settings.url is None or URL(settings.url).origin() == url.origin()
        headers, query = (settings.headers, settings.query) if may_be_the_api else ({}, {})
        try:
            status, data = await self._get(url, headers, query if settings.url else {})
            if status in (401, 403) and query and not settings.url:
                status, data = await self._get(url, headers, query)
        except (aiohttp.ClientError, TooLarge, TimeoutError) as error:
            raise SetupError(f"{label} can't be read: {explain(error)}") from None
        if status != 200:
            raise SetupError(f"{label} answered {status}")
        return data

    async def _get(self, url: URL, headers: dict[str, str], query: dict[str, str]) -> tuple[int, bytes]:
        if self._session is None or self._session.closed:
            raise SetupError("the tool server has been closed")
        is_root = url == self.url
        async with self._session.get(
            url.update_query(query),
            headers=headers,
            allow_redirects=is_root and not headers,
            timeout=_FETCH_TIMEOUT,
        ) as got:
            if is_root and got.history and got.url.origin() == url.origin():
                self.base = str(got.url.with_query(None))
            return got.status, await read_body(got.content, MAX_BYTES) if got.status == 200 else b""
