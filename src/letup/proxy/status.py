"""The proxy's figures, for the live view and as JSON."""

from heapq import nlargest
from time import perf_counter
from typing import Any

from letup.batch.progress import PROBE, SHOWN_ORIGINS, OriginProgress, Progress
from letup.proxy.limits import CredentialLimit
from letup.proxy.options import ProxyOptions

PATH = "/.letup/status"

OUTCOMES = ("answered", "turned away", "abandoned", "failed", "in doubt")
ANSWERED, TURNED_AWAY, ABANDONED, FAILED, IN_DOUBT = OUTCOMES


class ProxyCounters:
    """Counts the requests, how they end, the attempts that they take, and the bytes of answers."""

    def __init__(self) -> None:
        self.began = perf_counter()
        self.requests = self.attempts = self.retries = self.bytes = 0
        self.outcomes = dict.fromkeys(OUTCOMES, 0)

    @property
    def running(self) -> int:
        return self.requests - sum(self.outcomes.values())

    def figures(self) -> list[str]:
        """The counts above 0 that the live view has no place of its own for."""
        counts = {
            "sent again": self.retries,
            **{it: self.outcomes[it] for it in (TURNED_AWAY, ABANDONED)},
        }
        return [f"{count:,} {name}" for name, count in counts.items() if count]


def as_json(
    options: ProxyOptions, counters: ProxyCounters, limits: list[CredentialLimit]
) -> dict[str, Any]:
    """The figures for `PATH`. Times are in seconds."""
    return {
        "upstream": options.upstream,
        "seconds": perf_counter() - counters.began,
        "requests": counters.requests,
        **{name.replace(" ", "_"): count for name, count in counters.outcomes.items()},
        "waiting": sum(it.waiting for it in limits),
        "in_flight": sum(it.in_flight for it in limits),
        "attempts": counters.attempts,
        "retries": counters.retries,
        "bytes": counters.bytes,
        "credentials": [_credential_as_json(it) for it in limits],
    }


def progress(
    options: ProxyOptions, counters: ProxyCounters, limits: list[CredentialLimit]
) -> Progress:
    """The figures for the live view, with a line for each of the busiest credentials."""
    busiest = set(nlargest(SHOWN_ORIGINS, limits, key=lambda it: it.requests))
    return Progress(
        seconds=perf_counter() - counters.began,
        rows=counters.requests,
        complete=False,
        done=counters.requests - counters.running,
        outcomes=dict(counters.outcomes),
        bytes=counters.bytes,
        origins=[_credential_progress(options, it) for it in limits if it in busiest],
        more_origins=len(limits) - len(busiest),
        least_left=0,
        figures=counters.figures(),
    )


def _credential_as_json(limit: CredentialLimit) -> dict[str, Any]:
    now = limit.snapshot()
    return {
        "name": limit.label,
        "waiting": limit.waiting,
        "in_flight": limit.in_flight,
        "concurrency": now.concurrency,
        "rate": now.rate,
        "found_limit": now.found_limit,
        "paused": now.paused,
        "next_start": min(now.wait, 1e10),  # JSON has no infinity
    }


def _credential_progress(options: ProxyOptions, limit: CredentialLimit) -> OriginProgress:
    now, since = limit.snapshot(), limit.unanswered_since
    return OriginProgress(
        name=limit.label,
        left=limit.requests,
        in_flight=limit.in_flight,
        rate=now.rate,
        limit=None if now.concurrency == options.policy.concurrency else now.concurrency,
        found_limit=now.found_limit,
        paused_for=now.paused,
        down_for=perf_counter() - since if since and limit.requests else None,
        limited=False,
        gives_up_in=None,
        proxy_failed=False,
        waits_for=PROBE if since else "limit",
        wait=now.wait,
    )
