"""What may differ between the calls of one guard: all that `Guard.using` can override."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from inspect import iscoroutine
from typing import Any, TypedDict

from letup.core.limits.limit import Amounts
from letup.errors import bad_value, quoted
from letup.policy import Policy
from letup.policy.units import Duration, duration
from letup.policy.validation import check_known
from letup.runtime.calls.costs import checked_cost
from letup.runtime.state import GuardConfig

Cost = Amounts | Callable[..., Amounts]
Key = Hashable | Callable[..., Hashable]


class Overrides(TypedDict, total=False):
    """The keywords of `Guard.using`."""

    cost: Cost | None
    key: Key
    priority: int
    retries: int | None
    timeout: Duration | None
    deadline: Duration | None
    fallback: Callable[[Exception], Any] | None
    hedge: Duration | None
    before_retry: Callable[..., object] | None


_NAMES = tuple(Overrides.__annotations__)
_SETTINGS = ("retries", "timeout", "deadline")


class CallOptions:
    """The checked options of a guard or of a view. See `Guard` for what each means.

    Attributes:
        config: The guard's arguments.
        given: The overrides, from which a view's own are made.
        policy: The guard's policy, with the overrides.
        per_call: Whether a call must `prepare`, because it uses more than the policy.
        retries_only: Whether a first attempt may take the fast path, while there is no limiter.
    """

    def __init__(self, config: GuardConfig, given: Mapping[str, Any]) -> None:
        check_known("option", given, _NAMES)
        self.config, self.given = config, given
        settings = {name: given[name] for name in _SETTINGS if name in given}
        policy = self.policy = _replaced(config.policy, settings)
        cost, hedge = given.get("cost"), given.get("hedge")
        self.cost = cost if cost is None or callable(cost) else checked_cost(cost, config)
        if callable(cost) and config.estimates:
            config.estimates.has_function = True
        self.key = checked_key(given.get("key"))
        self.priority: int = given.get("priority", 0)
        if not isinstance(self.priority, int):
            raise bad_value("priority", self.priority, "give a whole number; higher goes first")
        self.hedge = None if hedge is None else duration("hedge", hedge)
        self.fallback = _function("fallback", given)
        self.before_retry = _function("before_retry", given)
        used = (cost, self.key, hedge, self.fallback, self.before_retry, policy.max_waiting)
        self.per_call = bool(self.priority or config.estimates) or any(
            it is not None for it in used
        )
        timed = policy.timeout or policy.deadline
        self.retries_only = not (self.per_call or timed or config.classifier.reads_results)

    def __reduce__(self) -> tuple[Any, ...]:
        # A dict could still be empty when it is loaded, if a function in it refers to the guard.
        return _unpickle, (self.config, tuple(self.given.items()))


def _unpickle(config: GuardConfig, given: tuple[tuple[str, Any], ...]) -> CallOptions:
    """Makes the options anew, for the copy of the guard that this process got first."""
    return CallOptions(config.states().latest.config, dict(given))


def checked_key(key: Any) -> Any:
    """Returns a key that can be used, or raises without showing it, since it may be a secret."""
    if iscoroutine(key):  # each call would have a key, and so limits, of its own
        key.close()
        raise TypeError("the key is a coroutine: give a plain function that returns the key")
    try:
        hash(key)
    except TypeError:
        raise TypeError(f"a key must be hashable, and a {type(key).__name__} is not") from None
    return key


def _function(name: str, given: Mapping[str, Any]) -> Callable[..., Any] | None:
    function = given.get(name)
    if function is not None and not callable(function):
        raise TypeError(f"{name} is {quoted(function)}: give a function")
    return function


def _replaced(policy: Policy, settings: dict[str, Any]) -> Policy:
    if not settings:
        return policy
    hashable = all(isinstance(value, Hashable) for value in settings.values())
    return _replaced_once(policy, **settings) if hashable else policy.replace(**settings)


@lru_cache(256, typed=True)
def _replaced_once(policy: Policy, **settings: Any) -> Policy:
    """`policy.replace`, cached: checking a policy takes several times as long as a call."""
    return policy.replace(**settings)
