"""Tells another system of each approval that waits for an operator, and how it ended. No run waits for this.

Requests are signed as Standard Webhooks (https://www.standardwebhooks.com) describes.
"""

import asyncio
import base64
import hmac
import logging
import time

import aiohttp

from gateway.config.access import signing_key
from gateway.core.calls import approvals
from gateway.core.journal.news import Happened, News
from gateway.core.journal.record import Record
from gateway.core.jsontext import Json, dumps, given
from gateway.core.tasks import Tasks
from gateway.http_client.client import explain, open_session

log = logging.getLogger(__name__)

TIMEOUT = 5.0
_PAUSES = (0, 1, 4)  # before each try


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    signed = hmac.digest(signing_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(signed).decode()


class Webhook:
    def __init__(self, url: str, secret: str) -> None:
        self._url = url
        self._secret = secret
        self._session = open_session(url)
        self._sending = Tasks()

    def hear(self, record: Record, news: News) -> None:
        call = news.call
        if call is None or call.approval is None:
            return
        notice = approvals.notice_of(record, call, call.report, call.approval)
        if news.what is Happened.APPROVAL_ASKED:
            self._sending.spawn(self._deliver(notice["id"], {"type": "approval.requested", **notice}))
        elif news.what is Happened.APPROVAL_ENDED:
            about = given(notice, "id", "run", "tool", "server") | approvals.ending_of(call.approval)
            self._sending.spawn(self._deliver(f"{notice['id']}_ended", {"type": "approval.ended", **about}))

    async def close(self) -> None:
        await self._sending.close(grace=1)
        await self._session.close()

    async def _deliver(self, message_id: str, event: Json) -> None:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            if (problem := await self._send(message_id, dumps(event))) is None:
                return
        log.warning("The approvals webhook was not told of %s: %s", message_id, problem)

    async def _send(self, message_id: str, body: bytes) -> str | None:
        now = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "Webhook-Id": message_id,
            "Webhook-Timestamp": now,
            "Webhook-Signature": signature(self._secret, message_id, now, body),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                return None if response.status < 300 else f"it answered {response.status}"
        except TimeoutError:
            return f"it gave no answer within {TIMEOUT:g} s"
        except (aiohttp.ClientError, OSError) as error:
            return explain(error)
