"""Binary results are stored, and reach the user by a link that can run nothing."""

import re

import aiohttp
import pytest

PNG = "\x89PNG\r\n\x1a\n"


async def fetched(text):
    async with aiohttp.request("GET", re.search(r"http://\S+", text)[0]) as response:
        return response.status, response.headers, await response.read()


async def test_an_image_is_shown_inline_from_any_replica(desk, shown, store):
    one, other = await desk(store=store), await desk(store=store)
    said = await shown(one, "download", start=PNG, kind="image/png", size=300_000)
    status, headers, data = await fetched(said.replace(one.url, other.url))
    assert (status, data) == (200, PNG.encode("latin-1") + bytes(300_000))
    assert headers["Content-Disposition"] == "inline; filename*=UTF-8''download.png"


@pytest.mark.parametrize("kind", ["text/html", "image/svg+xml", "image/png", "a\r\nSet-Cookie: b"])
async def test_anything_else_is_an_attachment_whatever_it_claims_to_be(desk, shown, kind):
    _, headers, _ = await fetched(await shown(await desk(), "download", start="<script>", kind=kind))
    assert headers["Content-Disposition"].startswith("attachment")
    assert headers["Content-Security-Policy"].startswith("sandbox;")
    assert headers["X-Content-Type-Options"] == "nosniff"


async def test_a_link_expires(desk, shown, skip_ahead):
    said = await shown(await desk(), "download", start=PNG, kind="image/png")
    skip_ahead(25 * 3600)
    assert (await fetched(said))[0] == 404


async def test_with_no_hours_there_are_no_links(desk, shown):
    gateway = await desk(limits={"file_link_hours": 0})
    assert "/files/" not in await shown(gateway, "download", start=PNG, kind="image/png")


async def test_a_direct_call_gets_the_bytes(desk):
    answer = await (await desk()).tool("download", start="%PDF", kind="application/pdf", size=2)
    assert (answer.headers["Content-Type"], answer.text) == ("application/pdf", "%PDF\0\0")
