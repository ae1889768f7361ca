"""The model of a limit on the rate: a token bucket, or a window of a second.

A bucket is empty at each refusal, so the attempts admitted between two give its rate. That is too
low if it overflowed meanwhile, so the estimate is at least the fastest stretch before the refusal.

A cycle starts just under the estimate, reaches it after `length` attempts, and then rises ever
faster until the next refusal. Cycles grow while their estimates agree, until refusals cost little.
"""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.history import History
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.lockout import SHORT, Lockout
from letup.core.adaptive.probes import COMMON_PERIODS

# A stretch of n attempts may have drawn on stored tokens. This many times √n are left out of it:
_ALLOWANCE = 0.35  # after a cycle that had passed its estimate
_NO_BURST_ALLOWANCE = 0.12  # after a long one, if the bucket has shown no burst
_EARLY_ALLOWANCE = 0.85  # after one that was too fast from its start
_WINDOW_ALLOWANCE = 0.25  # if the service closed altogether, as a window does
_FEW = 6  # attempts: so short a cycle says little
_DEEPEST_CUT = 0.7  # of the estimate, after such a cycle
_BAN_CUT, _EARLY_BAN_CUT = 0.92, 0.8  # of the rate that brought a ban, and one under the estimate
_BAN_SHARE = 0.5  # of the rate: a long lockout that brings the average under this was a ban
_COLLAPSE = 0.55  # of the peak rate: below it, noise or other clients may have misled the estimate
_RETRIED_PEAK = 0.8  # of the peak rate, at which it is then tried again
_AGREE = 1.33  # the factor within which two estimates agree
_WIDE = 0.1  # the share by which a cycle starts under an estimate that is new
_NARROW = 0.03  # and under one that agrees
_COSTLY = 0.5  # seconds lost to a refusal under the estimate, after which the share stays wide
_SLACK = 2  # attempts by which that start must hold a short cycle back
_ACCELERATION = 0.005  # of the estimate, times the lengths past it to this power:
_POWER = 4  # so a limit that has risen fourfold is found after about four lengths
_SEARCH_LENGTH = 2  # attempts in the shortest cycle
_GUESS_LENGTH = 0.7  # or after a long lockout in which others may have used the limit
_GUESS_REFILL = 2  # times what was served: so quick a refill shows a burst, and no rate
_FIRST_TRIPS = 30  # round trips that it takes from a first estimate, which may be far too low
_FIRST_BURST_SHARE = 0.25  # its least length, in bursts, since stored tokens delay a refusal
_SEARCH_SECONDS = 1.5  # the least duration of any other cycle
_SEARCH_MOST = 60  # unless that is more attempts than this
_SEARCH_PER_LOST = 2.0  # and its seconds for each that the last refusal cost
_GROWTH = 5  # of the length, with each estimate that agrees
_PER_REFUSAL = 24  # attempts in the longest cycle, for each refusal of the last lockout
_CYCLE_SECONDS = 1.3  # or its duration, if that is more
_PER_LOST = 12  # plus these seconds for each that the last refusal cost
_RECALLED_LENGTH = 100  # attempts before a rate that an earlier run learned is passed
_RECALLED_BURST = 0.8  # the share of its stored tokens that are used at once
_OUTGROWN = 1.5  # times the estimate: a rate that is not refused there has risen, or is no limit
_LEAST_RATE, _MOST_RATE = 1 / 3600, 5000.0  # no timer spaces starts more closely
_TICK = 1 / _MOST_RATE  # seconds that anything takes at least
_EVEN_BELOW = 250.0  # a higher rate is reached only by making up for late starts


@dataclass(slots=True)
class BucketModel:
    """`history` is the current cycle's. It began at a refusal if `anchored` is true."""

    estimate: float = 0.0
    rate: float = inf
    length: float = 0.0
    margin: float = 0.0
    progress: int = 0
    agreed: int = 0
    worthwhile: float = 0.0
    """The length that makes the last lockout's cost small. It takes two to lengthen a cycle."""
    peak: float = 0.0
    """The highest rate that a cycle of many attempts has had."""
    burst: float = 1.0
    """The tokens that the bucket is known to hold."""
    credit: int = 0
    """The attempts that may start with no pacing, since the bucket has been refilling."""
    anchored: bool = False
    history: History = field(default_factory=History)
    first_history: History | None = None

    @property
    def is_early(self) -> bool:
        """Whether the rate is under the estimate, so that a refusal is a surprise."""
        return self.progress < self.length

    @property
    def is_past_recalled(self) -> bool:
        """Whether it is trying for more than an earlier run found, and has met no refusal yet."""
        return self.agreed > 0 and self.first_history is None and not self.is_early

    @property
    def no_burst(self) -> bool:
        return self.burst < 2 and 0 < self.estimate < _EVEN_BELOW

    def learned(self, when: float) -> LearnedLimit | None:
        if not self.estimate or _OUTGROWN * self.estimate < self.rate < inf:
            return None
        amount = max(self.burst - self.estimate * SHORT, 1)  # a window of a second stores nothing
        spent = max(amount - self.credit, 0)
        passed = not self.anchored and self.estimate < self.rate < inf  # so short runs climb too
        period = amount / (self.rate if passed else self.estimate)
        return LearnedLimit("bucket", amount, period, None, spent, when)

    def recall(self, limit: LearnedLimit, now: float) -> None:
        rate = limit.amount / limit.period
        stored = min(limit.amount - limit.spent + rate * (now - limit.when), limit.amount)
        self.burst, self.agreed = limit.amount + rate * SHORT * (limit.amount > 1), 1
        self.credit = int(_RECALLED_BURST * stored)
        self.search_from(rate, _RECALLED_LENGTH / rate)

    def search_from(self, rate: float, seconds: float = 0.0, margin: float = _WIDE) -> None:
        """Starts a cycle that takes about `seconds` to reach `rate`."""
        self.estimate, self.margin, self.progress = max(rate, _LEAST_RATE), margin, 0
        self.length = max(_SEARCH_LENGTH, min(rate * _SEARCH_SECONDS, _SEARCH_MOST), rate * seconds)
        self._set_rate()

    def count_from(self, now: float, admitted: int, anchored: bool = False) -> None:
        self.history, self.anchored = History([[now, admitted]]), anchored

    def started(self, now: float, admitted: int, paced: bool) -> None:
        self.history.add(now, admitted)
        if self.credit or (paced and self.estimate):
            self.progress, self.credit = self.progress + (not self.credit), max(self.credit - 1, 0)
            self._set_rate()

    def refused(
        self, lockout: Lockout, resumed: float, tolerated: int, long: bool, ban_amount: int = 0
    ) -> bool:
        """Starts a new cycle, and returns whether the estimate had collapsed.

        The last one's `tolerated` failures were counted as admitted. A `long` lockout was a ban, if
        `ban_amount` has brought one before.
        """
        since, base = self.history.points[0]
        count, before = max(lockout.admitted - base, 0), self.estimate
        measured = self.anchored and count >= _FEW
        seconds = max((lockout.last.start if measured else resumed) - since, _TICK)
        average = (count + (not measured)) / seconds
        if banned := long and (ban_amount > 0 or (measured and average < _BAN_SHARE * self.rate)):
            estimate = max(self._rate_under_ban(lockout, ban_amount), average)
        elif long:
            estimate = average
        else:
            estimate = max(self._fastest(lockout), average * (measured or count < _FEW))
        # A probe that passes shows a refill, which is all that there is to go by after a burst.
        refill = (lockout.leaked + 1) / (resumed - lockout.first.start + _TICK)
        is_guess = not before and (not lockout.probes or refill > _GUESS_REFILL * estimate)
        if not (before or long):
            estimate = max(estimate, refill)
        estimate = min(estimate * max(1 - tolerated / (count + 1), _DEEPEST_CUT), self.rate)
        if measured:
            self.peak = max(self.peak, min(average, estimate))
        elif self.peak or self.agreed:
            estimate = max(estimate, _DEEPEST_CUT * before)
        if collapsed := estimate < _COLLAPSE * self.peak and not banned:
            estimate = self.peak = _RETRIED_PEAK * self.peak
        self.first_history = self.first_history or self.history.ended(
            lockout.closed, lockout.admitted
        )
        self.burst = self.first_history.least_burst(estimate)
        self._start_cycle(max(estimate, _LEAST_RATE), lockout, resumed - lockout.closed, banned)
        if long and not (banned or measured or self.agreed):
            self.length = min(self.length, _GUESS_LENGTH)
        elif is_guess:
            quick = _SEARCH_LENGTH + estimate * _FIRST_TRIPS * lockout.round_trip
            self.length = min(self.length, max(quick, _FIRST_BURST_SHARE * self.burst))
        self.count_from(lockout.last.start, lockout.admitted, anchored=True)
        return collapsed

    def _fastest(self, lockout: Lockout) -> float:
        """The best stretch before the refusals. For a window, it is one of a second at least.

        Where refusals bring a pause, too high a rate is costly, so a short stretch is taken to have
        used every token that the bucket is known to hold.
        """
        history = self.history.ended(lockout.closed, lockout.admitted)
        if lockout.is_total:
            return history.fastest(SHORT, _WINDOW_ALLOWANCE)
        late = 0 < self.length <= self.progress
        unaided = self.no_burst and self.length > _PER_REFUSAL
        allowance = _NO_BURST_ALLOWANCE if unaided else _ALLOWANCE
        allowance = allowance if late else _EARLY_ALLOWANCE
        stored = self.burst - 1 if lockout.has_pause else 0
        short = history.fastest(lockout.round_trip, allowance, stored)
        return max(short, history.fastest(SHORT, allowance)) if stored else short

    def _rate_under_ban(self, lockout: Lockout, amount: int) -> float:
        """A rate that is unlikely to bring another ban, even if `amount` is a longer window's."""
        history = self.history.ended(lockout.closed, lockout.admitted)
        rate, took = history.fastest(SHORT, _WINDOW_ALLOWANCE), history.seconds_for(amount - 1)
        if 2 * amount > rate * SHORT and (self.is_early or not self.anchored):
            rate = min(
                rate,
                amount / next((it for it in COMMON_PERIODS if it > _EARLY_BAN_CUT * took), took),
            )
        return rate * (_EARLY_BAN_CUT if self.is_early else _BAN_CUT)

    def _start_cycle(self, estimate: float, lockout: Lockout, held: float, banned: bool) -> None:
        agrees = self.estimate / _AGREE < estimate < self.estimate * _AGREE
        lost = max(held - 1 / estimate, 0)
        seconds, margin = _SEARCH_PER_LOST * lost, _NARROW if banned else _WIDE
        before = self.worthwhile
        self.worthwhile = max(
            _PER_REFUSAL * lockout.refusals, estimate * (_CYCLE_SECONDS + _PER_LOST * lost)
        )
        if agrees:
            length = min(_GROWTH * self.length, self.worthwhile, before or inf)
            seconds = max(seconds, length / estimate)
            if not (self.is_early and lost > _COSTLY):
                margin = min(max(_NARROW, _SLACK / length), _WIDE)
        self.agreed, self.credit = self.agreed + 1 if agrees else 0, 0
        self.search_from(estimate, seconds, margin)

    def _set_rate(self) -> None:
        past = self.progress / self.length - 1
        factor = 1 + self.margin * past * abs(past) + _ACCELERATION * max(past, 0) ** _POWER
        self.rate = inf if self.credit else self.estimate * factor
        if self.estimate * factor > _MOST_RATE:
            self.rate, self.estimate, self.agreed, self.length = inf, 0, 0, 0
