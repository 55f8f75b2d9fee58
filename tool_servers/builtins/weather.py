"""The current weather from Open-Meteo (https://open-meteo.com), whose data is under CC BY 4.0."""

import asyncio
import json
import re
import unicodedata
from typing import Any, Literal

import aiohttp

from tool_servers.kit import Tool, ToolError, tool

Json = dict[str, Any]

GEOCODING_URL = "https://geocoding-api.open-meteo.com/v1/search"
FORECAST_URL = "https://api.open-meteo.com/v1/forecast"
_MAX_BODY_BYTES = 1024 * 1024

# The geocoder matches a name only in the language that it is asked in, so the script suggests which.
_LANGUAGES = {
    "HIRAGANA": ("ja",),
    "KATAKANA": ("ja",),
    "CJK": ("zh", "ja"),
    "HANGUL": ("ko",),
    "CYRILLIC": ("ru", "uk", "bg"),
    "ARABIC": ("ar", "fa", "ur"),
    "HEBREW": ("he",),
    "GREEK": ("el",),
    "THAI": ("th",),
    "DEVANAGARI": ("hi",),
    "BENGALI": ("bn",),
    "TAMIL": ("ta",),
    "ARMENIAN": ("hy",),
    "GEORGIAN": ("ka",),
    "ETHIOPIC": ("am",),
}
_OTHER_LATIN = ("de", "es", "fr", "it", "pt", "pl")
_COUNTRY_CODES = {"uk": "gb", "usa": "us", "uae": "ae"}
_NAMED_BY = ("name", "admin1", "country")

_WMO_CODES = {
    (0,): "clear sky",
    (1,): "mainly clear",
    (2,): "partly cloudy",
    (3,): "overcast",
    (45, 48): "fog",
    (51, 53, 55): "drizzle",
    (56, 57): "freezing drizzle",
    (61,): "slight rain",
    (63,): "moderate rain",
    (65,): "heavy rain",
    (66, 67): "freezing rain",
    (71, 73, 75, 77): "snow",
    (80, 81, 82): "rain showers",
    (85, 86): "snow showers",
    (95,): "thunderstorm",
    (96, 99): "thunderstorm with hail",
}


def tools(geocoding_url: str = GEOCODING_URL, forecast_url: str = FORECAST_URL) -> list[Tool]:
    @tool(read_only=True)
    async def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> Json:
        """Get the current weather in a city.

        Args:
            city: Its name, with its region or country in full after a comma if need be.
            unit: The unit of temperature.
        """
        async with aiohttp.ClientSession(trust_env=True) as session:
            place = await _find(session, geocoding_url, city)
            forecast = await _get(
                session,
                forecast_url,
                latitude=place["latitude"],
                longitude=place["longitude"],
                current="temperature_2m,relative_humidity_2m,weather_code,wind_speed_10m",
                temperature_unit=unit,
                timezone="auto",
            )
        if (now := forecast.get("current") or {}).get("temperature_2m") is None:
            raise ToolError("Open-Meteo's answer has no current temperature.")
        return {
            "city": place["name"],
            "region": place.get("admin1"),
            "country": place.get("country"),
            "time": now.get("time"),
            "temperature": now["temperature_2m"],
            "unit": unit,
            "conditions": next(
                (text for codes, text in _WMO_CODES.items() if now.get("weather_code") in codes), None
            ),
            "humidity_percent": now.get("relative_humidity_2m"),
            "wind_kmh": now.get("wind_speed_10m"),
        }

    return [get_weather]


async def _find(session: aiohttp.ClientSession, url: str, city: str) -> Json:
    name, *qualifiers = [part.strip() for part in re.split("[,\uff0c]", city)]
    scripts = {unicodedata.name(char, "").partition(" ")[0] for char in name}
    likely = next((languages for script, languages in _LANGUAGES.items() if script in scripts), None)
    searches = [(name, language) for language in likely or ("en",)]
    if likely and "zh" in likely and not name.endswith("市"):
        searches.append((name + "市", "zh"))  # Beijing is listed only with this suffix; villages without it
    for attempt in (searches, [(name, language) for language in (("en",) if likely else _OTHER_LATIN)]):
        answers = await asyncio.gather(
            *(_get(session, url, name=text, language=code, count=10) for text, code in attempt)
        )
        places: list[Json] = [place for answer in answers for place in answer.get("results") or ()]
        if fitting := [place for place in places if _lies_in(place, qualifiers)]:
            return max(fitting, key=lambda place: _fit(place, name))
        if places:
            known = dict.fromkeys(", ".join(filter(None, map(place.get, _NAMED_BY))) for place in places)
            raise ToolError(
                f"No place fits {city!r}. If you mean one of these, name it so: {'; '.join(known)}."
            )
    raise ToolError(f"No place named {city!r} was found. Check the spelling, or try its English name.")


def _lies_in(place: Json, qualifiers: list[str]) -> bool:
    regions = {str(place.get(key)).casefold() for key in ("admin1", "admin2", "country", "country_code")}
    words = (qualifier.casefold().replace(".", "") for qualifier in qualifiers if qualifier)
    return all(
        _COUNTRY_CODES.get(word, word) in {region.replace(".", "") for region in regions} for word in words
    )


def _fit(place: Json, name: str) -> float:
    """The search is fuzzy, so a larger place wins over an exact name only if it is far larger."""
    is_exact = str(place.get("name")).casefold() == name.casefold()
    return float((place.get("population") or 0) + 1) * (100 if is_exact else 1)


async def _get(session: aiohttp.ClientSession, url: str, **query: str | float) -> Json:
    try:
        async with session.get(url, params=query) as response:
            data = b""
            while len(data) <= _MAX_BODY_BYTES and (piece := await response.content.readany()):
                data += piece
        body = json.loads(data)
    except aiohttp.ClientError:
        raise ToolError("Open-Meteo can't be reached.") from None
    except ValueError:
        body = None
    if not isinstance(body, dict) or not response.ok or body.get("error"):
        reason = body.get("reason") if isinstance(body, dict) else None
        raise ToolError(
            f"Open-Meteo answered {response.status}: {reason or 'not the JSON that was expected'}."
        )
    return body
