"""The state in which a service refuses everything, and single probes find out when that ends."""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import FEW, FailedAttempt, Sample

_SHORT_GAP = 2.0  # seconds by which the end of a short block may be missed
_LONG_GAP_SHARE = 0.25  # the same for a long one, as a share of its length
_LONGEST_WINDOW = 3700.0
_LONGEST_GAP_AFTER_ERRORS = 5.0  # an outage has no period, and may end at any moment


@dataclass(slots=True)
class Block:
    """Attempts after `serial` are probes. A planned wait for a window has no refusal at first."""

    since: float
    serial: int
    next_probe: float = -inf
    forgets: bool = False
    """Whether it began with a cut, which is taken back if the block turns out to be long."""
    refusals: int = 0
    first_refusal: float = inf
    last_refusal: float = -inf
    length: float = 0.0
    probe_start: float = -inf

    def refused(
        self, failed: FailedAttempt, now: float, starts: int, growth: float, served: bool
    ) -> float:
        """Returns the wait before the next probe, which grows with the length of the block."""
        start, waited = failed.sample.start, now - self.since
        self.serial, self.refusals = starts, self.refusals + 1
        self.first_refusal = min(self.first_refusal, start)
        self.length = start + failed.pause - self.first_refusal
        # Retry-After is rounded up to a second, so only the rest of it is known to be too soon.
        self.last_refusal = max(start, now + failed.pause - 1)
        may_be_window = served and waited < _LONGEST_WINDOW
        gap = min(growth * waited, max(waited * _LONG_GAP_SHARE * may_be_window, _SHORT_GAP))
        return gap if failed.throttled else min(gap, _LONGEST_GAP_AFTER_ERRORS)

    def is_long(self, rate: float, cycle: float) -> bool:
        """Whether a bucket with this `rate` would have admitted several attempts meanwhile."""
        return self.length * rate > FEW and self.length > min(max(cycle / 10, 0.1), _SHORT_GAP)


@dataclass(slots=True)
class FailureRun:
    """The latest failures of attempts that started one after another."""

    first: FailedAttempt | None = None
    length: int = 0
    last_serial: int = -1
    failed_retry: float = inf
    """The serial of the last retry that failed, unless a retry has succeeded since."""
    only_retries_fail: bool = False
    retries_served: float = 0
    """Counted while every first attempt has failed, and every retry has succeeded."""

    def succeeded(self, sample: Sample) -> None:
        self.retries_served = -inf if sample.first else self.retries_served + 1
        if not sample.first:
            self.failed_retry, self.only_retries_fail = inf, False
        self.only_retries_fail |= sample.serial > self.failed_retry

    def is_own(self, sample: Sample) -> bool:
        """Whether a failure is the call's own fault. Under a limit, some retries would succeed."""
        if sample.first:
            return self.retries_served > 1  # some services turn away each URL's first request
        return self.only_retries_fail and not self._continues(sample)

    def add(self, failed: FailedAttempt) -> None:
        sample = failed.sample
        if not self._continues(sample):
            self.first, self.length = failed, 0
        elif sample.first:
            self.only_retries_fail = False
        self.length, self.last_serial = self.length + 1, sample.serial
        if not sample.first:
            self.failed_retry, self.retries_served = sample.serial, -inf

    def _continues(self, sample: Sample) -> bool:
        return abs(sample.serial - self.last_serial) == 1
