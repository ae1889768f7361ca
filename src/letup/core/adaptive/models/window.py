"""The model of an amount in each period, fixed or sliding, which the service does not state.

After a long lockout, the amount is what was served before it, and the period is the time from one
opening to the next. Each burst then stops at the amount. Single probes bisect the period.

Now and then a probe goes far too early, as a test. If it is admitted, the burst goes on until it is
refused. Then the amount has risen, or there was no window, but an outage or a ban.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.lockout import SHORT, Lockout
from letup.core.adaptive.probes import ROUND_PERIODS, round_probe

_LEAST_AMOUNT = 3  # fewer in each period are a rate
_LEAST_WAIT = 0.25  # of the period: a service that refuses for less of it is paced evenly
_LEFT = 30  # attempts that one burst may have left of its window for the next
_SAME = 0.15  # the share within which two amounts agree
_BRIEF = 0.2  # of the period: so short a burst may be waited out before the next
_ON_TIME = 0.99  # of the period: a probe this late is no early one
_PRECISION = 0.02  # of the period, to which it is bisected in the end
_PRECISION_ATTEMPTS = 14  # until then this many over those served, so that the probes are few
_MARGIN_SHARE = 0.4  # of a round trip, by which a request may arrive sooner than the last did
_LEAST_MARGIN = 0.02  # seconds
RECALLED_MARGIN = 0.3  # seconds, while no refusal has shown the round trip
_DRIFT = 0.001  # of the period, by which the server's clock may differ
_OVERDUE = 0.03  # of the period: the first gap after a refusal at its end
_OVERDUE_GROWTH = 3  # later gaps, in the time since its end
_TEST_AT = 0.25  # of the period
_TEST_EVERY = 60  # attempts between tests, times the tests that have agreed
_TEST_BURSTS = 4  # or bursts, if they are fewer
_RECALLED_TEST = 100  # attempts before an amount that an earlier run learned is tested
_FAR_MORE = 1.3  # times the amount, served in a test that ends later than the period: it was a ban
_TOO_MANY = 2.2  # the same for any test, since two windows side by side allow only twice as many
_SAME_BAN = 1.5  # times the length of that ban, within which a lockout is another
_CAREFUL = 30  # seconds with no early probe, for each that one has cost by bringing a ban


@dataclass(slots=True)
class WindowModel:
    """The current burst began at `opened`, when `base` attempts had been admitted."""

    amount: int = 0
    period: float = 0.0
    too_short: float = 0.0
    """The longest period that is known not to be enough."""
    margin: float = 0.0
    opened: float = -inf
    base: int = 0
    agreed: int = 0
    bursts_to_test: float = 0.0
    testing: bool = False
    may_be_outage: bool = False
    """Whether it is known only from one run of errors. It is then tested with no wait."""
    careful_until: float = -inf
    ban: float = 0.0
    ban_amount: int = 0
    counts_refusals: bool = False
    last_refusals: int = 0
    carried: int = 0
    """What a sliding window still counts of the last period: refusals, and the end of a test."""
    before_early_opening: list[float] | None = None
    """What to go back to, if the burst after an early probe only uses what the last one left."""

    @property
    def last_admitted(self) -> float:
        """The count of admitted attempts at which this burst stops."""
        counted = min(self.carried, self.amount // 2)
        return self.base + self.amount - counted if self.amount and not self.testing else inf

    def learned(self, when: float, admitted: int) -> LearnedLimit | None:
        used = admitted - self.base
        if not self.amount or used > _FAR_MORE * self.amount:
            return None
        spent = min(max(used, 0), self.amount)
        period = self._proven_period
        rounded = (it for it in ROUND_PERIODS if abs(it - period) <= _PRECISION * it + self.margin)
        period = next(rounded, period + self.margin)
        return LearnedLimit("window", self.amount, period, None, spent, when)

    def recall(self, limit: LearnedLimit, now: float) -> None:
        self.amount, self.period = max(int(limit.amount), 1), limit.period
        self.too_short, self.margin, self.agreed = limit.period, RECALLED_MARGIN, 2
        self.bursts_to_test = _RECALLED_TEST / self.amount
        self.open(now, -int(limit.spent) if now < limit.when + limit.period else 0)

    def open(self, now: float, admitted: int) -> None:
        self.opened, self.base = now, admitted

    def forget(self) -> None:
        self.amount, self.period, self.too_short, self.agreed, self.testing = 0, 0, 0, 0, False
        self.before_early_opening = None

    def count_from(self, now: float) -> None:
        """Waits a period from a slow burst's end, or a sliding window would refuse a quick one."""
        if now - self.opened < _BRIEF * self.period:
            self.opened = now

    def closed(self, admitted: int) -> None:
        """Notes refusals in a burst. If it has served little, the window had not really opened."""
        if self.before_early_opening and admitted - self.base < min(self.amount / 2, _LEFT):
            self.opened, base, self.period, self.too_short = self.before_early_opening
            self.base = int(base)
        self.before_early_opening = None

    def expects(self, lockout: Lockout) -> bool:
        """Whether the amount is spent, so that short probes would be wasted."""
        used = lockout.admitted - self.base
        spent = self.amount > 0 and used >= self.amount - self.last_refusals
        return spent and lockout.is_total and lockout.closed < self.opened + self.period

    def suspect_ban(self, lockout: Lockout, now: float) -> None:
        """Takes a lockout that ends `now` for a ban, of which no amount is known."""
        self.ban, self.ban_amount = now - lockout.closed, 1

    def is_ban(self, lockout: Lockout, now: float) -> bool:
        return now - lockout.closed < _SAME_BAN * self.ban

    def first_probe(self) -> float:
        """When the next burst is tried, if this one stops at the amount with no refusal."""
        if self._tests or not self.amount:
            return self.opened + _TEST_AT * self.period * (not self.may_be_outage)
        return self.opened + self.margin + self._next_period(0)

    def next_probe(self, lockout: Lockout, now: float) -> float:
        margin = self.margin or max(_MARGIN_SHARE * lockout.round_trip, _LEAST_MARGIN)
        now, period = max(now, lockout.refused_until) - margin, self.period
        overdue = now - self.opened - period
        if period and now - self.opened < _ON_TIME * period:
            return self.opened + margin + self._next_period(now - self.opened)
        times = [round_probe(self.opened, lockout.closed, now, lockout.admitted - self.base)]
        times += [lockout.closed + ban for ban in (period, self.ban) if lockout.closed + ban > now]
        if self.testing and lockout.closed + period > now:
            return lockout.closed + period + margin
        if self._proven_period > now - self.opened:
            return self.opened + margin + self._proven_period
        if self.agreed:
            times.append(now + max(_OVERDUE * period, _OVERDUE_GROWTH * overdue))
        return min(times) + margin

    def reopened(self, lockout: Lockout, now: float, admitted: int, throttled: bool) -> bool:
        """Learns from a long lockout that a probe at `now` has ended, if a window explains it."""
        if lockout.refusals:
            self.margin = max(
                _MARGIN_SHARE * lockout.round_trip, _LEAST_MARGIN, _DRIFT * self.period
            )
        used, waited = admitted - self.base, now - lockout.closed
        elapsed = now - self.opened - self.margin
        refused = lockout.refused_until - self.opened - self.margin
        tested = lockout.planned and self._tests
        if tested and not lockout.refusals and elapsed < _ON_TIME * self.period:
            self.testing = True
            return True
        late_end = self.agreed < 2 and refused > self.period
        if self.testing and used > (_FAR_MORE if late_end else _TOO_MANY) * self.amount:
            self.ban, self.ban_amount = waited, self.amount
        unlikely = not self.agreed and (used < _LEAST_AMOUNT or waited < _LEAST_WAIT * elapsed)
        explained = lockout.planned or not (unlikely or self.is_ban(lockout, now))
        late = max(used - self.amount, 0) if self.testing else 0
        if explained:
            self.bursts_to_test -= 1
            was_new, self.may_be_outage = self.may_be_outage, not (throttled or self.amount)
            if tested or not lockout.planned:
                self._learn_amount(max(used, self.amount // 2 * (self.agreed > 0), 1))
            self.bursts_to_test *= not was_new  # that test came too soon to show a ban
            self._learn_period(lockout, now, elapsed, refused)
        else:
            self.forget()
        self.last_refusals = lockout.refusals
        self.carried = late + lockout.refusals * self.counts_refusals
        self.open(now, admitted)
        return explained

    @property
    def _tests(self) -> bool:
        return self.bursts_to_test <= 0 and not self.carried and self.opened > self.careful_until

    @property
    def _proven_period(self) -> float:
        """The period before an early opening. One may only have found a fixed window's start."""
        before = self.before_early_opening[2] if self.before_early_opening else self.period
        return before if self.period < (1 - _SAME) * before else self.period

    def _next_period(self, refused: float) -> float:
        """The period to try next: a round one, or the middle of what is possible, or the known."""
        least, period = max(refused, self.too_short), self.period
        below = max(it for it in (0, *ROUND_PERIODS) if it < _ON_TIME * period)
        precision = max(_PRECISION, _PRECISION_ATTEMPTS / (abs(self.base) + self.amount))
        if self.opened <= self.careful_until or self._proven_period > period:
            return period
        if _ON_TIME * below > least:
            return below
        return (least + period) / 2 if period - least > precision * period else period

    def _learn_amount(self, used: int) -> None:
        if 1 < self.amount - used <= min(self.last_refusals, self.amount // 2):
            self.counts_refusals, used = True, self.amount
        self.agreed = self.agreed + 1 if abs(used - self.amount) <= _SAME * used else 0
        self.amount, self.testing = used, False
        self.bursts_to_test = self.agreed * min(_TEST_EVERY / used, _TEST_BURSTS)

    def _learn_period(self, lockout: Lockout, now: float, elapsed: float, refused: float) -> None:
        period, self.before_early_opening = self.period, None
        if refused < _ON_TIME * period:
            if lockout.planned and elapsed < _ON_TIME * period:
                too_short = max(self.too_short, elapsed)
                self.before_early_opening = [self.opened, self.base, period, too_short]
            self.period = max(min(period, elapsed), SHORT)
            self.too_short = min(max(self.too_short * (self.agreed > 0), refused), self.period)
        elif (
            lockout.planned
            and lockout.closed < self.opened + _ON_TIME * period
            and abs(now - lockout.closed - period) < _SAME * period + SHORT
        ):  # an early probe has brought a ban of one period
            self.careful_until = now + _CAREFUL * (elapsed - period)
        else:
            self.period, self.too_short, self.careful_until = max(elapsed, SHORT), refused, -inf
