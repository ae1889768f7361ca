"""The model of failures that are one call's own, as with a broken URL, and no limit of the service.

Under a limit, first attempts and retries both fail, and both succeed.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import Sample

_RETRIES = 3  # that one call may need, from a service that turns away the first tries of each
_UNPROVEN = 30  # failures with no success at all, after which other calls may do better
_SHORT_PAUSE = 1.0  # seconds: a server that asks for more is obeyed, whichever call it refused


@dataclass(slots=True)
class OwnFailures:
    """The serials of the latest first attempts that failed and that succeeded."""

    failed_first: float = -inf
    served_first: float = -inf
    failed_retry: float = inf
    """The serial of the earliest retry that failed since one last succeeded."""
    failed_firsts: int = 0
    failed_retries: int = 0
    served_retry: bool = False

    @property
    def prefers_retries(self) -> bool:
        """Whether retries should go before new calls, since no first attempt has been served."""
        return self.served_first == -inf and (self.fails_firsts or self._unproven)

    @property
    def fails_firsts(self) -> bool:
        """Whether the service seems to turn away the first few tries of every call."""
        few = self.failed_retries <= _RETRIES * self.failed_firsts
        return self.served_first == -inf and self.served_retry and few

    def succeeded(self, sample: Sample) -> None:
        if sample.first:
            self.served_first = max(self.served_first, sample.serial)
        else:
            self.failed_retry, self.served_retry = inf, True

    def failed(self, sample: Sample, limited: bool, pause: float = 0.0) -> bool:
        """Returns whether the failure is the call's own. `limited` says that a limit is known."""
        if sample.first:
            self.failed_first = max(self.failed_first, sample.serial)
            self.failed_firsts += 1
        else:
            self.failed_retry = min(self.failed_retry, sample.serial)
            self.failed_retries += 1
        if self.served_first == -inf:
            return self.fails_firsts and pause <= _SHORT_PAUSE
        others_served = self.served_first > self.failed_first and not sample.first
        return others_served and (not limited or self.served_first > self.failed_retry)

    def were_refusals(self) -> None:
        """Notes that several attempts failed together, so that no one call is to blame."""
        self.failed_retry = inf

    @property
    def _unproven(self) -> bool:
        return not self.served_retry and self.failed_retries < _UNPROVEN
