"""The HTTP facts that the classifier, the plan's findings and the generated code all go by."""

import re
from collections.abc import Iterable

from letup.errors import bad_value

Statuses = Iterable[int | str] | int | str

TRANSIENT_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504, *range(520, 525), 529})
"""Statuses that are retried by default. 429 is throttling, and the others are failures.

A proxy such as Cloudflare sends 520 to 524 when it cannot get a response from the origin server.
Some APIs send 529 when they are overloaded.
"""

OVERLOAD_STATUSES = frozenset({408, 429, 502, 503, 504, 520, 521, 522, 523, 524, 529})
"""Statuses that too much load can cause. A 500 is more often a fault in one resource."""

LIMIT_STATUSES = frozenset({429, 503, 529})
"""Statuses with which a limiter refuses a request. nginx's, for one, sends 503 by default."""

KEYED_STATUS = 409
"""Transient only for a request with an idempotency key, whose first copy may still be running."""

IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", "QUERY"})
"""Methods that a client may repeat: those of RFC 9110, and QUERY, a read that has a body."""


def parse_statuses(setting: str, given: Statuses | None) -> set[int]:
    """Reads one status or several, as numbers or as text such as `"429, 503"`."""
    if given is None:
        return set()
    items = [given] if isinstance(given, str | bytes) or not isinstance(given, Iterable) else given
    found = set()
    for item in items:
        for word in re.split("[ ,;]+", item.strip(" ,;")) if isinstance(item, str) else [item]:
            status = int(word) if isinstance(word, str) and re.fullmatch("[0-9]{3}", word) else word
            if not isinstance(status, int) or not 100 <= status <= 599:
                raise bad_value(setting, word, "give an HTTP status from 100 to 599, such as 503")
            found.add(int(status))
    return found
