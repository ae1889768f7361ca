"""What a caller holds under shared limits: a permit, or a message that awaits its answer."""

from collections.abc import Callable
from dataclasses import dataclass

from letup.core.limits.charge import Charge
from letup.core.limits.limit import Demand, Permit
from letup.core.retry.state import StopReason
from letup.store.storage import Adjustment, BreakerOverride, Release, RetryCheck

Message = Release | Adjustment | RetryCheck | BreakerOverride


@dataclass(eq=False, slots=True)
class Pending:
    """A message to the store, and its answer once it is `done`.

    Attributes:
        wake: Called on the I/O thread when it is done. Set it before you look at `done`.
        overload: For a release, whether our own load caused the attempt's failure.
        stop: For a retry, the reason if it is not allowed.
    """

    message: Message | None = None
    done: bool = False
    wake: Callable[[], object] | None = None
    overload: bool = False
    stop: StopReason | None = None

    def finish(self) -> None:
        self.done = True
        if self.wake is not None:
            self.wake()


class SharedPermit(Permit):
    """A permit for one attempt under shared limits.

    Attributes:
        issuer: The `RemoteAdmission` that counts its slot. A forked child has another.
        token: What the store needs at the release, or None if the fallback granted it.
        charge: What it has taken from the store's windows, if anything.
        clock_offset: What to add to a time of this process for the store's time, in `charge`.
        report: The answer to its release. It is done already if the store needs none.
    """

    def __init__(self, demand: Demand, started: float, issuer: object, token: object) -> None:
        super().__init__(demand, started, 0)
        self.issuer, self.token = issuer, token
        self.charge: Charge | None = None
        self.clock_offset = 0.0
        self.report = Pending(done=True)
