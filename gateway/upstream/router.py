"""Which upstreams serve a model, and trying them in turn."""

import asyncio
import functools
import random
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from gateway.apis.faults import Fault, Unservable
from gateway.core.errors import GatewayError, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages.events import Tell
from gateway.core.model import ModelTraits, Prompt, Recipient, RelayRequest, Reply, ToolBudget
from gateway.upstream.client import Client

T = TypeVar("T")

FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
_LONGEST_WAIT = 20.0  # a Retry-After beyond this is left to the next upstream, or to the client


class _Route(NamedTuple):
    clients: list[Client]
    traits: ModelTraits


class Router:
    def __init__(self, clients: list[Client]) -> None:
        self._clients = clients
        self._remembered = functools.lru_cache(256)(self._find)

    def traits(self, model: str) -> ModelTraits:
        return self._serving(model).traits

    def ask(self, prompt: Prompt, tell: Tell | None) -> Awaitable[Reply]:
        clients = self._serving(prompt.model).clients
        prompt.has_fallbacks = len(clients) > 1

        def attempt(client: Client) -> Awaitable[Reply]:
            prompt.is_fallback = client is not clients[0]
            return client.ask(prompt, tell)

        return _persist(clients, attempt)

    async def count_tokens(self, prompt: Prompt) -> int:
        return await _persist(self._serving(prompt.model).clients, lambda client: client.count_tokens(prompt))

    def relay(self, request: RelayRequest, recipient: Recipient) -> Awaitable[None]:
        clients = self._serving(request.model).clients if request.model else self._clients[:1]
        return _persist(clients, lambda client: client.relay(request, recipient))

    async def upstream_without_price(self, model: str) -> str | None:
        for client in self._serving(model).clients:
            await client.prices.load()
            if client.prices.of(model) is None:
                return client.name
        return None

    async def list_models(self, headers: Mapping[str, str]) -> list[Json]:
        """An upstream that fails is left out, unless they all do."""
        asked = (client.list_models(headers) for client in self._clients)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        models: dict[str, Json] = {}
        for client, answer in zip(self._clients, answers, strict=True):
            for model in answer if isinstance(answer, list) else ():
                if _serves(client, model["id"]):
                    models.setdefault(model["id"], model)
        failures = [answer for answer in answers if isinstance(answer, BaseException)]
        if len(failures) == len(answers):
            raise failures[0]
        return list(models.values())

    def _serving(self, model: str) -> _Route:
        return self._remembered(model) if len(model) < 256 else self._find(model)

    def _find(self, model: str) -> _Route:
        if clients := [client for client in self._clients if _serves(client, model)]:
            budget = ToolBudget(
                min(client.settings.max_tools for client in clients),
                min(client.settings.max_tool_bytes for client in clients),
            )
            return _Route(
                clients, ModelTraits(budget, any(client.settings.tool_images for client in clients))
            )
        message = f"No upstream serves the model `{excerpt(model)}`."
        raise GatewayError(404, message, code="model_not_found", param="model")


async def _persist(clients: list[Client], attempt: Callable[[Client], Awaitable[T]]) -> T:
    """Try again, and then elsewhere, for as long as each fault allows."""
    at = failures = 0
    to_report: Fault | None = None
    while True:
        try:
            return await attempt(clients[at])
        except Fault as fault:
            if to_report is None or not isinstance(fault, Unservable):  # that must not hide an outage
                to_report = fault
            pause = _pause(fault, failures)
            if fault.again and failures < clients[at].settings.retries and pause <= _LONGEST_WAIT:
                failures += 1
                await asyncio.sleep(pause)
            elif fault.elsewhere and at + 1 < len(clients):
                at, failures = at + 1, 0
            else:
                raise to_report from None


def _pause(fault: Fault, failures: int) -> float:
    if (asked := fault.retry_after) is not None and asked >= 0:
        return asked + random.uniform(0, FIRST_PAUSE / 2)
    return min(FIRST_PAUSE * 2.0**failures, _LONGEST_PAUSE) * random.uniform(0.5, 1)


def _serves(client: Client, model: str) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in client.settings.models)
