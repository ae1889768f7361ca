"""What a guard's calls have said of its quotas, so that none is left to limit nothing.

Only `requests` is charged unasked. Any other quota needs a `cost` or a `settle` to name it.
"""

from letup.core.limits.limit import Amounts
from letup.errors import PolicyError
from letup.policy.quotas import REQUESTS, Quota


class Estimates:
    """Fills in what a call's `cost` leaves out.

    | the quota has been named  | a call that does not name it                    |
    |---------------------------|-------------------------------------------------|
    | by a `cost`               | takes nothing from it                           |
    | only by `settle`          | takes the largest amount that has been settled  |
    | by neither                | is refused, unless it is the guard's first      |

    The first call may yet settle, and one call alone passes no limit.

    Attributes:
        has_function: Whether a `cost` is a function, whose own calls will show what it names.
    """

    has_function = False

    def __init__(self, quotas: tuple[Quota, ...]) -> None:
        self._without_cost = {it.name: it for it in quotas if it.name != REQUESTS}
        self._settled: dict[str, float] = {}
        # A first call may be made of a first request, if a client shares the guard.
        self._first = {"call": True, "request": True}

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

    def complete(self, cost: Amounts | None, is_request: bool) -> Amounts | None:
        """The estimate of a call with this `cost`. Raises `PolicyError` if it is refused."""
        if not self._without_cost:
            return cost
        is_first = self._first.pop("request" if is_request else "call", False)
        amounts = dict(cost or {})
        for name, quota in self._without_cost.copy().items():
            if name in self._settled:
                amounts[name] = min(self._settled[name], quota.amount)
            elif not (is_first or (cost is None and self.has_function)):
                raise PolicyError(
                    f"nothing charges the quota {name!r}, so it would limit nothing: give an "
                    f'estimate, as in cost={{"{name}": 1}}, with 0 for calls that take none of '
                    f'it, or name it "{REQUESTS}" if it counts attempts'
                )
        return amounts or cost
