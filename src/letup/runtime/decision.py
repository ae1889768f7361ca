"""The retry decision as plain data, for a task queue that stores the state and does the waiting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from letup.core.call import Call, Step
from letup.core.saved_call import SavedCall, restore, save
from letup.core.verdict import FailureVerdict, Success
from letup.errors import quoted
from letup.policy import Policy
from letup.runtime.backends import clocks
from letup.runtime.classify import as_verdict

NOT_TEMPORARY = "the error is not temporary"


@dataclass(frozen=True)
class Decision:
    """What to do after a failed attempt, from `decide`: stop, or wait and try again.

    Attributes:
        stop: Why there is no retry, such as "no retries left". It is `None` if there is one.
        wait: The seconds until the retry, or 0 if there is none.
        state: A dict of numbers to store with the task, and to give to the next `decide`.
    """

    stop: str | None
    wait: float
    state: SavedCall


def decide(
    policy: Policy,
    state: Mapping[str, Any] | None,
    verdict: FailureVerdict | type[FailureVerdict] | Success | bool | None,
) -> Decision:
    """Decides whether a task is retried and when, as a guard would, but waits for nothing.

    It applies the policy's `retries`, backoff, `max_retry_after` and `deadline`, which counts from
    the first failure. A budget and a breaker concern all calls together, so they need a guard.

    Args:
        policy: The settings.
        state: `None` after the first attempt, and then the `state` of the last decision.
        verdict: What an `on` function says of the failure: `True`, `Transient(...)`,
            `Throttled(...)`, `Fatal()`, or a false value if it is not temporary.

    Returns:
        A `Decision`.

    Raises:
        TypeError: `policy` or `verdict` is not of a kind described above.
        ValueError: `state` is not that of a decision, or comes from a newer release.

    Example:
        >>> policy = Policy(initial="1min", cap="1h", retries=1, jitter="none")
        >>> first = decide(policy, None, Transient())
        >>> first.stop, first.wait
        (None, 60.0)
        >>> decide(policy, first.state, Transient()).stop
        'no retries left'
    """
    if not isinstance(policy, Policy):
        raise TypeError(f"policy is {quoted(policy)}: give a Policy, such as guard.policy")
    kind = verdict if isinstance(verdict, type) else type(verdict)
    if not issubclass(kind, FailureVerdict | Success | bool | None):
        raise TypeError(
            f"verdict is a {kind.__name__}: give True, False, Transient(...), Throttled(...) or "
            "Fatal(), as letup.http.classify(error) returns"
        )
    clock = clocks.current
    now = clock.unix_time()
    call = Call(policy, now)
    if state is not None:
        restore(call, state)
    call.admitted(now)
    if call.end_attempt(None, None, as_verdict(verdict), now, clock.draw) is Step.BACKOFF:
        return Decision(None, call.wait, save(call))
    return Decision(call.stop.value if call.stop else NOT_TEMPORARY, 0.0, save(call))
