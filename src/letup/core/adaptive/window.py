"""The model of a quota per period, fixed or sliding, which the service does not state.

It is confirmed when the service twice admits about the same amount, and then refuses everything for
a while. From then on each burst stops at that amount, and the next starts one period later.

That wait may have been a penalty, so the period is halved for as long as that works. And the quota
may rise, so now and then a burst goes on until it is refused.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import FEW, SUCCESSES_PER_REFUSAL, LimitParams

_SAME_AMOUNT = 0.15
_PRECISION = 0.03  # of the period
_SHORTEST_PERIOD = 0.5
_SPREAD = 1 / 12  # of the period: a burst that takes this long overshoots little if it is refused


@dataclass(slots=True)
class WindowModel:
    """`amount` attempts per `period`. The current burst began at `opened`, with `base` admitted."""

    amount: int = 0
    last_amount: int = 0
    period: float = 0.0
    first_period: float = 0.0
    too_short: float = 0.0
    """A period that is known not to be enough."""
    confirmed: bool = False
    fixed: bool = False
    burst_rate: float = inf
    opened: float = -inf
    base: int = 0
    halving: bool = False
    before_halving: tuple[float, float] | None = None
    bursts_until_test: float = 0.0

    def is_spent(self, admitted: int) -> bool:
        """Whether this model expects a refusal at about this count."""
        return abs(admitted - self.base - self.amount) < _SAME_AMOUNT * self.amount

    def next_probe(self, now: float) -> float:
        """Bisects the time in which the period may end, and backs off once that has passed."""
        elapsed = now - self.opened
        earliest = max(self.too_short, elapsed)
        half = max(self.period / 2, min(self.period, 1))  # few windows are under a second
        if self.halving and elapsed < half:
            return self.opened + half
        if self.period - earliest > _PRECISION * self.period:
            return self.opened + (earliest + self.period) / 2
        if elapsed < self.period:
            return self.opened + self.period
        return now + max(elapsed - self.period, _PRECISION * self.period / 2)

    def apply(self, params: LimitParams, failures: int) -> None:
        params.rate = min(params.rate, max(self.burst_rate, 2 * self.amount / self.period))
        if self.bursts_until_test > 0:
            params.last_serial = self.base + self.amount + failures
            params.resets_at = self.next_probe(self.opened)

    def ends_burst(self, now: float, admitted: int) -> bool:
        """Whether the amount is used up. If that took the whole period, the window is dropped."""
        if admitted < self.base + self.amount:
            return False
        self.confirmed = now < self.opened + 0.9 * self.period
        return self.confirmed and self.bursts_until_test > 0

    def refused(self, now: float, admitted: int, since: float, usual_gap: float) -> float:
        """Returns the wait before the next probe of a block that began at `since`."""
        if self.before_halving and admitted - self.base < self.amount:
            # The early burst only used what the last one had left, so the halving is taken back.
            self.opened, self.period = self.before_halving
            self.base = admitted - self.amount
        self.before_halving = None
        if not self.amount or admitted - self.base < self.amount / 2:
            return usual_gap
        gap, overdue = self.next_probe(now) - now, now > self.opened + self.period
        if self.confirmed:
            return min(gap, usual_gap) if overdue else gap
        lasts = now - since > _PRECISION * self.period
        return min(gap, usual_gap * (1 if overdue else 3)) if lasts else usual_gap

    def began_too_soon(self, now: float) -> None:
        """Delays a burst that was refused after its first attempts, and lengthens the period."""
        self.period += min(now - self.opened, _PRECISION * self.period)
        self.too_short, self.opened = self.period, now

    def reopened(self, now: float, admitted: int, closed: float, last_refusal: float) -> None:
        """Starts a burst. The service has been refusing, or left alone, since `closed`."""
        used, elapsed = admitted - self.base, now - self.opened
        too_short = last_refusal - self.opened
        self.bursts_until_test -= 1
        if not self.confirmed:
            self._compare(used, elapsed, too_short, closed - self.opened)
        elif too_short < 0:
            if self.halving:
                self.before_halving = self.opened, self.period
            self.period = min(self.period, elapsed)
            self.too_short = min(self.too_short, elapsed)
        elif elapsed > (1.5 if self.halving else 2) * self.period:
            # After a halving that was a penalty, so the next test waits for 20 times its length.
            # Otherwise it was an outage, or other clients used up a whole period.
            self.confirmed = self.period < 0.75 * self.first_period
            self.period = self.too_short = self.period * (1 if self.halving else 1.5)
            self.halving, self.bursts_until_test = False, 20 * elapsed / self.period
        else:
            # One short burst may be due to refusals that the service counted, so it takes two.
            self.confirmed = max(used, self.last_amount) >= self.amount / 2
            self.halving &= used < self.amount and closed < self.opened + self.period / 2
            self.amount, self.last_amount = max(used, self.last_amount), used
            self.period = min(elapsed, max(self.period, too_short * (1 + _PRECISION)))
            self.too_short = max(too_short, min(self.too_short, self.period))
            self.bursts_until_test = max(2 * FEW, 3 * SUCCESSES_PER_REFUSAL / self.amount)
        self.opened, self.base = now, admitted

    def _compare(self, used: int, elapsed: float, too_short: float, burst_took: float) -> None:
        self.confirmed = self.is_spent(self.base + used) and elapsed > _SHORTEST_PERIOD
        # Only a fixed window can reopen sooner than one period after it was first used.
        self.fixed = self.confirmed and self.period < 0.8 * too_short
        self.amount, self.last_amount = used if used > FEW else 0, min(used, self.amount)
        self.period = self.first_period = elapsed
        self.too_short = too_short
        self.burst_rate = used / max(burst_took, _SPREAD * elapsed)
        self.halving, self.bursts_until_test = self.confirmed and not self.fixed, inf
        if self.fixed:
            self.bursts_until_test = 2 * FEW
