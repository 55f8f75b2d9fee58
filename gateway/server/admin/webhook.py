"""Tells another system of each approval that waits for an operator. No run ever waits for this.

Requests are signed as Standard Webhooks (https://www.standardwebhooks.com) describes.
"""

import asyncio
import base64
import hmac
import logging
import time

import aiohttp

from gateway.config.access import signing_key
from gateway.core.jsontext import Json, dumps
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

    def announce(self, notice: Json) -> None:
        self._sending.spawn(self._deliver(notice))

    async def close(self) -> None:
        await self._sending.close()
        await self._session.close()

    async def _deliver(self, notice: Json) -> None:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            if (
                problem := await self._send(notice["id"], dumps({"type": "approval.requested", **notice}))
            ) is None:
                return
        log.warning("The approvals webhook was not told of %s: %s", notice["id"], problem)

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
