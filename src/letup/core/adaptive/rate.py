"""The model of a token bucket.

A bucket is empty at every refusal, so the attempts admitted between two refusals give its rate.
That count is too low if the bucket overflowed meanwhile. So the estimate is also at least the
fastest stretch since the last refusal, less the burst that the first stretch showed.
"""

from dataclasses import dataclass, field
from math import inf, sqrt

from letup.core.adaptive.sample import FEW, SUCCESSES_PER_REFUSAL, FailedAttempt, Sample
from letup.core.adaptive.search import Search

# Fast clients test the limit no more often than this, so that slow ones can catch up.
_CYCLE_SECONDS, _SHARED_CYCLE_SECONDS = 4.0, 6.0
_SLOW_RATE = 3.0  # below this rate, to win back a share that was lost to others takes minutes
_MARGINS = 0.025, 0.16  # the least and the most by which a cycle starts under the estimate
_SURPRISE = 1.1  # an estimate that rises by this factor may still be too low
_LEAST_RATE = 1 / 60
_FASTEST_EVEN_RATE = 250.0  # timers reach a higher rate only by making up for late starts
_SHARED_CYCLES = 3
_DEEPEST_CUT = 4  # one cycle's count may be low because other clients took every token
_CHECKPOINT_RISE, _CHECKPOINTS = 1.03, 40  # together they cover a threefold rise of the rate

History = list[tuple[int, float]]
"""Checkpoints of how many attempts had been admitted, and when."""


@dataclass(slots=True)
class RateModel:
    """Estimates starts per second. The count begins at a refusal if `anchored` is true."""

    search: Search
    admitted: int = 0
    since: float = 0.0
    anchored: bool = False
    measured: bool = False
    """Whether the estimate is a count between two refusals."""
    confirmed: bool = False
    """Whether the last two such counts agree."""
    shared_for: int = 0
    """Cycles for which other clients are assumed, after a refusal under the estimate."""
    blocked: float = 0.0
    """The seconds since `since` that a long block took, which do not count."""
    history: History = field(default_factory=list)
    first_history: History = field(default_factory=list)
    last_jump: History = field(default_factory=list)
    checkpoint_rate: float = 0.0
    no_burst: bool = False
    proven: float = 0.0
    """A rate, up to `_SLOW_RATE`, that an empty bucket has sustained. Short cycles lower it."""

    def restart_count(self, now: float, admitted: int, anchored: bool = False) -> None:
        self.since, self.admitted, self.anchored = now, admitted, anchored
        self.blocked, self.history, self.checkpoint_rate = 0.0, [], 0.0

    def forget(self, rate: float) -> None:
        """Searches upwards from `rate`, since the last refusals were not a bucket's."""
        self.search, self.first_history, self.last_jump = Search(rate), [], []
        self.measured, self.confirmed, self.proven = False, False, 0.0
        self.no_burst = False

    def started(self, now: float, admitted: int) -> None:
        if self.search.value > self.checkpoint_rate:
            self.history = [*self.history[-_CHECKPOINTS:], (admitted, now)]
            self.checkpoint_rate = self.search.value * _CHECKPOINT_RISE

    def succeeded(self, sample: Sample) -> None:
        # The rate grows by half in a round trip at most, and low rates take the larger steps.
        self.search.grow(min(0.5 / sample.in_flight, 2 / self.search.value + 0.015))
        self.confirmed = self.confirmed and self.search.value < 3 * self.search.estimate

    def refused(self, failed: FailedAttempt, background: float) -> None:
        """Starts a new cycle. `background` is the share of attempts that fail at any rate."""
        now, count = failed.sample.start, max(failed.admitted - self.admitted, 0)
        before, pause = self.search, failed.pause if count > FEW else 0
        estimate, fitted = self._estimate(now, failed.admitted, count, pause)
        rate = min(max(estimate / (1 - background), self.proven, _LEAST_RATE), before.value)
        if self.anchored and now > self.since:
            faded = self.proven * (1 - 0.15 / max(count, 0.5))
            self.proven = max(faded, min((count - 1) / (now - self.since), _SLOW_RATE))
        change = rate / before.estimate if before.estimate else inf
        agrees = self.measured and count > FEW and 1 / _SURPRISE < change < _SURPRISE
        early = self.measured and before.value < before.estimate
        self.shared_for = _SHARED_CYCLES if early else max(self.shared_for - 1, 0)
        self.search = self._next_cycle(rate, change, count)
        shallow = bool(self.first_history) and _burst(self.first_history, rate) < 2
        self.no_burst = shallow and rate < _FASTEST_EVEN_RATE
        if pause:  # a refusal costs as much as all the attempts that its pause holds back
            pauses = SUCCESSES_PER_REFUSAL if agrees else 10 if fitted else 3.5
            margin = _MARGINS[0] / 2 if agrees or fitted else _MARGINS[1] / 2
            length = self.search.length + pauses * pause * rate
            self.search = Search(rate * (1 - margin), rate, length, length, 2 * margin)
        self.measured, self.confirmed = (
            self.anchored and count > 0,
            agrees or (fitted and pause > 0),
        )
        self.restart_count(now, failed.admitted, anchored=True)

    def _next_cycle(self, rate: float, change: float, count: int) -> Search:
        """A cycle is long only if the estimate rests on many attempts, and is not rising."""
        longest = max(FEW * count, FEW, self.search.length * (self.measured and 0.7 < change < 1))
        if change > _SURPRISE:
            longest = min(longest, SUCCESSES_PER_REFUSAL / 2)
        # A client that is losing its share to others tests sooner, and so wins some of it back.
        if self.shared_for:
            least, seconds = FEW, _SHARED_CYCLE_SECONDS
        elif change > 0.97:
            least, seconds = SUCCESSES_PER_REFUSAL, _CYCLE_SECONDS
        else:
            least, seconds = 3 * FEW, _CYCLE_SECONDS
        length = min(max(least, seconds * rate), longest)
        margin = max(1.2 / length, _MARGINS[0])
        if self.shared_for and self.first_history and length > SUCCESSES_PER_REFUSAL:
            # A fast client stays further under, as far as the bucket stores what it leaves unused.
            margin = max(margin, min(length / 400, 4 * _burst(self.first_history, rate) / length))
        margin = min(margin, _MARGINS[1])
        return Search(rate * (1 - margin), rate, length, longest, 2 * margin)

    def _estimate(self, now: float, admitted: int, count: int, pause: float) -> tuple[float, bool]:
        """Returns the rate, and whether the burst raised it above the plain count."""
        history, before = [*self.history, (admitted, now)], self.search
        seconds = now - self.since - self.blocked
        if not count or seconds <= 0:
            return before.value * 0.8, False
        counted = count / seconds
        if self.measured and counted < before.estimate:
            # A few attempts at the old rate are counted in, so that one short cycle moves it less.
            prior = FEW * (counted > before.estimate / 3)
            counted = (count + prior) / (seconds + prior / before.estimate)
            counted = max(counted, before.estimate / _DEEPEST_CUT)
        if not self.first_history:
            self.first_history = history
            guess = min(2 * sqrt(count) + 2, 0.75 * count)  # measuring the burst would cost a pause
            return max(
                _fastest(history, guess), count / (seconds + pause)
            ) if pause else counted, False
        if (
            self.last_jump and counted < before.estimate / 1.5
        ):  # the bucket is deeper than it seemed
            self.first_history = self.last_jump
        rate = counted
        for _ in range(8):  # the burst depends on the rate, and the rate on the burst
            rate = max(
                rate, _fastest(history, _burst(self.first_history, rate) - 0.5 * (not pause))
            )
        self.last_jump = history if rate > 1.5 * counted else []
        return rate, rate > _SURPRISE * counted


def _burst(history: History, rate: float) -> float:
    """The smallest bucket that would admit `history` if it refilled at `rate`."""
    admitted, end = history[-1]
    return max(1, *(admitted - count - rate * (end - time) for count, time in history))


def _fastest(history: History, burst: float) -> float:
    """The slowest refill with which a bucket of `burst` would admit `history`."""
    admitted, end = history[-1]
    rates = ((admitted - count - burst) / (end - time) for count, time in history if time < end)
    return max(rates, default=0.0)
