"""Parses the dates in response headers into Unix times."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime


def http_date(text: str) -> float | None:
    """Parses any of HTTP's three date forms. Returns None for anything else."""
    from email.utils import parsedate_tz  # it takes longer to import than many downloads take

    try:
        if (parts := parsedate_tz(text)) is None:
            return None
        # The seconds are added apart, because `datetime` rejects a leap second.
        return datetime(*parts[:5], tzinfo=UTC).timestamp() + parts[5] - (parts[9] or 0)
    except (ValueError, OverflowError, IndexError):
        return None


def _iso_date(text: str) -> float | None:
    if not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]", text):
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def sent_at(headers: Mapping[str, str]) -> float:
    """The response's `Date`, so that a wrong local clock does no harm; without one, the time."""
    date = http_date(headers.get("date", ""))
    return time.time() if date is None else date


def time_until(date: str, headers: Mapping[str, str]) -> float | None:
    """The seconds from the response to an HTTP or RFC 3339 date, or 0 if that has passed."""
    moment = http_date(date)
    if moment is None:
        moment = _iso_date(date.strip())
    return None if moment is None else max(moment - sent_at(headers), 0.0)
