"""Names the flag that would help with a failed request."""

from letup.core.retry.state import StopReason
from letup.core.verdict import Throttled, Verdict

GAVE_UP = "--patience sets how long to wait for an origin to recover."
STALLED = "--stall-timeout sets how long to wait for a slow server."
TIMED_OUT = "--timeout and --deadline set the time limits."
PROXY = "The proxy comes from http_proxy, https_proxy or all_proxy in the environment."
DEAD_HOST = (
    "It never responded, so it got only a few attempts. --patience 60s waits for such hosts."
)

_BY_REASON = {
    StopReason.RETRIES: "--retries allows more attempts.",
    StopReason.DEADLINE: "--deadline allows more time.",
    StopReason.RETRY_AFTER: "--max-retry-after allows a longer wait.",
    StopReason.BUDGET: "--no-budget removes the limit on the share of retries.",
    StopReason.BREAKER: "--no-breaker keeps trying after repeated failures.",
}
_THROTTLED = "--rate or --concurrency slows the requests, and --retries allows more attempts."


def for_stop(stop: StopReason, verdict: Verdict = None) -> str | None:
    """The hint for a row whose policy allowed no more attempts."""
    if stop is StopReason.RETRIES and isinstance(verdict, Throttled):
        return _THROTTLED
    return _BY_REASON.get(stop)
