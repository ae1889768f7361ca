"""The wait before a retry. Each jitter is a uniform draw between two bounds, cut at the cap."""

from math import exp, inf, log
from sys import float_info

from letup.policy import Policy

DECORRELATED_GROWTH = 3


def cap_of(policy: Policy) -> float:
    """The longest wait; infinite if the policy has no cap."""
    return inf if policy.cap is None else policy.cap


def _capped(policy: Policy, wait: float) -> float:
    return wait if policy.cap is None or wait < policy.cap else policy.cap


def nominal(policy: Policy, retry: int) -> float:
    """min(cap, initial × multiplier^(retry-1)); infinite when it is too large for a float."""
    if policy.initial == 0 or policy.multiplier == 1:
        return policy.initial
    try:
        grown: float = policy.initial * policy.multiplier ** (retry - 1)
    except OverflowError:
        grown = _by_logarithm(policy, retry)
    return _capped(policy, grown)


def _by_logarithm(policy: Policy, retry: int) -> float:
    """The power alone overflows a few retries before its product with a small initial does."""
    try:
        return exp(log(policy.initial) + (retry - 1) * log(policy.multiplier))
    except OverflowError:
        return inf


def bounds(policy: Policy, retry: int, previous: float | None = None) -> tuple[float, float]:
    """The ends of the uniform draw. Only a decorrelated draw can pass the cap, and is then cut."""
    if policy.jitter == "decorrelated":
        last = policy.initial if previous is None or previous < policy.initial else previous
        return policy.initial, DECORRELATED_GROWTH * last
    high = nominal(policy, retry)
    if policy.jitter == "full":
        return 0.0, high
    return (high / 2 if policy.jitter == "equal" else high), high


def backoff(policy: Policy, retry: int, previous: float | None, draw: float) -> float:
    """The wait before retry number `retry`, always finite, for a `draw` in [0, 1)."""
    low, high = bounds(policy, retry, previous)
    if high == inf:
        low, high = min(low, float_info.max), float_info.max
    return _capped(policy, low + (high - low) * draw)
