"""The price of tokens, as the user gives it."""

import re
from collections.abc import Mapping
from math import floor, log10
from typing import NamedTuple

from letup.errors import bad_value

_PER = 1_000_000
_AMOUNT = re.compile(r"[$€£]? *([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)(e-?[0-9]{1,2})?")
_HOW = "give the prices of a million tokens, with a decimal point, as in input=0.15,output=0.60"


class Price(NamedTuple):
    """What a million tokens cost, in any currency."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / _PER


def parse_price(given: str | Mapping[str, float]) -> Price:
    """Reads `input=0.15,output=0.60`, or a mapping. Both are needed, so that none is forgotten."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(amount)) for name, amount in given.items()]
    else:
        pairs = [it.partition("=")[::2] for it in re.split(r"[,;]|\s+(?=[io])", str(given)) if it]
    prices = {name.strip().lower(): _amount(amount) for name, amount in pairs}
    input_price, output_price = prices.get("input"), prices.get("output")
    if len(pairs) == 1 and input_price is not None:
        raise bad_value("price", given, "add the price of output, or output=0 if there is none")
    if len(pairs) != 2 or input_price is None or output_price is None:
        raise bad_value("price", given, _HOW)
    return Price(input_price, output_price)


def parse_cap(given: str | float) -> float:
    if (amount := _amount(str(given))) is None:
        raise bad_value("max_spend", given, "give an amount in the currency of --price, such as 5")
    return amount


def _amount(text: str) -> float | None:
    found = _AMOUNT.fullmatch(text.strip())
    return float(found[1] + (found[2] or "")) if found else None


def money(amount: float) -> str:
    """An amount with two decimals, or as many more as two significant digits need."""
    places = min(max(1 - floor(log10(amount)), 2), 9) if amount > 0 else 2
    return f"{amount:,.{places}f}"
