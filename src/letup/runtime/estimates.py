"""What a guard's calls have said of its quotas, so that none is left to limit nothing.

Only `requests` is charged unasked. Any other quota needs a `cost` or a `settle` to name it.
"""

from collections import OrderedDict
from contextlib import suppress

from letup.core.limits.limit import Amounts
from letup.errors import PolicyError
from letup.policy.quotas import REQUESTS, Quota
from letup.runtime.backends.base import BackendWaiter


class Estimates:
    """Fills in what a call's `cost` leaves out.

    | the quota has been named  | a call that does not name it                    |
    |---------------------------|-------------------------------------------------|
    | by a `cost`               | takes nothing from it                           |
    | only by `settle`          | takes the largest amount that has been settled  |
    | by neither                | is refused, unless it is one of the `Trials`    |

    Attributes:
        has_function: Whether a `cost` is a function, whose own calls will show what it names.
    """

    has_function = False

    def __init__(self, quotas: tuple[Quota, ...]) -> None:
        self._without_cost = {it.name: it for it in quotas if it.name != REQUESTS}
        self._settled: dict[str, float] = {}

    @classmethod
    def of(cls, quotas: tuple[Quota, ...]) -> "Estimates | None":
        """Those of a new guard, or `None` if no quota needs any."""
        return cls(quotas) if any(it.name != REQUESTS for it in quotas) else None

    def record_cost(self, cost: Amounts) -> None:
        if self._without_cost:
            for name in cost:
                self._without_cost.pop(name, None)

    def record_settled(self, real: Amounts) -> None:
        for name, amount in real.items():
            self._settled[name] = max(self._settled.get(name, 0), amount)

    def complete(self, cost: Amounts | None) -> Amounts | None:
        """The estimate of a call with this `cost`."""
        if not (self._without_cost and self._settled):
            return cost
        quotas = (it for it in self._without_cost.copy().values() if it.name in self._settled)
        return {
            **(cost or {}),
            **{it.name: min(self._settled[it.name], it.amount) for it in quotas},
        }

    def refusal(self, cost: Amounts | None) -> PolicyError | None:
        """The error for a call with this `cost`, if nothing has named one of the quotas yet."""
        if not self._without_cost or (cost is None and self.has_function):
            return None
        for name in self._without_cost.copy():
            if name not in self._settled:
                return PolicyError(
                    f"nothing charges the quota {name!r}, so it would limit nothing: give an "
                    f'estimate, as in cost={{"{name}": 1}}, with 0 for calls that take none of '
                    f'it, or name it "{REQUESTS}" if it counts attempts'
                )
        return None


class Trials:
    """The attempts that run one at a time while nothing has named a quota, until one has succeeded.

    A trial may yet settle, and one call alone passes no limit. The other calls are its `waiters`.
    """

    running: object = None
    succeeded = False

    def __init__(self) -> None:
        self.waiters: OrderedDict[BackendWaiter, None] = OrderedDict()

    def end(self, succeeded: bool) -> None:
        self.succeeded, self.running = succeeded, None
        self.wake_next()

    def wake_next(self) -> None:
        """Wakes the first waiter, which wakes the next when it leaves."""
        with suppress(KeyError):
            self.waiters.popitem(last=False)[0].wake()
