"""The search for a policy that outlasts an outage, and notices promptly when it ends.

The goal decides most settings:

- the deadline is the time allowed, and the jitter is equal, whose waits vary the least;
- the cap bounds how late a call notices that the service is back. It also leaves room before the
  deadline for an attempt that hangs just as the outage ends, so the policy holds however long
  failures take;
- the multiplier is 2 or 3, so that the delay after a short outage is in proportion to it.

Of the policies that remain, the search takes the fewest retries, and then the shortest waits.
"""

from itertools import islice
from math import inf
from typing import NamedTuple

from letup.errors import PolicyError
from letup.formatting import duration
from letup.planning.assumptions import Assumptions
from letup.planning.checks import timeout_for
from letup.planning.outage import chances, retries_needed
from letup.planning.resources import rules
from letup.planning.round_times import round_down, round_up
from letup.planning.schedule import MAX_RETRIES
from letup.planning.waits import waits
from letup.policy import Policy

_MEAN_SHARE = 0.75
"""The mean of a wait with equal jitter, as a share of its longest."""


class Recovery(NamedTuple):
    """The time from the end of an outage to the next attempt, if attempts fail at once."""

    outage: float
    mean: float
    max: float


def best_policy(
    assumptions: Assumptions, within: float | None, first: float, longest: float | None = None
) -> Policy:
    """Finds the policy with the fewest retries that outlasts the assumed outage.

    `within` limits the whole call, `first` the first wait, and `longest` every wait.
    """
    outage, latency = assumptions.outage or 0.0, assumptions.latency or 0.0
    usual = rules()["usual"]
    within = within or round_up(outage + max(outage / 2, usual["cap"], 4 * latency))
    timeout = timeout_for(latency) or min(usual["timeout"], round_down((within - outage) / 3))
    needed = outage + max(timeout, 0) + latency
    if within <= needed:
        why = f", an attempt that times out and one of {duration(latency)}" if latency else ""
        raise PolicyError(
            f"{duration(within)} is no time for an outage of {duration(outage)}{why}: "
            f"raise --within above {duration(needed)}, or lower --outage"
        )
    if within == inf:
        raise PolicyError("the deadline would be too large a number: lower --outage")
    cap = min(round_down(within - needed), longest or max(round_down(outage / 4), first))

    def policy(multiplier: float, cap: float) -> Policy:
        shape = Policy(initial=min(first, cap), multiplier=multiplier, cap=cap, jitter="equal")
        return shape.replace(timeout=timeout, deadline=within)

    possible = outage <= _MEAN_SHARE * cap * MAX_RETRIES
    retries = possible and retries_needed(policy(3, cap), assumptions, MAX_RETRIES)
    if not retries:
        raise PolicyError(
            f"waits of at most {duration(cap)} take over {MAX_RETRIES:,} retries to outlast "
            f"{duration(outage)}: raise {'--longest' if cap == longest else '--within'}, "
            "or lower --outage"
        )
    multiplier = 2 if retries_needed(policy(2, cap), assumptions, retries) else 3
    while retries_needed(policy(multiplier, lower := round_down(0.99 * cap)), assumptions, retries):
        cap = lower
    return policy(multiplier, cap).replace(retries=retries)


def recoveries(policy: Policy, outage: float) -> list[Recovery]:
    """How promptly the policy notices the end of a blip, of a shorter outage, and of this one."""
    quarter = round_down(outage / 4)
    lengths = [length for length in (rules()["blip"], quarter) if length <= outage / 2]
    return [_recovery(policy, length) for length in sorted({*lengths, outage})]


def _recovery(policy: Policy, outage: float) -> Recovery:
    """How promptly the policy notices the end of one outage.

    A wait is independent of whether it is needed, so each adds its mean times that chance.
    """
    over = chances(policy.replace(deadline=None), Assumptions(outage=outage), hanging=False)
    start = earliest = latest = worst = 0.0
    for chance, wait in islice(zip(over, waits(policy, None, None), strict=False), 2 * MAX_RETRIES):
        if earliest >= outage:
            break
        start += (1 - chance) * wait.mean
        worst = max(worst, min(latest, outage) + wait.max - outage)
        earliest, latest = earliest + wait.min, latest + wait.max
    return Recovery(outage, min(max(start - outage, 0.0), worst), worst)
