"""The model of failures that do not depend on load, for which slowing down is the mistake.

The latest failures are refusals only if they are clearly too many for the usual share. The evidence
is the logarithm of how much likelier they are under overload. A limit that refuses a steady share
looks the same as noise, so a share that lasts is now and then tested by slowing down.
"""

from dataclasses import dataclass, field
from math import exp, inf, log

from letup.core.adaptive.lockout import Lockout
from letup.core.adaptive.sample import FailedAttempt

_PRIOR_FAILURES = 0.5  # assumed at first,
_PRIOR_ATTEMPTS = 10  # among this many attempts
_MEMORY = 400  # attempts over which the share is averaged
_LEAST_SHARE = 0.02  # assumed of every service, so that a stray failure cuts nothing
_MOST_SHARE = 0.5  # more failures than successes are never chance
_OVERLOAD = 0.5  # the share of the other attempts that overload is taken to fail
_THRESHOLD = 4.0  # plus the logarithm of the attempts so far, which had as many chances to err
_KNOWN_LIMIT = 3.0  # the evidence that a known limit is worth
_QUIET_SHARE = 0.02  # with less noise than this, one failure of that limit's kind is a refusal
_NOISY_SHARE = 0.1  # with more than this, the share is still learned under an unproven limit
_DOUBTFUL = 0.5  # of the first refusals, the share that count as noise unless the service closes
_UNLIKELY = 4  # failures expected in a run that had none, beyond which the share was no noise
_PROOF = 6  # more refusals than successes in one lockout, which noise hardly gives
_OF_ONE = 3, 24  # a lone caller's failures, within so many attempts, that are refusals
_FEW, _OF_FEW = 12, (20, 56)  # the same for up to this number of callers
_FUTILE = 6  # attempts between lockouts: if slowing down leaves so few, it does not help
_FIRST_RUN, _RUNS = 13, 5  # the number that is assumed at first, and the runs that are averaged
_LATEST = 24  # failures that are weighed
_NEVER_CHANCE = 0.75  # the share of attempts from which so many are refusals, whatever is assumed
_FIRST_TEST, _TEST_BACKOFF = 20.0, 4  # a share that lasts is tested after 20 s, then 80 s, ...


@dataclass(slots=True)
class NoiseModel:
    """One kind of failure: throttling, or errors. `serial` is that of the latest."""

    failures: float = 0.0
    attempts: float = 0.0
    serial: int = 0
    doubtful: float = 0.0
    proven: bool = False
    """Whether a lockout has been too clear for noise."""
    refuted: bool = False
    """Whether slowing down has been tried, and has not helped."""
    usual_run: float = _FIRST_RUN
    """The attempts between the latest lockouts, on average. The last ended at serial `resumed`."""
    resumed: int = 0
    tolerated: int = 0
    """The failures under a known limit that were taken for noise, since the last lockout."""
    latest: list[FailedAttempt] = field(default_factory=list)
    test_at: float = inf
    test_gap: float = _FIRST_TEST

    def failed(
        self, failure: FailedAttempt, limited: bool, paced: bool, callers: float, certain: bool
    ) -> tuple[bool, list[FailedAttempt]]:
        """Returns whether the latest failures are refusals, and which of them suggest it.

        With a known limit of this kind, `limited`, they count only in a share that is high. The
        backoffs of a few `callers` make a limit look like noise, so a limit is tried first. A
        failure is `certain` if a model has shown it to be a refusal.
        """
        self.latest = latest = sorted([*self.latest, failure])[-_LATEST:]
        last, now = latest[-1].sample.serial, failure.sample.start
        gap, self.serial = max(last - self.serial, 0), max(last, self.serial)
        if limited:
            self.failures *= min(exp((_UNLIKELY - gap * self._share(0)) / 2), 1)
        if counts := not limited or (self._share(0) > _NOISY_SHARE and not self.proven):
            kept = min(_MEMORY / max(self.attempts + gap, 1), 1)
            self.failures, self.attempts = self.failures * kept + 1, (self.attempts + gap) * kept
        evidence, count = max(self._evidence(it + 1, limited) for it in range(len(latest)))
        enough = evidence >= _THRESHOLD + log(last) - _KNOWN_LIMIT * limited
        enough |= count == _LATEST and count >= _NEVER_CHANCE * (last - latest[0].sample.serial)
        enough |= certain or (limited and self._share(0) < _QUIET_SHARE)
        needed, span = _OF_ONE if callers <= 1 else _OF_FEW
        repeats = len(latest) >= needed and last - latest[-needed].sample.serial <= span
        if callers <= _FEW and not self.refuted and (repeats or (limited and callers <= 1)):
            enough, self.failures = True, 0.0
        if now > self.test_at:
            enough, self.test_gap = True, self.test_gap * _TEST_BACKOFF
        lasts = self._share(0) > 2 * _LEAST_SHARE and not (enough or paced)
        self.test_at = min(self.test_at, now + self.test_gap) if lasts else inf
        self.tolerated += limited
        if enough or failure.pause:
            overtaken = latest[-count].sample.start - failure.latency  # refusals too, most likely
            count = sum(it.sample.start >= overtaken for it in latest)
            self.tolerated = max(self.tolerated - count, 0)
            counted = min(count * counts, self.failures)
            self.doubtful, self.latest = _DOUBTFUL * counted, []
            self.failures += self.doubtful - counted
        return not self.latest, latest[-count:]

    def lockout_ended(self, lockout: Lockout, serial: int) -> int:
        """Returns `tolerated`. The attempt `serial` was the probe that ended the lockout."""
        certain = lockout.has_pause or lockout.is_total
        clear = lockout.refusals - lockout.leaked >= _PROOF
        self.proven |= lockout.has_pause or clear
        if clear and self.refuted and not self.tolerated:  # the assumed noise has not shown itself
            self.failures, self.usual_run, self.refuted = 0.0, _FIRST_RUN, False
        if not (self.proven and lockout.probes):
            self.usual_run += (lockout.first.serial - self.resumed - self.usual_run) / _RUNS
        self.resumed = serial
        self.failures, self.doubtful = max(self.failures - self.doubtful * certain, 0), 0
        self.serial, tolerated, self.tolerated = serial, self.tolerated, 0
        return tolerated

    def suspect(self) -> None:
        """Assumes a little more noise than before."""
        self.failures += _QUIET_SHARE * (self.attempts + _PRIOR_ATTEMPTS)

    def explains(self, collapsed: bool) -> bool:
        """Whether the refusals were noise after all, since slowing down has not made them fewer.

        `collapsed` says that the rate has fallen far. Under a proven limit only the share rises.
        """
        futile = self.usual_run < _FUTILE or (collapsed and not self.proven)
        if futile:
            assumed = (self.attempts + _PRIOR_ATTEMPTS) / (self.usual_run + 1)
            self.failures, self.refuted = max(self.failures, assumed), True
        return futile and not self.proven

    def _evidence(self, count: int, limited: bool) -> tuple[float, int]:
        """How much likelier the latest `count` failures are under overload."""
        share = self._share((count + 1) / 2 * (not limited) - _PRIOR_FAILURES)
        share = min(max(share, _LEAST_SHARE), _MOST_SHARE)
        served = self.latest[-1].sample.serial - self.latest[-count].sample.serial + 1 - count
        return count * log(1 + _OVERLOAD * (1 - share) / share) + served * log(1 - _OVERLOAD), count

    def _share(self, left_out: float) -> float:
        return max(self.failures - left_out, 0) / (self.attempts + _PRIOR_ATTEMPTS)
