"""The one rule on whether a request may be sent again, for everything in letup that sends one.

It may if its method is idempotent, if the next attempt is known to carry the same key, or if the
server did not act on it. Any other request that failed is in doubt.
"""

import re
from contextvars import ContextVar
from dataclasses import dataclass

from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.core.verdict import FailureVerdict, with_repeat_safety
from letup.http.dialects.response import Meaning, Response
from letup.http.statuses import signal_of

KEY_HEADER = "Idempotency-Key"
SDK_RETRY_COUNT = "x-stainless-retry-count"
"""The header in which the model APIs' SDKs count their own retries of a request."""
DO_NOT_RETRY = {"X-Should-Retry": "false"}
"""The header with which a response stops those retries."""

# Servers send 408 and 499 when they have given up on work that they began.
_REJECTIONS = frozenset(range(400, 499)) - {408} | {301, 307, 308, 501, 505, 511}
_CLOUDFLARE_COULD_NOT_CONNECT = frozenset({521, 523, 525, 526})
_GATEWAY = re.compile(
    "nginx|openresty|tengine|kong|apisix|varnish|envoy|haproxy|traefik|caddy|apache|squid|^ats"
    "|cloudflare|cloudfront|akamai|awselb|fastly|gateway|proxy|frontend",
    re.IGNORECASE,
)
_GATEWAY_HEADERS = frozenset({"via", "x-varnish", "x-cache", "x-served-by"})
_GATEWAY_WORDS = re.compile(r"\A\s*<|(?i:backend|upstream|gateway|first byte)")


@dataclass(slots=True)
class RequestInfo:
    """The facts that decide whether a request may be sent again.

    Attributes:
        request: The caller's own request, before any redirect. None if it is unknown.
        method: Its method, in upper case.
        keyed: Whether the next attempt is known to carry the same idempotency key.
        assume_idempotent: Whether the user declared every request safe to repeat.
        retry_refused: False if the user wants a refused request not to be sent again.
        earlier_tries: Whether an SDK may have sent it before, with an outcome that is not known.
    """

    request: object
    method: str | None
    keyed: bool = False
    assume_idempotent: bool = False
    retry_refused: bool = True
    earlier_tries: bool = False

    @property
    def idempotent(self) -> bool:
        return self.assume_idempotent or self.method in IDEMPOTENT_METHODS

    def is_harmless(self, *, not_acted: bool = False) -> bool:
        """Applies the rule: whether sending the request again can have no second effect."""
        return self.idempotent or self.keyed or (not_acted and not self.earlier_tries)

    def judge(
        self, failure: FailureVerdict, *, unsent: bool = False, refused: bool = False
    ) -> FailureVerdict:
        """The failure, with `repeat` turned off unless the request may be sent again."""
        return with_repeat_safety(
            failure,
            repeat=self.is_harmless(not_acted=unsent or (refused and self.retry_refused)),
            harmless=self.is_harmless(not_acted=unsent or refused),
            known=self.method is not None,
        )


current_request: ContextVar[RequestInfo | None] = ContextVar("letup.current_request", default=None)
"""The request being classified. An adapter sets it, since an error may not know its request."""


def is_refusal(response: Response) -> bool:
    """Whether the response shows that the server did not act on the request."""
    if response.after_output:
        return False
    signal = signal_of(response)
    if signal is None and response.problem and response.status == 400:
        return False  # an error in a 2xx that has no code says nothing of what was done
    if signal is None:
        return response.status in _REJECTIONS or response.status in _CLOUDFLARE_COULD_NOT_CONNECT
    if response.status == 503 and signal.by_convention:
        return not _may_be_from_gateway(response)
    return signal.meaning is not Meaning.TRANSIENT


def _may_be_from_gateway(response: Response) -> bool:
    """Whether a gateway may have sent this 503, as it does when its server fails halfway."""
    headers = response.headers
    return bool(
        not (response.complete or headers.get("content-length") == "0")
        or _GATEWAY.search(headers.get("server", ""))
        or not _GATEWAY_HEADERS.isdisjoint(headers)
        or "html" in headers.get("content-type", "")
        or _GATEWAY_WORDS.search(response.text)
    )
