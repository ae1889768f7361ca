"""What an attempt takes from the quotas: its estimate, and the real cost that replaces it."""

from collections.abc import Iterable, Mapping

from letup.errors import PolicyError, bad_value, unknown_name
from letup.policy.quotas import Quota
from letup.policy.units import number
from letup.runtime.calls.attempt_scope import enclosing_attempts
from letup.runtime.state import GuardConfig


def settle(**amounts: float) -> None:
    """Replaces the running attempt's estimated cost with its real one.

    The difference is refunded or charged at once. A later `settle` replaces this one. Call it in a
    guarded function, or in the block of an attempt or a stream. Each amount goes to the innermost
    attempt whose guard has that quota. Where no guard has any quota, it does nothing.

    Args:
        **amounts: The real cost, by the name of the quota.

    Raises:
        PolicyError: An amount is not a number of 0 or more, or no quota has that name.

    Example:
        >>> api = Guard(on=OSError, quotas={"tokens": "1000/day"}, cost={"tokens": 800})
        >>> api.call(lambda: settle(tokens=300))
        >>> round(api.stats().quotas["tokens"])
        700
    """
    left = {name: number(f"settle({name}=...)", amount) for name, amount in amounts.items()}
    known: list[Quota] = []
    for attempt in enclosing_attempts():
        quotas = attempt.state.config.quotas
        known += quotas
        real = {quota.name: left.pop(quota.name) for quota in quotas if quota.name in left}
        if real:
            attempt.settle(real)
            if estimates := attempt.state.config.estimates:
                estimates.record_settled(real)
    if left and known:
        raise _unknown(next(iter(left)), known)


def settle_unsent() -> None:
    """Refunds the running attempt's whole cost, because its request never reached the service."""
    for attempt in enclosing_attempts()[:1]:
        if quotas := attempt.state.config.quotas:
            attempt.settle({quota.name: 0 for quota in quotas})


def checked_cost(cost: object, config: GuardConfig) -> dict[str, float]:
    """Reads an estimate, and raises `PolicyError` if the guard's quotas could never allow it."""
    if not isinstance(cost, Mapping):
        raise bad_value("cost", cost, 'give an amount for each quota, as in {"tokens": 1200}')
    amounts, quotas = {}, config.quotas
    for name, amount in cost.items():
        named = [quota for quota in quotas if quota.name == name]
        if not named:
            raise _unknown(name, quotas)
        amounts[name] = number(f"cost.{name}", amount)
        for quota in named:
            if amounts[name] > quota.amount:
                fix = f"that is more than the whole quota of {quota.text}, so it could never start"
                raise bad_value(f"cost.{name}", amount, fix)
    if config.estimates:
        config.estimates.record_cost(amounts)
    return amounts


def _unknown(name: object, quotas: Iterable[Quota]) -> PolicyError:
    if names := sorted({quota.name for quota in quotas}):
        return unknown_name("quota", name, names)
    return bad_value("cost", name, "the guard has no quotas; give it some with quotas={...}")
