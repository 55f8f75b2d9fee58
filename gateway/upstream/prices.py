"""What a model costs at one upstream: by its own `prices`, or else by genai-prices for its provider."""

import asyncio
import functools
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.config.settings import Upstream

Rate = Sequence[tuple[int, float]]  # dollars for a million tokens, each above so many tokens of prompt

_REMEMBERED = 1024


class Tokens(Struct, frozen=True):
    prompt: int
    completion: int
    cache_read: int = 0  # these three are part of the prompt
    cache_written: int = 0
    audio_in: int = 0
    audio_out: int = 0  # part of the completion


class Price(NamedTuple):
    input: Rate
    output: Rate
    cache_read: Rate
    cache_written: Rate
    audio_in: Rate
    audio_out: Rate

    def of(self, tokens: Tokens) -> float:
        fresh = max(tokens.prompt - tokens.cache_read - tokens.cache_written - tokens.audio_in, 0)
        written = max(tokens.completion - tokens.audio_out, 0)
        counts = fresh, written, tokens.cache_read, tokens.cache_written, tokens.audio_in, tokens.audio_out
        rates = (next(dollars for above, dollars in reversed(rate) if tokens.prompt > above) for rate in self)
        return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6


class Prices:
    def __init__(self, settings: Upstream) -> None:
        self._settings = settings
        # A provider is told by its https address. Any other would have a local model priced as its namesake.
        self._is_hosted = settings.base_url.startswith("https://")
        self._has_loaded = False
        self._remembered = functools.lru_cache(_REMEMBERED)(self._look_up)
        self.may_know = self._is_hosted or bool(settings.prices)

    async def load(self) -> None:
        """Call this before `of`. The library takes half a second to import, which need not hold others up."""
        if self._is_hosted and not self._has_loaded:
            await asyncio.to_thread(_published)
            self._has_loaded = True

    def of(self, model: str) -> Price | None:
        """Some prices go by the time of day."""
        return (
            self._remembered(model, int(time.time()) // 600) if self.may_know and len(model) < 256 else None
        )

    def _look_up(self, model: str, _: int) -> Price | None:
        for pattern, own in self._settings.prices.items():
            if fnmatchcase(model, pattern):
                cached = own.input if own.cached is None else own.cached
                return Price(*map(_rate, (own.input, own.output, cached, own.input, own.input, own.output)))
        if not self._is_hosted:
            return None
        try:
            _provider, found = _published().find_provider_model(model, None, None, self._settings.base_url)
        except LookupError:
            return None
        listed = vars(found.get_prices(datetime.now(UTC)))
        if (fresh := listed.get("input_mtok")) is None:  # it goes by the second or by the picture
            return None
        output = listed.get("output_mtok") or 0
        if_unlisted = {
            "cache_read": fresh,
            "cache_write": fresh,
            "input_audio": fresh,
            "output_audio": output,
        }
        others = (
            rate if (own := listed.get(f"{kind}_mtok")) is None else own for kind, rate in if_unlisted.items()
        )
        return Price(*map(_rate, (fresh, output, *others)))


@functools.cache
def _published() -> Any:
    """The prices that came with the library. It is never asked to fetch newer ones."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def _rate(listed: Any) -> Rate:
    tiers = [(tier.start, float(tier.price)) for tier in getattr(listed, "tiers", ())]
    return [(-1, float(getattr(listed, "base", listed))), *tiers]
