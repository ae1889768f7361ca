"""Reads from an error response whether the server acted, and whether later requests can succeed."""

import re

from letup.core.verdict import Fatal, Verdict
from letup.http.dialects.response import Response
from letup.http.resending import is_refusal

# With 521 and 523, Cloudflare says that it could not reach the server.
_NOT_ACCEPTED = frozenset({*range(400, 500), 521, 523})
# The 503s of Envoy, Varnish and Heroku, for a server behind them that failed halfway.
_FAILED_BEHIND_PROXY = re.compile(
    "reset reason: (?!.*(?:connection failure|connection timeout|overflow))"
    "|Backend fetch failed|first byte timeout|backend read error|application-error\\.html"
)


def was_turned_away(response: Response) -> bool:
    """Whether the server did not act on a request that failed for now.

    A 503 counts, since that is how nginx and HAProxy enforce their limits.
    """
    if is_refusal(response) or response.status in _NOT_ACCEPTED:
        return True
    return response.status == 503 and not _FAILED_BEHIND_PROXY.search(response.text)


def fatal_reason(response: Response, verdict: Verdict) -> str | None:
    """Why every later request would fail too, if it would."""
    if isinstance(verdict, Fatal) or response.status == 402:
        return "says that the balance or a spending limit is used up"
    if response.status == 401 or "API_KEY_INVALID" in response.strings("error.details.reason"):
        return "rejects the credentials"
    return None
