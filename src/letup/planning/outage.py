"""Whether a call outlasts an outage, which begins with its first attempt.

A service that is down either fails each attempt at once, or hangs until the attempt times out.
Neither is always the worse: quick failures use up the retries, and slow ones the deadline. A
service that hangs sends no Retry-After.
"""

from collections.abc import Iterator
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

from letup.core.retry.backoff import cap_of
from letup.planning.assumptions import Assumptions
from letup.planning.convolution import ConvolvedWaits
from letup.planning.sampling import SampledWaits, is_sampled
from letup.planning.schedule import MAX_RETRIES
from letup.planning.waits import ends_at_once
from letup.policy import Policy

_ROUNDING = 1e-12  # ten waits of 0.1 s add up to slightly under 1 s
_RETRIES_TO_CAP = 6


class Survival(NamedTuple):
    """The chance that some attempt starts after the outage, and in time to end, in each case."""

    at_once: float
    hanging: float


def survival(policy: Policy, assumptions: Assumptions) -> Survival:
    retries = MAX_RETRIES if policy.retries is None else min(policy.retries, MAX_RETRIES)
    cases = (chances(policy, assumptions, hanging) for hanging in (False, True))
    return Survival(*(max(islice(case, retries + 1)) for case in cases))


def time_needed(policy: Policy, assumptions: Assumptions) -> float:
    """The deadline that a call needs, besides one wait, however long its failures take.

    That is the outage, an attempt that hangs just as it ends, the cooldown of a breaker that makes
    calls wait, and an attempt that succeeds.
    """
    cooldown = policy.breaker.cooldown if policy.breaker and policy.breaker.wait else 0
    return (assumptions.outage or 0) + (policy.timeout or 0) + cooldown + (assumptions.latency or 0)


def retries_needed(policy: Policy, assumptions: Assumptions, most: int) -> int | None:
    """The fewest retries that reach the confidence in both cases, if `most` are enough.

    With no timeout, no count helps against a hang, and only the other case is considered.
    """
    needed = 0
    for hanging in (False, True) if policy.timeout else (False,):
        each = enumerate(islice(chances(policy, assumptions, hanging), most + 1))
        enough = next((n for n, chance in each if chance >= assumptions.confidence), None)
        if enough is None:
            return None
        needed = max(needed, enough)
    return needed


def chances(policy: Policy, assumptions: Assumptions, hanging: bool) -> Iterator[float]:
    """The chance of outlasting the outage with 0, 1, 2... retries, until it stops rising."""
    outage, client = assumptions.outage, assumptions.client
    after = None if hanging else assumptions.after
    yield float(not outage)
    last_start = (policy.deadline or inf) - (assumptions.latency or 0)
    if not outage or last_start <= outage:
        return
    if policy.timeout is None if hanging else ends_at_once(policy, after):
        return
    policy = policy.replace(
        timeout=policy.timeout if hanging else None, deadline=policy.deadline and last_start
    )
    calls: SampledWaits | ConvolvedWaits
    if is_sampled(policy, client):
        # The sample does not depend on `retries`, so that a proposed count gets the same chance.
        longest = max(cap_of(policy), after or 0) + (policy.timeout or 0)
        at_cap = min(outage / longest, MAX_RETRIES) if longest else MAX_RETRIES
        calls = SampledWaits(policy, after, client, _RETRIES_TO_CAP + int(2 * at_cap))
    else:
        calls = ConvolvedWaits(policy, after, client)
    for chance in accumulate(calls.outlasting(outage * (1 - _ROUNDING))):
        # This rounds away the grid's error, so that a certainty is exactly 1.
        yield min(max(round(chance, 7), 0.0), 1.0)
