"""The model of failures that are one call's own, as with a broken URL, and no limit of the service.

Under a limit, first attempts and retries both fail, and both succeed.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import Sample

_RETRIES = 3  # that one call may need, from a service that turns away the first tries of each
_CALLS = 64  # whose retries may all fail before one succeeds, if calls run at once
_UNPROVEN = 30  # failures with no success at all, after which other calls may do better


@dataclass(slots=True)
class OwnFailures:
    """The serials of the latest first attempts that failed and that succeeded."""

    failed_first: float = -inf
    served_first: float = -inf
    failed_retry: float = inf
    """The serial of the earliest retry that failed since one last succeeded."""
    failed_retries: int = 0
    """How many those are."""
    served_retry: bool = False

    @property
    def prefers_retries(self) -> bool:
        """Whether retries should go before new calls, since no first attempt has been served."""
        return self.served_first == -inf and (self.served_retry or self.failed_retries < _UNPROVEN)

    def succeeded(self, sample: Sample) -> None:
        if sample.first:
            self.served_first = max(self.served_first, sample.serial)
        else:
            self.failed_retry, self.failed_retries, self.served_retry = inf, 0, True

    def failed(self, sample: Sample, limited: bool, concurrent: bool) -> bool:
        """Returns whether the failure is the call's own. `limited` says that a limit is known."""
        if sample.first:
            self.failed_first = max(self.failed_first, sample.serial)
        else:
            self.failed_retry = min(self.failed_retry, sample.serial)
            self.failed_retries += 1
        if self.served_first == -inf:
            return self.served_retry and self.failed_retries <= _RETRIES * (
                _CALLS if concurrent else 1
            )
        others_served = self.served_first > self.failed_first and not sample.first
        return others_served and (not limited or self.served_first > self.failed_retry)

    def were_refusals(self) -> None:
        """Notes that several attempts failed together, so that no one call is to blame."""
        self.failed_retry = inf
