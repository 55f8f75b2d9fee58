"""What a model costs at one upstream: by its own `prices`, or else by genai-prices for its provider."""

import asyncio
import functools
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec import Struct
from yarl import URL

from gateway.config.settings import Upstream
from gateway.core.model import Surcharges

Rate = Sequence[tuple[int, float]]  # dollars for a million tokens, each above so many tokens of prompt

_REMEMBERED = 1024
_CACHE_WRITE, _LONG_CACHE_WRITE = 1.25, 2.0  # times the price of input, where no price is given
_REGIONAL_OPENAI = re.compile(r"[a-z]+\.api\.openai\.com")
_REGIONAL_UPLIFT = 1.1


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
    long_cache_written: Rate
    search: float | None = None  # in dollars for one
    request: float = 0.0
    uplift: float = 1.0

    def covers(self, surcharges: Surcharges) -> bool:
        return not surcharges.has_others and (self.search is not None or not surcharges.searches)

    def of(self, tokens: Tokens, surcharges: Surcharges) -> float:
        """In dollars, for all that has a price."""
        for_long = min(surcharges.long_cache_writes, tokens.cache_written)
        priced = (
            (max(tokens.prompt - tokens.cache_read - tokens.cache_written - tokens.audio_in, 0), self.input),
            (max(tokens.completion - tokens.audio_out, 0), self.output),
            (tokens.cache_read, self.cache_read),
            (tokens.cache_written - for_long, self.cache_written),
            (for_long, self.long_cache_written),
            (tokens.audio_in, self.audio_in),
            (tokens.audio_out, self.audio_out),
        )
        total = sum(
            count * next(dollars for above, dollars in reversed(rate) if tokens.prompt > above)
            for count, rate in priced
        )
        return (total / 1e6 + surcharges.searches * (self.search or 0) + self.request) * self.uplift


class Prices:
    def __init__(self, settings: Upstream) -> None:
        self._settings = settings
        # A provider is told by its https address. Any other would have a local model priced as its namesake.
        self._is_hosted = settings.provider is not None or settings.base_url.startswith("https://")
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
                written = own.input * _CACHE_WRITE if own.cache_write is None else own.cache_write
                for_long = max(written, own.input * _LONG_CACHE_WRITE)
                return _price_of(own.input, own.output, cached, written, own.input, own.output, for_long)
        return self._published_price(model) if self._is_hosted else None

    def _published_price(self, model: str) -> Price | None:
        url = URL(self._settings.base_url)
        is_regional = bool(_REGIONAL_OPENAI.fullmatch(url.host or ""))
        if (provider := self._settings.provider or ("openai" if is_regional else _provider_at(url))) is None:
            return None
        try:
            _, found = _published().find_provider_model(model.removeprefix("models/"), None, provider, None)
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
            "cache_write_1h": max(dollars for _, dollars in _rate(fresh)) * _LONG_CACHE_WRITE,
        }
        others = (
            rate if (own := listed.get(f"{kind}_mtok")) is None else own for kind, rate in if_unlisted.items()
        )
        search, request = listed.get("web_searches_kcount"), listed.get("requests_kcount") or 0
        return _price_of(fresh, output, *others)._replace(
            search=None if search is None else float(search) / 1000,
            request=float(request) / 1000,
            uplift=_REGIONAL_UPLIFT if is_regional else 1.0,
        )


def is_a_provider(name: str) -> bool:
    """Whether any prices are published under this name."""
    return any(provider.id == name for provider in _published().providers)


def _provider_at(url: URL) -> str | None:
    """The library's patterns match any address that begins like a provider's, so the host must end there."""
    origin = f"https://{url.host}"
    for provider in _published().providers:
        if found := re.match(provider.api_pattern, origin + url.path):
            rest = origin[found.end() :]
            if not rest or (found[0].endswith(".") and "." not in rest):  # some leave the last label open
                return str(provider.id)
    return None


@functools.cache
def _published() -> Any:
    """The prices that came with the library. It is never asked to fetch newer ones."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def _price_of(*per_million: Any) -> Price:
    """From the rates of tokens, in the order of Price's fields."""
    rates: list[Any] = list(map(_rate, per_million))
    return Price(*rates)


def _rate(listed: Any) -> Rate:
    tiers = [(tier.start, float(tier.price)) for tier in getattr(listed, "tiers", ())]
    return [(-1, float(getattr(listed, "base", listed))), *tiers]
