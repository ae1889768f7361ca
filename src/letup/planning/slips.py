"""Asks about typed values that are valid, but were probably meant in another unit."""

import re
from collections.abc import Iterator, Mapping

from letup import formatting
from letup.planning.resources import rules

# A decimal needs no last zero, so the point in 1.500 may separate thousands.
_POINT_FOR_THOUSANDS = r"([1-9]\d{0,2})\.(\d\d0)( ?[a-z]*)"


def questions(typed: Mapping[str, object]) -> Iterator[str]:
    """A sentence for each such flag. `typed` has each flag's text, by its name in Python."""
    least = rules()["maybe_milliseconds"]
    for name, value in typed.items():
        flag, text = f"--{name.replace('_', '-')}", str(value).strip()
        if parts := re.fullmatch(_POINT_FOR_THOUSANDS, text):
            read, other = f"{float(text.removesuffix(parts[3])):g}", parts[1] + parts[2]
            yield f"{flag} {text} is {read}{parts[3]}: if you mean {other}{parts[3]}, write that"
        elif name in least and re.fullmatch(r"[0-9]{1,15}", text) and int(text) >= least[name]:
            read = formatting.duration(int(text))
            yield f"{flag} {text} is {read}: write {text}ms if you mean that, or else {text}s"
