"""The pause: a server's Retry-After on a throttled answer holds back every attempt."""

from math import inf

from letup.core.limits.limit import Demand, Limit, Permit
from letup.core.retry.state import exceeds_max_retry_after
from letup.core.verdict import Throttled, Verdict
from letup.policy import Policy


def pause_of(policy: Policy, verdict: Verdict) -> float:
    """The seconds for which a verdict pauses all calls. A wait that ends its call pauses none."""
    if isinstance(verdict, Throttled) and verdict.after:
        return 0.0 if exceeds_max_retry_after(policy, verdict.after) else verdict.after
    return 0.0


class Pause(Limit):
    """Allows no attempt before `until`."""

    __slots__ = ("_policy", "until")

    def __init__(self, policy: Policy) -> None:
        self._policy, self.until = policy, -inf

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        return self.until

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        if isinstance(verdict, Throttled) and (seconds := pause_of(self._policy, verdict)):
            self.until = max(self.until, now + seconds)

    def idle(self, now: float) -> bool:
        return now >= self.until
