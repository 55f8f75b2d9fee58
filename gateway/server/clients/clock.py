"""Today's date and the time of day, which many clients put in their system prompts.

Only a date that is today somewhere on Earth is taken out. Any other, such as a date of birth, may be all that
tells two people apart.
"""

import functools
import re
import time
from datetime import UTC, datetime

_DAY = 86_400
_TIME = (
    r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp]\.?[Mm]\b\.?)?(?: ?(?:Z|UTC|GMT)\b)?(?: ?[+-]\d\d:?\d\d)?"
)
_WEEKDAY = r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"
_TIME_OF_DAY = re.compile(rf"(urrent (?:local )?[Tt]ime(?: is)?:? +|he time is(?: now)? +){_TIME}")
_DAY_OF_WEEK = re.compile(rf"(urrent (?:[Ww]eek)?[Dd]ay(?: is)?:? +){_WEEKDAY}")


def without_the_clock(text: str) -> str:
    """A system prompt as it reads on any day and at any hour."""
    years, dates = _dates_around(int(time.time()) // _DAY)
    if "urrent " in text or "he time is" in text:
        text = _DAY_OF_WEEK.sub(r"\1", _TIME_OF_DAY.sub(r"\1", text))
    if not any(year in text for year in years):
        return text
    return "\n".join(
        dates.sub("", line) if any(year in line for year in years) else line for line in text.split("\n")
    )


@functools.lru_cache(1)
def _dates_around(today: int) -> tuple[set[str], re.Pattern[str]]:
    """The years of yesterday, today and tomorrow, and a pattern for those days with any weekday and time."""
    days = [datetime.fromtimestamp((today + offset) * _DAY, UTC) for offset in (-1, 0, 1)]
    dates = "|".join(map(_spellings_of, days))
    pattern = rf"(?:{_WEEKDAY},? )?(?<!\d)(?:{dates})(?!\d)(?: \({_WEEKDAY}\))?(?:(?:T|,? |,? at ){_TIME})?"
    return {str(day.year) for day in days}, re.compile(pattern)


def _spellings_of(date: datetime) -> str:
    year, month, day = date.year, f"0?{date.month}", f"0?{date.day}"
    name, nth = rf"{date:%b}[a-z]*\.?", f"{day}(?:st|nd|rd|th)?"
    numeric = (f"{year}[-/]{month}[-/]{day}", f"{month}/{day}/{year}", f"{day}[./]{month}[./]{year}")
    return "|".join((*numeric, f"{name} {nth},? {year}", f"{nth} (?:of )?{name},? {year}"))
