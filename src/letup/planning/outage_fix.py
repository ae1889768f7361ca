"""Searches for the smallest change that makes a policy outlast an outage."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from letup.core.retry.backoff import cap_of
from letup.core.retry.state import honouring
from letup.planning.assumptions import Assumptions
from letup.planning.outage import retries_needed
from letup.planning.resources import rules
from letup.planning.round_times import round_down, round_up
from letup.planning.schedule import MAX_RETRIES
from letup.planning.waits import ends_at_once, ranges
from letup.policy import Policy

Fix = dict[str, Any]
"""Settings to change, as keywords of `Policy` and of `plan`."""


def changes_to_outlast(policy: Policy, assumptions: Assumptions) -> Fix:
    """The smallest change that makes the policy outlast the outage. Empty if none is found.

    The first wait is never lengthened, unless it is 0.
    """
    after = assumptions.after
    obeying: Fix = {"max_retry_after": after} if ends_at_once(policy, after) else {}
    for changes, most in _candidates(policy, assumptions):
        fix = obeying | changes
        changed = policy.replace(**fix)
        if (needed := retries_needed(changed, assumptions, most)) is None:
            continue
        if policy.retries is not None and policy.retries < needed:
            fix["retries"] = needed
        if policy.deadline is not None and changed.deadline is None:
            each = islice(ranges(changed, after, assumptions.client), needed)
            longest = max(high for _, high in each)
            fix["deadline"] = max(policy.deadline, deadline_for(changed, assumptions, longest))
        return fix
    return {}


def deadline_for(policy: Policy, assumptions: Assumptions, longest_wait: float) -> float:
    """A deadline with room for one more attempt, even if one hangs just as the outage ends."""
    times = (assumptions.outage, policy.timeout, longest_wait, assumptions.latency)
    return round_up(sum(time or 0 for time in times))


def _candidates(policy: Policy, assumptions: Assumptions) -> Iterator[tuple[Fix, int]]:
    """Changes to try, least first, each with the most retries that would be reasonable.

    One that lifts the deadline leaves it to the caller to set a later one.
    """
    outage, usual, cap = assumptions.outage or 0, rules()["usual"], cap_of(policy)
    most = min(max(policy.retries or 0, rules()["most_retries"]), MAX_RETRIES)
    yield {}, most
    initial = policy.initial or usual["initial"]
    longest = max(initial, usual["cap"], round_up(outage))
    growing: Fix = {"initial": initial}
    if policy.jitter != "decorrelated":
        growing["multiplier"] = max(policy.multiplier, 2)
    grown_cap = min(max(cap, initial, round_up(outage / 5)), longest)
    if policy.deadline is not None:
        room = policy.deadline - outage - (policy.timeout or 0) - (assumptions.latency or 0)
        room = round_down(room)
        if room >= max(honouring(policy, initial, assumptions.after, 1), outage / 8):
            yield {"cap": min(cap, room, longest)}, most
            yield growing | {"cap": min(grown_cap, room)}, most
        yield {"cap": min(cap, longest), "deadline": None}, most
    yield growing | {"cap": grown_cap, "deadline": None}, 5 * rules()["most_retries"]
