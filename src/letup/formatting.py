"""Formats numbers, durations, sizes and rates for people to read.

The pages repeat the numbers, percentages and durations in JavaScript. Rounding is written
out as floor(x + 0.5), so that both languages give the same digits.
"""

from collections.abc import Mapping
from math import floor, inf
from typing import NamedTuple

_DAY = 86_400
_TIME_UNITS = (  # the name, its length in seconds, and the count at which the next unit takes over
    ("ms", 0.001, 999.5),
    ("s", 1, 59.95),
    ("min", 60, 3599.5 / 60),
    ("h", 3600, 48 - 1 / 120),
    ("days", _DAY, 729.5),
    ("years", 365.25 * _DAY, inf),
)


class Locale(NamedTuple):
    """A language's separators, its text for an infinite time, and its names for time units."""

    decimal: str
    thousands: str
    too_large: str
    units: Mapping[str, str]


ENGLISH = Locale(".", ",", "too large", {name: name for name, _, _ in _TIME_UNITS})


def number(amount: float, locale: Locale = ENGLISH, *, plain_below: float = 1e9) -> str:
    """Three significant digits, or the whole integer part: `1.76`, `12,345`, `3.17e292`."""
    if amount and not 0.001 <= amount < plain_below:
        digits, _, power = f"{amount:.14e}".partition("e")
        return f"{_fixed(float(digits), 2, locale)}e{int(power)}"
    return _fixed(amount, sum(amount < limit for limit in (100, 10, 1, 0.1, 0.01)), locale)


def counted(amount: float, noun: str) -> str:
    """A number and its noun: `1 file`, `1,200 files`."""
    figure = number(amount)
    return f"{figure} {noun}{'' if figure == '1' else 's'}"


def percent(share: float, locale: Locale = ENGLISH, *, places: int = 1) -> str:
    """A share as a percentage that reads 0% or 100% only when it is exactly that."""
    if 0 < share < (least := 10.0 ** -(places + 2)):
        return f"<{number(least * 100, locale)}%"
    while share < 1 and places < 7:
        whole = 10 ** (places + 2)
        if floor(share * whole + 0.5) < whole - 1:
            break
        places += 1
    return _fixed(share * 100, places, locale) + "%"


def percent_against(share: float, goal: float, locale: Locale = ENGLISH) -> str:
    """A percentage with enough digits to show on which side of `goal` it is."""
    places = 1
    while places < 5:
        whole = 10 ** (places + 2)
        if (floor(share * whole + 0.5) / whole < goal) == (share < goal):
            break
        places += 1
    return percent(share, locale, places=places)


def duration(seconds: float, locale: Locale = ENGLISH) -> str:
    """A time as people say it: `250 ms`, `30.3 s`, `2 min 11 s`, `6 days 2 h`."""
    if seconds == inf:
        return locale.too_large
    suitable = (n for n, unit in enumerate(_TIME_UNITS) if seconds and seconds / unit[1] < unit[2])
    index = next(suitable, 1)
    name, length, _ = _TIME_UNITS[index]
    if name in ("ms", "s", "years"):
        return f"{number(seconds / length, locale, plain_below=1e6)} {locale.units[name]}"
    smaller, step, _ = _TIME_UNITS[index - 1]
    whole, rest = divmod(floor(seconds / step + 0.5), round(length / step))
    text = f"{whole} {locale.units[name]}"
    return f"{text} {rest} {locale.units[smaller]}" if rest else text


def clock_time(seconds: float) -> str:
    """Whole units, for a time that counts up or down on screen: `4 s`, `2 min 05 s`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return counted(round(hours / 24), "day")
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def size(amount: float) -> str:
    """Bytes in decimal units: `512 B`, `4.0 MB`."""
    unit = "B"
    for larger in ("kB", "MB", "GB", "TB"):
        if amount < 999.5:
            break
        amount, unit = amount / 1000, larger
    return f"{amount:.{0 if unit == 'B' or amount >= 99.95 else 1}f} {unit}"


def rate(per_second: float) -> str:
    """A rate in the shortest period that has at least one event: `98.2/s`, `30/min`, `6/h`."""
    period, unit = (1, "s") if per_second >= 1 else (60, "min")
    if per_second * period < 1:
        period, unit = 3600, "h"
    return f"{number(per_second * period)}/{unit}"


def _fixed(amount: float, places: int, locale: Locale) -> str:
    whole, fraction = divmod(floor(amount * 10**places + 0.5), 10**places)
    grouped = f"{whole:,}".replace(",", locale.thousands)
    decimals = str(fraction).zfill(places).rstrip("0")
    return grouped + locale.decimal + decimals if decimals else grouped
