"""A simulated guard: makes calls to one service, under limits that they share."""

from math import inf
from random import Random

from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import ignore
from letup.core.limits.wait_queue import WaitQueue
from letup.policy import Policy
from letup.policy.model import has_limits
from letup.simulation.engine.call import Done, Service, SimCall, SimLimits
from letup.simulation.engine.event_loop import HORIZON, EventLoop


class SimClient:
    """One process's guard for one service.

    `limiter` is `None` if the policy has no limits, unless calls may meet each other's `pauses`.
    """

    def __init__(
        self, loop: EventLoop, policy: Policy, service: Service, pauses: bool = False
    ) -> None:
        self._loop, self._policy, self._service = loop, policy, service
        self.limiter: SimLimits | None = None
        if pauses or has_limits(policy):
            limits = AdmissionController(policy)
            self.limiter = limits, WaitQueue(limits)

    def another(self) -> "SimClient":
        """The same guard in another process. A guard with no limits has no state to copy."""
        return SimClient(self._loop, self._policy, self._service) if self.limiter else self

    def call(self, done: Done = ignore, deadline: float = inf) -> SimCall:
        """Starts a call now. `deadline` is the time limit of an enclosing attempt."""
        call = SimCall(self._loop, self._policy, self.limiter, self._service, done, deadline)
        call.acquire()
        return call


def run_batch(policy: Policy, service: Service, size: int, seed: int = 0) -> list[SimCall]:
    """Starts `size` calls at time 0 through one guard, and returns them when all have ended."""
    loop = EventLoop(Random(seed), HORIZON)
    client = SimClient(loop, policy, service, pauses=size > 1)
    calls = [client.call() for _ in range(size)]
    list(loop.run())
    return calls
