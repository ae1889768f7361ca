"""Shows a workbook's number or date as its format says, such as 123 under `000000` as 000123.

The text is that of Excel in English, with three exceptions. The two date formats that follow the
reader's own settings give ISO 8601. A number with no format keeps all its digits. So does one whose
format is scientific or a fraction.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(
    r'"[^"]*"?|[\\_*].|\[[^\]]*\]?|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.I | re.S
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_PADDING = {"0": "0", "#": "", "?": ""}
"""What each placeholder shows where the number has no digit."""
_LONGEST_FORMAT = 255
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)
_DAY_ZERO = datetime(1899, 12, 30)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"

Tokens = tuple[str, ...]


def formatted(value: object, number_format: str) -> str:
    """The text of a cell that does not hold text."""
    if isinstance(value, bool):
        return str(value).upper()
    sections = _sections(_LOCAL_DATES.get(number_format, number_format))
    if isinstance(value, int | float) and abs(value) < 1e308:
        return _number(value, sections).strip()
    if isinstance(value, date | time | timedelta):
        return _time(value, sections[0]).strip()
    return str(value)


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[Tokens]:
    """The parts for positive numbers, negative ones and zero, as far as the format has them."""
    sections: list[Tokens] = [()]
    for token in _TOKEN.findall(number_format[:_LONGEST_FORMAT] or "General"):
        if token == ";":
            sections.append(())
        else:
            sections[-1] += (token,)
    return [it for it in sections[:3] if "@" not in it] or [("General",)]


def _literal(token: str) -> str:
    """The text of a token that is no placeholder. Colours and spacing have none."""
    match token[0]:
        case '"':
            return token.strip('"')
        case "\\":
            return token[1:]
        case "[":
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
        case "_" | "*":
            return ""
    return token


def _section_for(value: float, sections: list[Tokens]) -> tuple[Tokens, bool]:
    """The section that shows a number, and whether a minus sign goes before it."""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, it)), None) for it in sections]
    if any(conditions):
        for section, condition in zip(sections, conditions, strict=True):
            if not condition or _COMPARISONS[condition[1]](value, float(condition[2])):
                return section, value < 0 and "-" not in section[:2]
        return ("General",), value < 0
    if value < 0 and len(sections) > 1:
        return sections[1], False
    return sections[2 if value == 0 and len(sections) > 2 else 0], value < 0


def _number(value: float, sections: list[Tokens]) -> str:
    tokens, negative = _section_for(value, sections)
    amount = Decimal(abs(value) if isinstance(value, int) else f"{abs(value):.15g}")
    places = [place for place, token in enumerate(tokens) if token in _PADDING]
    is_fraction = places and "/" in tokens[places[0] : places[-1] + 2] and "?" in tokens
    if is_fraction or any(token.lower() in ("e+", "e-") for token in tokens):
        return f"{'-' * (value < 0)}{amount:f}"
    if not places:
        texts = (f"{amount:f}" if it.lower() == "general" else _literal(it) for it in tokens)
        return "-" * negative + "".join(texts)
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole_places = [it for it in places if it < point]
    decimal_places = places[len(whole_places) :]
    last_whole = max(whole_places, default=0)
    grouped = "," in tokens[places[0] : last_whole]
    thousands = re.match(",*", "".join(tokens[places[-1] + 1 :]))
    amount = amount.scaleb(2 * tokens.count("%") - 3 * len(thousands[0] if thousands else ""))
    amount = amount.quantize(Decimal(1).scaleb(-len(decimal_places)), context=_ROUNDING)
    whole, _, decimals = f"{amount:f}".partition(".")
    whole, decimals = whole.lstrip("0"), decimals.rstrip("0")

    shown = ["" if it == "," else _literal(it) for it in tokens]
    for index, place in enumerate(decimal_places):
        shown[place] = decimals[index : index + 1] or _PADDING[tokens[place]]
    for place in reversed(whole_places):
        shown[place], whole = whole[-1:] or _PADDING[tokens[place]], whole[:-1]
    first = min(places[0], point)
    shown[first] = whole + shown[first]
    if grouped:
        digits = "".join(shown[first : last_whole + 1])
        shown[first : last_whole + 1] = [re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", digits)]
    return "-" * (negative and bool(amount)) + "".join(shown)


def _time(value: date | time | timedelta, tokens: Tokens) -> str:
    if isinstance(value, timedelta):
        moment = _DAY_ZERO + abs(value)
    elif isinstance(value, time):
        moment = datetime.combine(_DAY_ZERO, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [it.lower() for it in tokens]
    fields = [(place, it.lstrip("[")[0]) for place, it in enumerate(codes) if _is_field(it)]
    if not fields:
        return str(value)
    if "0" not in codes and moment.microsecond >= 500_000:
        moment += timedelta(seconds=1)
    letters = f" {''.join(letter for _, letter in fields)} "
    shown, decimals = list(map(_literal, tokens)), iter(f"{moment.microsecond:06}")
    twelve_hours = "am/pm" in codes or "a/p" in codes
    for index, (place, _) in enumerate(fields):
        # An m is minutes after hours or before seconds, and otherwise the month.
        is_minutes = letters[index] == "h" or letters[index + 2] == "s"
        shown[place] = _field(codes[place], moment, is_minutes, twelve_hours)
    for place, code in enumerate(codes):
        if code in ("am/pm", "a/p"):
            shown[place] = tokens[place].split("/")[moment.hour >= 12]
        elif code == "0":
            shown[place] = next(decimals, "0")
    return "-" * (isinstance(value, timedelta) and value.days < 0) + "".join(shown)


def _is_field(code: str) -> bool:
    return bool(re.fullmatch(r"[ymdhs]+|\[(?:h+|m+|s+)\]", code))


def _field(code: str, moment: datetime, is_minutes: bool, twelve_hours: bool) -> str:
    letter, width = code[0], len(code)
    if letter == "[":
        elapsed = (moment - _DAY_ZERO) // timedelta(seconds=_SECONDS[code[1]])
        return str(elapsed).zfill(width - 2)
    if letter == "y":
        return f"{moment.year:04}"[-2 if width < 3 else -4 :]
    if letter in "md" and width > 2:
        names, index = (_MONTHS, moment.month - 1) if letter == "m" else (_DAYS, moment.weekday())
        return names.split()[index][: {3: 3, 5: 1}.get(width)]
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    minute_or_month = moment.minute if is_minutes else moment.month
    numbers = {"d": moment.day, "h": hour, "m": minute_or_month, "s": moment.second}
    return str(numbers[letter]).zfill(min(width, 2))
