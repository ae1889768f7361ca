"""What an attempt's outcome says about the service: one verdict, shared by every decision."""

from copy import copy
from dataclasses import dataclass, field
from enum import IntEnum
from math import inf
from typing import Literal, NamedTuple, TypeGuard

from letup.policy.units import Duration, duration


class LoadSign(IntEnum):
    """The most that a failure may say about our load. Each value includes those before it."""

    NONE = 0
    """Nothing: it is a fault in one resource, as an HTTP 500 mostly is."""
    OVERLOAD = 1
    """Too much load can cause it, but no limiter answers so: a timeout, a reset, a 502."""
    LIMIT = 2
    """A limiter may have refused the call, as with a 503, so a long wait may end it."""


@dataclass(frozen=True, init=False)
class FailureVerdict:
    """A temporary failure.

    `after` is the wait that the server asked for. With `repeat=False` the failure counts, but the
    call is not safe to make again. With `isolated=True` it is retried, but does not count.
    """

    after: float | None
    repeat: bool
    isolated: bool = field(repr=False)
    _sign: LoadSign = field(default=LoadSign.LIMIT, repr=False, compare=False, init=False)
    _known_unsafe: bool = field(default=False, repr=False, compare=False, init=False)
    _known_harmless: bool = field(default=False, repr=False, compare=False, init=False)

    def __init__(
        self, after: Duration | None = None, repeat: bool = True, *, isolated: bool = False
    ) -> None:
        object.__setattr__(self, "after", _parse_wait(after))
        object.__setattr__(self, "repeat", repeat)
        object.__setattr__(self, "isolated", isolated)


def amended(failure: FailureVerdict, **fields: object) -> FailureVerdict:
    """A copy with some fields changed. Unlike `dataclasses.replace`, it keeps private fields."""
    changed = copy(failure)
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed


def at_most(sign: LoadSign, failure: FailureVerdict) -> FailureVerdict:
    """A copy of a failure that says no more about our load than `sign`."""
    return amended(failure, _sign=min(sign, failure._sign))


def may_have_acted(verdict: object) -> bool:
    """Whether the verdict forbids a repeat because the attempt may have had an effect."""
    if not isinstance(verdict, FailureVerdict) or isinstance(verdict, Fatal):
        return False
    return not (verdict.repeat or verdict._known_harmless)


def with_repeat_safety(
    failure: FailureVerdict, *, repeat: bool, harmless: bool, known: bool
) -> FailureVerdict:
    """Adds what a classifier has found out about the request to its verdict on the failure.

    Args:
        failure: The verdict on the error or the response alone.
        repeat: Whether the request may be sent again.
        harmless: Whether that would have no second effect, even if it is not done.
        known: Whether the classifier could see the request.
    """
    if repeat and failure.repeat:
        return failure
    unsafe = known and not harmless
    return amended(failure, repeat=False, _known_harmless=harmless, _known_unsafe=unsafe)


def combined(users: FailureVerdict, classifiers: FailureVerdict) -> FailureVerdict:
    """The user's verdict on a response, completed by the classifier's.

    The user's decides, but cannot repeat a request that the classifier knows to be unsafe.
    """
    if isinstance(classifiers, Fatal):
        return classifiers
    return amended(
        classifiers if users is TRANSIENT else users,
        after=classifiers.after if users.after is None else users.after,
        repeat=users.repeat and not classifiers._known_unsafe,
        _known_harmless=False,
    )


def may_be_overload(verdict: object) -> TypeGuard[FailureVerdict]:
    """Whether it is a failure that an adaptive limit learns from."""
    return isinstance(verdict, FailureVerdict) and verdict._sign >= LoadSign.OVERLOAD


def may_be_limit(verdict: object) -> TypeGuard[FailureVerdict]:
    """Whether it is a failure with which a healthy service may enforce a limit."""
    return isinstance(verdict, FailureVerdict) and verdict._sign >= LoadSign.LIMIT


class Transient(FailureVerdict):
    """The verdict for a temporary failure, such as a 503. It counts towards opening the breaker.

    Return it from a guard's `on` or `on_result` function.

    Args:
        after: The wait that the server asked for. The retry comes no sooner.
        repeat: False if the call is not safe to make again. The failure still counts.
        isolated: True if it concerns this call alone, as a lock conflict does. It is retried, and
            the breaker and the adaptive limit ignore it.

    Example:
        >>> guard = Guard(on=lambda error: isinstance(error, OSError) and Transient(after="2s"))
    """


class Throttled(FailureVerdict):
    """The verdict for a healthy service that wants fewer calls, as a 429 says.

    It slows an adaptive guard down, and does not count towards opening the breaker.

    Args:
        after: The wait that the server asked for. The guard pauses all its calls for it.
        repeat: False if the call is not safe to make again.
        isolated: True if the limit concerns this call alone. Other calls are then not slowed down.

    Example:
        >>> guard = Guard(on=OSError, on_result=lambda reply: reply.status == 429 and Throttled())
    """


class Fatal(FailureVerdict):
    """The verdict for a failure that every later call would meet too, such as a spent balance.

    The call gives up at once. A map starts no new item, and delivers those that are running. It
    does not count towards the breaker or the adaptive limit. It takes the arguments of the other
    verdicts, but its `repeat` is always false.

    Example:
        >>> guard = Guard(on=lambda error: isinstance(error, PermissionError) and Fatal())
    """

    def __init__(self, after: Duration | None = None, repeat: bool = False) -> None:
        super().__init__(after, repeat=False)


class Bucket(NamedTuple):
    """A token bucket that a response advertises. It is full again in `full_in` seconds."""

    unit: str
    limit: float
    remaining: float
    full_in: float

    @property
    def refill_rate(self) -> float:
        return (self.limit - self.remaining) / self.full_in


@dataclass(frozen=True)
class Success:
    """The verdict for a response that is not retried. It is false in a condition.

    If the response advertised a quota, `remaining` calls are left for the next `reset` seconds.
    Quotas that refill continuously are in `buckets` instead.
    """

    remaining: float | None = None
    reset: float | None = None
    buckets: tuple[Bucket, ...] = ()

    def __bool__(self) -> Literal[False]:
        return False


Verdict = FailureVerdict | Success | None
"""`None` says nothing about the service: a cancellation, or an error that is the caller's own."""


def _parse_wait(after: Duration | None) -> float | None:
    """The value often comes straight from a server, so nonsense means "no hint", not an error."""
    if after is None or after == inf:
        return None if after is None else inf
    try:
        return duration("after", after)
    except ValueError:
        return None


SUCCESS = Success()
TRANSIENT = Transient()
THROTTLED = Throttled()
NOT_A_LIMIT = at_most(LoadSign.OVERLOAD, TRANSIENT)
"""The verdict for a temporary failure that no limiter causes, such as a timeout or a reset."""
