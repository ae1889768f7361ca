"""The circuit breaker: stops attempts while a service keeps failing.

    closed --too many failures--> open --cooldown, one probe--> half-open --success--> closed
                                   ^---------------failure-----------'

Each change of state starts a new generation, and an attempt counts only in the generation in which
it started. So late results neither extend a cooldown nor close the breaker during a probe. A probe
blocks other attempts for one cooldown at most, so one that hangs cannot keep the breaker open.
"""

from collections.abc import Callable
from math import inf
from typing import Literal

from letup.core.limits.limit import Demand, Limit, Permit, Rejected, ignore
from letup.core.limits.rolling_counter import RollingCounter
from letup.core.verdict import Success, Transient, Verdict
from letup.policy import Breaker

BreakerState = Literal["closed", "open", "half-open"]
BreakerAction = Literal["open", "close", "reset"]


class CircuitBreaker(Limit):
    """The breaker of one service. No attempt may start before `until`."""

    def __init__(
        self, config: Breaker, on_change: Callable[[BreakerState], object] = ignore
    ) -> None:
        self.config = config
        self._on_change = on_change
        self.state: BreakerState = "closed"
        self.until = -inf
        self.generation = 0
        self._reset_counts()

    def rejection(self, now: float) -> Rejected | None:
        """The answer to a demand while attempts are blocked, unless callers are to wait."""
        return Rejected(self.until - now) if now < self.until and not self.config.wait else None

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        return self.until

    def commit(self, permit: Permit) -> None:
        if self.state != "closed":
            if self.state == "open":
                self._become("half-open", self.until)
            self.until = permit.started + self.config.cooldown
        permit.records[self] = self.generation

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        if permit.records.get(self) != self.generation:
            return
        if isinstance(verdict, Success):
            if self.state == "half-open":
                self.close()
            elif self.config.failure_rate is None:
                self.streak = 0
            else:
                self._check_failure_rate(self.config.failure_rate, now)
        elif isinstance(verdict, Transient) and not permit.overload:
            self._record_failure(now)
        elif self.until == permit.started + self.config.cooldown:
            self.until = permit.started  # this was the probe and it proved nothing: allow another

    def idle(self, now: float) -> bool:
        if self.state == "closed":
            return not self.failures.count(now)
        return now >= self.until + self.config.cooldown

    def cooldown(self, now: float) -> float:
        """How long the breaker stays open if it opens now."""
        return self.config.cooldown

    def open(self, now: float) -> None:
        """Blocks attempts for one cooldown."""
        self._become("open", now + self.cooldown(now))

    def close(self) -> None:
        """Allows attempts, and starts the count of failures in a row again."""
        self.streak = 0
        if self.state != "closed":
            self._become("closed", -inf)

    def override(self, action: BreakerAction, until: float = inf) -> None:
        """Opens the breaker `until` a time, closes it, or also forgets every result so far."""
        if action == "open":
            self._become("open", until)
            return
        self.close()
        if action == "reset":
            self.generation += 1
            self._reset_counts()

    def _record_failure(self, now: float) -> None:
        self.streak += 1
        self.failures.add(now)
        rate = self.config.failure_rate
        if self.state == "half-open" or (rate is None and self.streak >= self.config.failures):
            self.open(now)
        elif rate is not None:
            self._check_failure_rate(rate, now)

    def _check_failure_rate(self, rate: float, now: float) -> None:
        """Counts one more result, and opens the breaker if `rate` of the window's are failures."""
        self.results.add(now)
        results = self.results.count(now)
        if results >= self.config.min_calls and self.failures.count(now) / results >= rate:
            self.open(now)

    def _become(self, state: BreakerState, until: float) -> None:
        self.state, self.until = state, until
        self.generation += 1
        self._reset_counts()
        self._on_change(state)

    def _reset_counts(self) -> None:
        self.streak = 0
        self.results = RollingCounter(self.config.window)
        self.failures = RollingCounter(self.config.window)
