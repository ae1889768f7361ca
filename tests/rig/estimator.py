"""Gives a `LimitEstimator` a scripted list of attempts. It enforces none of the limits."""

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.sample import Sample
from letup.core.adaptive.search import Search
from letup.core.verdict import SUCCESS, THROTTLED
from letup.policy import Policy


class Driver:
    """One estimator and its clock, which starts at 100 s. `at` sets the clock first."""

    def __init__(self, **settings):
        self.estimator = LimitEstimator.for_policy(Policy(adaptive=True, **settings))
        self.capacity = self.estimator.capacity
        self.now, self.in_flight = 100.0, 0

    def start(self, at=None, retry=False, paced=False):
        self.now, self.in_flight = at or self.now, self.in_flight + 1
        sample = Sample(self.estimator.starts + 1, self.now, self.in_flight, not retry, paced)
        self.estimator.started(sample)
        return sample

    def start_many(self, count, at=None):
        return [self.start(at) for _ in range(count)]

    def end(self, sample, verdict, at=None):
        """Returns whether the attempt failed because of our own load, so that its retry is free."""
        self.now, self.in_flight = at or self.now, self.in_flight - 1
        return self.estimator.ended(sample, verdict, self.now, self.in_flight)

    def attempt(self, verdict, at=None, takes=0.0, times=1, **conditions):
        """Makes attempts one after another, and returns what `end` does for the last."""
        for _ in range(times):
            sample = self.start(at, **conditions)
            free, at = self.end(sample, verdict, sample.start + takes), None
        return free

    def succeed(self, count, rate, at=None):
        """Makes `count` evenly spaced attempts, and leaves the clock at the time for the next."""
        begin = at or self.now
        for number in range(count):
            self.attempt(SUCCESS, at=begin + number / rate)
        self.now = begin + count / rate

    def set_rate(self, rate, estimate=0.0):
        self.capacity.rate.search = Search(rate, estimate)

    @property
    def params(self):
        return self.estimator.params()

    @property
    def estimate(self):
        """The estimated rate limit, or 0 if none is known."""
        return self.capacity.rate.search.estimate

    @property
    def held_until(self):
        """The time until which the next attempt must wait, or `None`. Pacing is left out."""
        params = self.params
        return params.resets_at if self.estimator.starts >= params.last_serial else None


def served(**settings):
    """A driver at 100 s, whose service has admitted 10 attempts in the last second."""
    driver = Driver(**settings)
    driver.succeed(10, rate=10, at=99)
    return driver


def limited(rate=12, **settings):
    """The same with a known limit of 10 a second. By default the search has passed that limit."""
    driver = served(**settings)
    driver.set_rate(rate, estimate=10)
    return driver


def blocked(verdict=THROTTLED):
    """The same, blocked since 100 s by three failures, which also cut the rate to under 10."""
    driver = served()
    driver.attempt(verdict, times=3)
    return driver
