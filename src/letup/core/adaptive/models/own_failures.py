"""The model of failures that are one call's own, as with a broken URL, and no limit of the service.

Under a limit, first attempts and retries both fail, and both succeed.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import Sample

_RETRIES = 3  # that one call may need, from a service that turns away the first tries of each
_PASSES = 2  # times that others must get past a call under a known limit, as once may be luck
_UNPROVEN = 30  # failures with no success at all, after which other calls may do better
_SHORT_PAUSE = 1.0  # seconds: a server that asks for more is obeyed, whichever call it refused


@dataclass(slots=True)
class OwnFailures:
    """The serials of the latest first attempts that failed and that succeeded."""

    failed_first: float = -inf
    served_first: float = -inf
    failed_retry: float = inf
    """The serial of the earliest retry that failed since `passes` last changed."""
    passes: int = 0
    """How often a first attempt has succeeded after a retry failed, since one last succeeded."""
    failed_firsts: int = 0
    failed_retries: int = 0
    served_retries: int = 0

    @property
    def prefers_retries(self) -> bool:
        """Whether retries should go before new calls, since no first attempt has been served."""
        return self.served_first == -inf and (self.fails_firsts or self._unproven)

    @property
    def fails_firsts(self) -> bool:
        """Whether the service seems to turn away the first few tries of every call."""
        few = self.failed_retries <= _RETRIES * self.failed_firsts
        return self.served_first == -inf and self.served_retries > 0 and few

    @property
    def retries_help(self) -> bool:
        """Whether most retries have been served, so that most failures were no one call's own."""
        return self.served_retries > self.failed_retries

    @property
    def unserved(self) -> float:
        """How many attempts after the last new call that was served another new one failed."""
        return max(0, self.failed_first - self.served_first)

    def succeeded(self, sample: Sample) -> None:
        if sample.first:
            self.served_first = max(self.served_first, sample.serial)
            if sample.serial > self.failed_retry:
                self.failed_retry, self.passes = inf, self.passes + 1
        else:
            self.failed_retry, self.passes = inf, 0
            self.served_retries += 1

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
        return others_served and (not limited or self.passes > 0)

    def may_be_refusal(self, limited: bool) -> bool:
        """Whether a limit may have caused a failure that looks like the call's own."""
        return self.fails_firsts or (limited and self.passes < _PASSES)

    def were_refusals(self) -> None:
        """Notes that several attempts failed together, so that no one call is to blame."""
        self.failed_retry, self.passes = inf, 0

    @property
    def _unproven(self) -> bool:
        return not self.served_retries and self.failed_retries < _UNPROVEN
