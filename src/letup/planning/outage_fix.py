"""Searches for the smallest change that makes a policy outlast an outage.

It keeps a timeout that is over the latency, never lengthens the first wait, and keeps the deadline
if a sensible number of retries fit in it. It keeps the other waits unless they need half again as
many retries as those of `tune`.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from math import inf
from typing import Any

from letup.core.retry.backoff import cap_of
from letup.errors import PolicyError
from letup.planning.assumptions import Assumptions
from letup.planning.outage import retries_needed, time_needed
from letup.planning.resources import rules
from letup.planning.round_times import round_down
from letup.planning.schedule import MAX_RETRIES
from letup.planning.sharing import lacks_room
from letup.planning.tuning import TUNED, best_policy, timeout_for
from letup.planning.waits import ends_at_once
from letup.policy import Policy

Fix = dict[str, Any]
"""Settings to change, as keywords of `Policy` and of `plan`."""


def changes_to_outlast(policy: Policy, assumptions: Assumptions) -> Fix:
    """The smallest change that makes the policy outlast the outage. Empty if none is found."""
    after, limits = assumptions.after, {"cap": policy.cap, "deadline": policy.deadline}
    start = kept_to_goal(limits, policy, assumptions)
    start |= {"max_retry_after": after} if ends_at_once(policy, after) else {}
    if (policy.timeout or inf) < (assumptions.latency or 0):
        start["timeout"] = timeout_for(assumptions, None)
    policy = policy.replace(**start)
    tuned = _tuned(policy, assumptions)
    worthwhile = rules()["most_retries"]
    if tuned and tuned.retries:
        worthwhile = rules()["retries_over_tuned"] * tuned.retries
    most = min(max(policy.retries or 0, int(worthwhile)), MAX_RETRIES)
    for changes in _keeping_waits(policy, assumptions, tuned):
        needed = retries_needed(policy.replace(**changes), assumptions, most)
        if needed is not None:
            retries = None if policy.retries is None else max(policy.retries, needed)
            if not lacks_room(policy.replace(**changes, retries=retries), assumptions):
                return start | changes | {"retries": retries}
    return start | {name: getattr(tuned, name) for name in TUNED} if tuned else {}


def kept_to_goal(fix: Fix, policy: Policy, assumptions: Assumptions) -> Fix:
    """The fix, with any deadline or cap in it cut to the goal's `within` and `longest`."""
    longest = assumptions.longest and max(assumptions.longest, fix.get("initial", policy.initial))
    limits = {"deadline": assumptions.within, "cap": longest}
    return fix | {
        name: most for name, most in limits.items() if most and (fix.get(name, most) or inf) > most
    }


def _tuned(policy: Policy, assumptions: Assumptions) -> Policy | None:
    """What `tune` chooses with this first wait, within this deadline or else a later one."""
    goal = copy(assumptions)
    goal.first = policy.initial or rules()["usual"]["initial"]
    if policy.deadline is not None:
        with suppress(PolicyError):
            return best_policy(goal, policy, rules()["most_retries"])
    most = MAX_RETRIES if goal.within or goal.longest else rules()["most_retries"]
    with suppress(PolicyError):
        return best_policy(goal, policy.replace(deadline=None), most)
    return None


def _keeping_waits(policy: Policy, assumptions: Assumptions, tuned: Policy | None) -> Iterator[Fix]:
    """Changes to try along with more retries, least first."""
    yield {}
    if tuned and tuned.deadline is not None and policy.deadline is not None:
        if tuned.deadline != policy.deadline:
            yield {"deadline": tuned.deadline}
        longest = max(rules()["usual"]["cap"], assumptions.outage or 0)
        room = round_down(min(tuned.deadline - time_needed(policy, assumptions), longest))
        if policy.initial < room < cap_of(policy):
            yield {"cap": room, "deadline": tuned.deadline}
