"""The model of a server that refuses nothing, but delays each request past an amount a step more.

Such answers come one step apart, each a step slower than the last. They are still served, so a
burst goes on past the amount while its delays are harmless. Then probes wait for a quick answer.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.probes import round_probe
from letup.core.adaptive.sample import LimitParams, Sample

_STEPS = 4  # answers in a row, each slower by a like step, that show such a server
_LIKE = 0.3  # the share within which two steps are alike
_LIKE_RISE = 0.6  # and the rise in latency is like them, which a new connection blurs
_LEAST_STEP = 0.05  # seconds: less may be jitter
_LEAST_AMOUNT = 8  # quick answers before them; a server with one worker gives only one
_QUICK = 0.5  # of the delay that its place would bring: such an answer was not delayed
_HARMLESS_DELAY = 15.0  # seconds, well within the usual timeouts
_MARGIN = 0.25  # seconds by which a probe follows the end of a period


@dataclass(slots=True)
class DelayModel:
    """The current burst began at `opened`, after attempt `base`. `run` counts the like steps."""

    amount: int = 0
    period: float = 0.0
    step: float = 0.0
    opened: float = inf
    base: int = 0
    spent_at: float = inf
    next_probe: float = -inf
    answers: int = 0
    last_end: float = -inf
    last_latency: float = inf
    run: int = 0

    def learned(self, when: float, starts: int) -> LearnedLimit | None:
        spent = min(starts - self.base, self.amount)
        limit = LearnedLimit("window", self.amount, self.period, None, spent, when)
        return limit if self.amount and self.period else None

    def apply(self, params: LimitParams, starts: int) -> None:
        params.hold(self._last_serial, self.next_probe, starts)

    def started(self, sample: Sample) -> None:
        if self.opened == inf:
            self.opened, self.base = sample.start, sample.serial - 1
        if self.amount and sample.serial >= self._last_serial:
            self._plan_probe(sample.start)

    def succeeded(self, sample: Sample, now: float, starts: int) -> bool:
        """Returns whether the answer shows that a period has ended."""
        latency, past = now - sample.start, sample.serial - self.base - self.amount
        if not self.amount:
            self._look_for_steps(latency, now, starts)
        elif sample.serial >= self._last_serial and latency < _QUICK * self.step * past:
            if sample.start <= self.spent_at:  # no wait came first, so the amount has risen
                self.amount, self.answers, self.spent_at = 0, sample.serial - self.base, inf
                return False
            self.period = sample.start - self.opened - _MARGIN
            self.opened, self.base, self.spent_at = sample.start, sample.serial - 1, inf
            self.next_probe = sample.start + self.period + _MARGIN
            return True
        return False

    @property
    def _last_serial(self) -> float:
        return self.base + self.amount + max(_HARMLESS_DELAY // self.step, 2 * _STEPS)

    def _plan_probe(self, now: float) -> None:
        self.spent_at = min(self.spent_at, now)
        if self.next_probe <= now:
            self.next_probe = round_probe(self.opened, self.opened, now, inf) + _MARGIN

    def _look_for_steps(self, latency: float, now: float, starts: int) -> None:
        step, rise = now - self.last_end, latency - self.last_latency
        even = abs(step - self.step) < _LIKE * step and step > _LEAST_STEP
        like = abs(rise - step) < _LIKE_RISE * step and (even or not self.run)
        self.run, self.answers = self.run + 1 if like else 0, self.answers + 1
        self.last_end, self.last_latency, self.step = now, latency, step
        amount, waiting = self.answers - self.run - 1, starts - self.base - self.answers
        mostly_delay = latency < (self.run + _STEPS) * step  # or it is chance in a slow service
        if self.run >= _STEPS and mostly_delay and amount >= _LEAST_AMOUNT and waiting > _STEPS:
            self.amount, self.run = amount, 0
            self._plan_probe(now)
