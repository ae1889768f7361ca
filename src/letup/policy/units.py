"""Parses numbers, durations and rates. `setting` is the name used in the `PolicyError`."""

import math
import re
from datetime import timedelta
from numbers import Number
from typing import Self, SupportsFloat

from letup.errors import bad_value

Duration = float | timedelta | str
Rate = float | str

MAX_TEXT = 100

_UNITS = {
    name: seconds
    for seconds, names in {
        1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s microsecond microseconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_PERIODS: dict[float, str] = {1: "s", 60: "min", 3600: "h", 86400: "d"}
# Patterns stay text, for the re module to compile on first use: most programs pass plain numbers.
_NUMBER = r"[+-]?[0-9.,](?:[0-9.,]|[ _'](?=[0-9]))*+(?:e[+-]?[0-9]+)?"
_TERM = rf"({_NUMBER}) ?([^\W\d_]++) ?"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}([ _',.])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)([.,][0-9]+))?"


class _BadQuantity(Exception):
    """Text that cannot be parsed. The message says how to fix it, and `_read` adds the setting."""


def _normalize(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise _BadQuantity(f"that is longer than {MAX_TEXT} characters")
    return " ".join(text.lower().split())


def _number(text: str) -> float | None:
    """Reads `1.5`, `1,5`, `30 000` and `1,000,000`, and rejects the ambiguous `1,500`."""
    if not re.fullmatch(_NUMBER, text):
        return None
    grouped = re.fullmatch(_GROUPED, text)
    if grouped:
        mark, fraction = grouped.groups()
        if fraction or text.count(mark) > 1 or mark not in ".,":
            text = text.replace(mark, "")
        elif mark == ",":
            whole, decimal = text.replace(",", ""), text.replace(",", ".")
            raise _BadQuantity(f"the comma is ambiguous; write {whole} or {float(decimal):g}")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _seconds(text: str) -> float | None:
    bare = _number(text)
    if bare is not None or not re.fullmatch(f"(?:{_TERM})+", text):
        return bare
    total = 0.0
    for digits, unit in re.findall(_TERM, text):
        if unit not in _UNITS:
            raise _BadQuantity(f"unknown unit {unit!r}; use ms, s, min, h or d")
        amount = _number(digits)
        if amount is None:
            return None
        if digits.startswith("-"):  # the sign belongs to the whole of "-1m30s"
            return -math.inf if amount else None
        # Fifteen digits drop the product's rounding error, so that 14.2ms prints as 0.0142.
        total += amount if _UNITS[unit] == 1 else float(f"{amount * _UNITS[unit]:.15g}")
    return total


def _fraction(text: str) -> tuple[float | None, float | None]:
    """The amount and the seconds of `600/min`. A bare number is for one second."""
    head, slash, tail = text.replace(" per ", "/").partition("/")
    amount, tail = _number(head.strip()), tail.strip()
    if amount is None or not slash:
        return amount, 1.0
    return amount, _seconds(f"1{tail}" if tail.isalpha() else tail)


def _per_second(text: str) -> float | None:
    amount, period = _fraction(text)
    if amount is None:
        return None
    return amount / period if period and period > 0 else None


def _factor(text: str) -> float | None:
    return _number(re.sub(r"^[x×*] ?| ?[x×]$", "", text, count=1))


def _share(text: str) -> float | None:
    amount = _number(text.removesuffix("%").strip())
    return round(amount / 100, 12) if amount and text.endswith("%") else amount


_FORMS = {
    "factor": (_factor, "give a number"),
    "share": (_share, "give a share such as 0.5 or 50%"),
    "number": (_number, "give a number"),
    "duration": (_seconds, "give seconds, or a duration such as 250ms, 1.5s or 1m30s"),
    "rate": (_per_second, "give a number per second, or a rate such as 100/s, 600/min or 10/30s"),
    "quota": (_per_second, "give an amount and a period, such as 90000/min or 10/30s"),
}


def _read(form: str, setting: str, value: object, zero: bool) -> float:
    parse, advice = _FORMS[form]
    amount = None
    try:
        if isinstance(value, str):
            amount = parse(_normalize(value))
        elif isinstance(value, timedelta) and form == "duration":
            amount = value.total_seconds()
        elif isinstance(value, Number) and isinstance(value, SupportsFloat):
            amount = None if isinstance(value, bool) else float(value)
    except _BadQuantity as reason:
        raise bad_value(setting, value, str(reason)) from None
    except OverflowError:
        amount = math.inf
    if amount is None or math.isnan(amount):
        raise bad_value(setting, value, advice)
    if amount < 0 or not (amount or zero):
        raise bad_value(setting, value, "it cannot be negative" if zero else "it must be above 0")
    if math.isinf(amount):
        raise bad_value(setting, value, f"that is too large; give a finite {form}")
    return abs(amount)


def number(setting: str, value: object, *, zero: bool = True) -> float:
    """A finite number that is not negative."""
    return _read("number", setting, value, zero)


def factor(setting: str, value: object) -> float:
    """A number, which may be written as `2x` or `×2`."""
    return _read("factor", setting, value, zero=True)


def share(setting: str, value: object) -> float:
    """A number from 0 to 1, or a percentage such as `50%`."""
    amount = _read("share", setting, value, zero=True)
    if amount > 1:
        raise bad_value(setting, value, "give a share of at most 1, such as 0.99 or 99%")
    return amount


def duration(setting: str, value: object, *, zero: bool = True) -> float:
    """Seconds, from a number, a timedelta, or text such as `250ms` or `1m30s`."""
    return _read("duration", setting, value, zero)


def size(setting: str, value: object) -> float:
    """Bytes, from a number or from text such as `500kB` or `1.5 GiB`."""
    if not isinstance(value, str):
        return number(setting, value, zero=False)
    found = re.fullmatch(r"([^a-z]{1,40}?) ?(?:([kmgt])(i?))?(?:b|bytes)?", value.strip().lower())
    if not found:
        raise bad_value(setting, value, "give bytes, or a size such as 500kB, 20MB or 1.5GiB")
    amount, prefix, binary = found.groups()
    scale: int = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if prefix else 1
    return number(setting, amount, zero=False) * scale


class PerPeriod(float):
    """A rate in starts per second, which remembers the amount and the period that it was given as.

    "600/min" allows 600 in any minute, and so needs less of a margin than "10/s".
    """

    __slots__ = ("amount", "period")
    amount: float
    period: float

    def __new__(cls, amount: float, period: float) -> Self:
        self = super().__new__(cls, amount / period)
        self.amount, self.period = amount, period
        return self

    @property
    def text(self) -> str:
        """The amount and the period as a user writes them, such as "500/min"."""
        amount, seconds = (repr(it).removesuffix(".0") for it in (self.amount, self.period))
        return f"{amount}/{_PERIODS.get(self.period, f'{seconds}s')}"

    def __reduce__(self) -> tuple[type[Self], tuple[float, float]]:
        return type(self), (self.amount, self.period)


def rate(setting: str, value: object) -> float:
    """Starts per second, from a number or text such as `600/min` or `10/30s`."""
    per_second = _read_rate("rate", setting, value)
    if isinstance(value, str):
        amount, period = _fraction(_normalize(value))
        return PerPeriod(amount, period) if amount and period and period != 1 else per_second
    return value if isinstance(value, PerPeriod) else per_second


def whole_amount_and_period(rate: float) -> tuple[int, float]:
    """A rate as a whole number of starts in a period. 2.5 a second is 3 in 1.2 seconds."""
    amount, period = (rate.amount, rate.period) if isinstance(rate, PerPeriod) else (rate, 1.0)
    return math.ceil(amount), period * (math.ceil(amount) / amount)


def amount_and_period(setting: str, value: object) -> tuple[float, float]:
    """An amount and its period in seconds, from text such as `90000/min`."""
    if not (isinstance(value, str) and re.search(r"(?i)/|\sper\s", value)):
        raise bad_value(setting, value, _FORMS["quota"][1])
    _read_rate("quota", setting, value)
    amount, period = _fraction(_normalize(value))
    assert amount
    assert period
    return amount, period


def _read_rate(form: str, setting: str, value: object) -> float:
    per_second = _read(form, setting, value, zero=False)
    if math.isinf(1 / per_second):
        raise bad_value(setting, value, "that is too small to ever start anything")
    return per_second
