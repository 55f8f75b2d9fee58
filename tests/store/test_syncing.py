"""The intent to change something is on disk before the call goes out."""

import asyncio
import errno
import threading

import pytest

from gateway.store import sqlite_sync
from tests.support.servers import calls


@pytest.fixture
def syncs(monkeypatch, shop):
    """For each sync: how many calls had been sent by then, and whether it held up the event loop."""
    seen = []
    monkeypatch.setattr(
        sqlite_sync,
        "_sync_file",
        lambda _: seen.append((len(shop.ran), threading.current_thread() is threading.main_thread())),
    )
    return seen


async def test_a_call_waits_for_a_sync_off_the_event_loop(gateway, model, syncs):
    model.says(calls("refund", amount=5), "Done.")
    await gateway.ask()
    assert syncs == [(0, False)]


async def test_calls_share_a_sync(gateway, syncs):
    await asyncio.gather(*(gateway.tool("refund", amount=number) for number in range(40)))
    assert len(syncs) < 40


async def test_a_read_needs_none(gateway, syncs):
    await gateway.tool("lookup", order="A7")
    assert syncs == []


async def test_a_call_is_not_sent_if_the_sync_fails(gateway, shop, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(sqlite_sync, "_sync_file", fail)
    assert (await gateway.tool("refund", amount=5)).status in (502, 503)
    assert shop.ran == []
