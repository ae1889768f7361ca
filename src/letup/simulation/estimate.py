"""Estimates the size of a run, so that one too large or endless is rejected before it starts."""

from math import inf, ulp

from letup.core.verdict import SUCCESS, TRANSIENT, FailureVerdict
from letup.errors import InputError
from letup.formatting import duration
from letup.policy import Policy
from letup.simulation.engine.call import Response, SimCall
from letup.simulation.engine.client import run_batch
from letup.simulation.engine.event_loop import HORIZON

MAX_ATTEMPTS = 50_000_000
MAX_CALLS = 2_000_000

_SAMPLE = 1_000


def failing(
    policy: Policy, seconds: float, each: float, failure: FailureVerdict = TRANSIENT
) -> tuple[float, float]:
    """Estimates the attempts and seconds of one call whose attempts all fail for `seconds`.

    It simulates the first attempts, each lasting `each`, and extrapolates from their rate.
    """
    starts: list[float] = []

    def serve(call: SimCall, now: float) -> tuple[float, Response]:
        starts.append(now)
        enough = now >= seconds or len(starts) == _SAMPLE
        return (now, SUCCESS) if enough else (now + each, failure)

    [call] = run_batch(policy, serve, 1)
    if len(starts) < _SAMPLE:
        return len(starts), max(min(call.ended, HORIZON), min(each, policy.timeout or inf))
    gap = (starts[-1] - starts[_SAMPLE // 2 - 1]) / (_SAMPLE // 2) or ulp(starts[-1])
    by_time = max(min(seconds, policy.deadline or inf, HORIZON) - starts[-1], 0) / gap
    more = by_time if policy.retries is None else min(by_time, policy.retries + 1 - _SAMPLE)
    return _SAMPLE + more, starts[-1] + more * gap


def failing_together(
    policy: Policy, seconds: float, each: float, failure: FailureVerdict = TRANSIENT
) -> tuple[float, float]:
    """Like `failing`, but a shared budget or breaker may end each call at its first attempt."""
    lone = policy.replace(retries=0) if policy.budget or policy.breaker else policy
    return failing(lone, seconds, each, failure)


def check_ends(policy: Policy, each: float, reason: str) -> None:
    """Raises `InputError` if the policy never gives up. `reason` is why no attempt can succeed."""
    if policy.retries is None and policy.deadline is None:
        attempts, seconds = failing(policy, inf, each)
        if attempts >= _SAMPLE or seconds >= HORIZON:
            raise InputError(
                f"this run could never end: {reason}, and the policy never gives up; "
                "set retries or a deadline"
            )


def check_timeout(policy: Policy, latency: float) -> None:
    """Raises `InputError` if every attempt would time out, and the policy never gives up."""
    if policy.timeout is not None and policy.timeout <= latency:
        reason = f"a response takes {duration(latency)}, the timeout is {duration(policy.timeout)}"
        check_ends(policy, latency, reason)


def check_attempts(attempts: float, limit: int, verb: str) -> None:
    if attempts > limit:
        raise InputError(
            f"this run {verb} past the limit of {limit:,} attempts: "
            "ask for fewer clients, fewer retries, longer waits or a shorter outage"
        )
