"""What one configuration gives a run."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from gateway.core.catalog.catalog import Toolbox
from gateway.core.hooks import Hooks
from gateway.core.model import Model
from gateway.core.policy.access import Access
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import GuardSettings, Limits, QuestionWording
from gateway.core.results.path import ResultPath
from gateway.core.sign_in.sign_ins import SignIns


class _Holders:
    def __init__(self) -> None:
        self.count = 0
        self.none_left = asyncio.Event()


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    """Hold it with `with`: after a reload, its tool servers and upstreams stay open for those who do."""

    model: Model
    toolbox: Toolbox
    policy: Policy
    access: Access
    limits: Limits
    wording: QuestionWording
    results: ResultPath
    sign_ins: SignIns | None  # None: no server has `oauth`
    newest: Callable[[], "Snapshot"]  # gives the one in force
    guard: GuardSettings = field(default_factory=GuardSettings)
    hooks: Hooks | None = None
    keeps_transcripts: bool = False
    public_url: str = ""  # where a user's browser reaches the gateway
    _holders: _Holders = field(default_factory=_Holders, init=False)

    def __enter__(self) -> Self:
        self._holders.count += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._holders.count -= 1
        if not self._holders.count:
            self._holders.none_left.set()

    @property
    def is_in_use(self) -> bool:
        return self._holders.count > 0

    async def released(self) -> None:
        while self.is_in_use:
            self._holders.none_left.clear()
            await self._holders.none_left.wait()
