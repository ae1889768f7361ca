"""Finds the letup policy whose waits are nearest to those of another client."""

from itertools import islice
from math import inf, sqrt

from letup.core.retry.backoff import cap_of
from letup.planning.clients import OtherClient
from letup.planning.waits import Wait, waits
from letup.policy import Policy

_RETRIES_COMPARED = 10
_RANGE = 1e9
_HALVINGS = 30


def nearest_policy(policy: Policy, client: OtherClient) -> Policy:
    """The policy with `initial` and `cap` scaled to give the client's mean total wait."""

    def first_waits(policy: Policy, client: OtherClient | None) -> list[Wait]:
        retries = min(policy.retries or _RETRIES_COMPARED, _RETRIES_COMPARED)
        return list(islice(waits(policy, None, client), retries))

    theirs = first_waits(policy, client)
    total = sum(wait.mean for wait in theirs)
    if theirs == first_waits(policy, None) or total == inf:
        return policy
    if not total:
        return policy.replace(initial=0)
    if policy.cap is not None:
        at_cap = policy.replace(initial=policy.cap)
        their_mean, our_mean = (
            list(islice(waits(at_cap, None, c), 2))[1].mean for c in (client, None)
        )
        policy = policy.replace(initial=0, cap=_two_digits(policy.cap * (their_mean / our_mean)))
    low, high = total / _RANGE, min(total * 2, cap_of(policy))
    for _ in range(_HALVINGS):
        middle = min(sqrt(low) * sqrt(high), high)
        ours = sum(wait.mean for wait in first_waits(policy.replace(initial=middle), None))
        low, high = (middle, high) if ours < total else (low, middle)
    return policy.replace(initial=min(_two_digits(high), cap_of(policy)))


def _two_digits(seconds: float) -> float:
    return float(f"{seconds:.2g}")
