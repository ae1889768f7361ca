"""Calls drawn at random with numpy, from the definitions alone, to hold plans against."""

from typing import NamedTuple

import numpy as np


class Drawn(NamedTuple):
    waits: list
    """For each retry, the waits of the calls that made it."""
    totals: np.ndarray
    last_start: np.ndarray


def draw_calls(policy, calls, after=None, *, instant=False, seed=1):
    random = np.random.default_rng(seed)
    cap, deadline = (np.inf if limit is None else limit for limit in (policy.cap, policy.deadline))
    attempt = 0 if instant else policy.timeout or 0
    now, start = np.full(calls, float(min(attempt, deadline))), np.zeros(calls)
    drawn, going, waits = np.full(calls, policy.initial), np.ones(calls, bool), []
    while going.any() and len(waits) != policy.retries:
        share = random.random(calls)
        if policy.jitter == "decorrelated":
            drawn = np.minimum(cap, policy.initial + (3 * drawn - policy.initial) * share)
        else:
            nominal = min(cap, policy.initial * policy.multiplier ** len(waits))
            fixed = {"none": 1, "equal": 0.5, "full": 0}[policy.jitter]
            drawn = nominal * (fixed + (1 - fixed) * share)
        wait = np.maximum(drawn, (after or 0) * (1 + policy.retry_after_jitter * share))
        going &= now + wait < deadline
        start = np.where(going, now + wait, start)
        now = np.where(going, np.minimum(start + attempt, deadline), now)
        waits.append(wait[going])
    return Drawn(waits, now, start)
