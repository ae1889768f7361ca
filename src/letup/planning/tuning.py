"""The search for a policy that outlasts an outage, and notices promptly when it ends.

It chooses the waits and the retries, and keeps every other setting that is given:

- the deadline is the time allowed. If none is stated and calls may queue for a limit, there is no
  deadline, since the queue would use it up;
- the jitter is equal, whose waits vary the least;
- the cap bounds how late a call notices that the service is back. It also leaves room before the
  deadline for an attempt that hangs just as the outage ends, so the policy holds however long
  failures take;
- the multiplier is 2 or 3, so that the delay after a short outage is in proportion to it.

Of the policies that remain, the search takes the fewest retries, and then the shortest waits.
"""

from itertools import islice
from math import inf
from typing import NamedTuple

from letup.core.retry.state import honouring
from letup.errors import PolicyError
from letup.formatting import duration
from letup.planning.assumptions import Assumptions
from letup.planning.outage import chances, retries_needed, time_needed
from letup.planning.resources import rules
from letup.planning.round_times import round_down, round_up
from letup.planning.schedule import MAX_RETRIES
from letup.planning.sharing import may_queue
from letup.planning.waits import ends_at_once, waits
from letup.policy import Policy

TUNED = ("initial", "multiplier", "cap", "retries", "jitter", "timeout", "deadline")
"""The settings in which the policy that is found may differ from the one given."""

_LOWER_CAPS = 36
"""The round caps that are tried below the longest, which reach a hundredth of it."""
_MEAN_SHARE = 0.75
"""The mean of a wait with equal jitter, as a share of its longest."""


class Recovery(NamedTuple):
    """The time from the end of an outage to the next attempt, if attempts fail at once."""

    outage: float
    mean: float
    max: float


def timeout_for(assumptions: Assumptions, deadline: float | None) -> float:
    """A timeout with room for the service's slow responses, or else a guess that fits the call."""
    if assumptions.latency:
        return float(rules()["timeout_per_latency"] * assumptions.latency)
    allowed = min(deadline or inf, assumptions.within or inf)
    used = assumptions.outage + (assumptions.after or 0) if assumptions.outage else inf
    share = (allowed - used) / 3 if used < allowed else allowed / 4
    return float(max(min(rules()["usual"]["timeout"], round_down(share)), rules()["short_timeout"]))


def best_policy(
    assumptions: Assumptions, given: Policy | None = None, most: int = MAX_RETRIES
) -> Policy:
    """Finds the policy with the fewest retries, up to `most`, that outlasts the assumed outage.

    It keeps the timeout of `given`, and keeps within its deadline. If no policy meets the goal, the
    `PolicyError` says what to relax.
    """
    given, assumptions = given or Policy(), assumptions.with_jitter("equal")
    outage, first, longest = assumptions.outage or 0.0, assumptions.first, assumptions.longest
    base = given.replace(timeout=given.timeout or timeout_for(assumptions, given.deadline))
    asked, needed = honouring(base, 0.0, assumptions.after, 1), time_needed(base, assumptions)
    stated = min(given.deadline or inf, assumptions.within or inf)
    spare = max(outage / 2, rules()["usual"]["cap"], 4 / 3 * (needed - outage + asked))
    within = stated if stated < inf else round_up(outage + spare)
    _check_goal(base, assumptions, within, asked)
    cap = min(round_down(within - needed), longest or max(round_down(outage / 4), first))
    deadline = None if stated == inf and may_queue(given, assumptions) else within

    def policy(multiplier: float, cap: float) -> Policy:
        shape = base.replace(initial=min(first, cap), multiplier=multiplier, cap=cap)
        return shape.replace(jitter="equal", deadline=deadline)

    possible = outage <= max(_MEAN_SHARE * cap, asked) * most
    retries = possible and retries_needed(policy(3, cap), assumptions, most)
    if not retries:
        raise PolicyError(
            f"waits of at most {duration(cap)} take over {most:,} retries to outlast "
            f"{duration(outage)}: raise {'--longest' if cap == longest else '--within'}, "
            "or lower --outage"
        )
    multiplier = 2 if retries_needed(policy(2, cap), assumptions, retries) else 3
    # With a Retry-After, any cap may do if the timeouts alone outlast a hang.
    least = min(cap, max(first, asked)) if asked else 0
    for _ in range(_LOWER_CAPS):
        lower = round_down(0.99 * cap)
        if lower < least or not retries_needed(policy(multiplier, lower), assumptions, retries):
            break
        cap = lower
    return policy(multiplier, cap).replace(retries=retries)


def _check_goal(base: Policy, assumptions: Assumptions, within: float, asked: float) -> None:
    """Raises `PolicyError` if no waits can meet the goal. `asked` is the server's longest wait."""
    outage, latency = assumptions.outage or 0.0, assumptions.latency or 0.0
    timeout, needed = base.timeout or 0.0, time_needed(base, assumptions) + asked
    if within == inf:
        raise PolicyError("the deadline would be too large a number: lower --outage")
    if timeout < latency:
        raise PolicyError(
            f"a timeout of {duration(timeout)} is under the latency of {duration(latency)}: "
            "raise --timeout"
        )
    if ends_at_once(base, assumptions.after) or asked > (assumptions.longest or inf):
        limit = "--max-retry-after" if ends_at_once(base, assumptions.after) else "--longest"
        raise PolicyError(f"the server asks for waits of {duration(asked)}: raise {limit} to that")
    if within <= needed:
        parts = {"a timeout": timeout, "a Retry-After": asked, "a response": latency}
        listed = ", ".join(f"{name} of {duration(time)}" for name, time in parts.items() if time)
        raise PolicyError(
            f"{duration(within)} is no time for an outage of {duration(outage)} and then {listed}: "
            f"raise --within above {duration(needed)}, or lower --outage"
        )


def recoveries(policy: Policy, outage: float, after: float | None = None) -> list[Recovery]:
    """How promptly the policy notices the end of a blip, of a shorter outage, and of this one."""
    quarter = round_down(outage / 4)
    lengths = [length for length in (rules()["blip"], quarter) if length <= outage / 2]
    return [_recovery(policy, length, after) for length in sorted({*lengths, outage})]


def _recovery(policy: Policy, outage: float, after: float | None) -> Recovery:
    """How promptly the policy notices the end of one outage.

    A wait is independent of whether it is needed, so each adds its mean times that chance.
    """
    assumptions = Assumptions(outage=outage, retry_after=after)
    over = chances(policy.replace(deadline=None), assumptions, hanging=False)
    start = earliest = latest = worst = 0.0
    each = zip(over, waits(policy, after, None), strict=False)
    for chance, wait in islice(each, 2 * MAX_RETRIES):
        if earliest >= outage:
            break
        start += (1 - chance) * wait.mean
        worst = max(worst, min(latest, outage) + wait.max - outage)
        earliest, latest = earliest + wait.min, latest + wait.max
    return Recovery(outage, min(max(start - outage, 0.0), worst), worst)
