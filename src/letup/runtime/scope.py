"""What encloses the running code: `deadline` blocks and attempts."""

import os
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, Token
from datetime import timedelta
from math import inf

from letup.policy.units import Duration, duration
from letup.runtime.backends import clocks


class Scope:
    """One enclosing block, which must end by `expires`.

    A task started in an attempt may outlive it. The scope is then no longer `open`, and does not
    apply to the task. `remaining_read` says that the code inside has called `remaining`.
    """

    parent: "Scope | None"
    expires: float
    open: bool
    remaining_read = False

    def deadline(self) -> float:
        """The time past which `expires` never moves."""
        return self.expires

    def update(self, outer_limit: float) -> float:
        """Brings `expires` up to date and returns it. The scopes around end at `outer_limit`."""
        return self.expires


innermost: ContextVar[Scope | None] = ContextVar("letup.scope", default=None)
get_innermost = innermost.get  # looking a method up for each call would slow the fast path


def enclosing() -> list[Scope]:
    """The open scopes around the running code, innermost first."""
    return open_scopes(innermost.get())


def open_scopes(scope: Scope | None) -> list[Scope]:
    """The open scopes from `scope` outwards."""
    scopes = []
    while scope is not None:
        if scope.open:
            scopes.append(scope)
        scope = scope.parent
    return scopes


def nearest_deadline() -> float:
    """When the first of the enclosing scopes expires."""
    return time_limit(innermost.get())


def time_limit(scope: Scope | None) -> float:
    """When the first of the scopes from `scope` outwards expires, unless its timeout is stopped."""
    limit = inf
    for outer in reversed(open_scopes(scope)):
        limit = min(limit, outer.update(limit))
    return limit


def fixed_deadline(scope: Scope | None) -> float:
    """The nearest deadline from `scope` outwards, with no regard to timeouts."""
    return min([outer.deadline() for outer in open_scopes(scope)], default=inf)


class _Deadline(Scope):
    """The scope of a `deadline` block.

    It is no `contextmanager`, which would pass for a decorator and do nothing on an async def.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self.open = seconds, True
        self._token: Token[Scope | None] | None = None

    def __enter__(self) -> None:
        if self._token is not None:
            raise RuntimeError("a deadline is entered once: write `with letup.deadline(...):`")
        self.parent, self.expires = innermost.get(), clocks.current.time() + self._seconds
        self._token = innermost.set(self)

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            with suppress(ValueError):  # left from another context, as an abandoned generator is
                innermost.reset(self._token)


def deadline(limit: Duration) -> AbstractContextManager[None, None]:
    """Sets a time limit for every guard and limiter inside a `with` block.

    It also applies in tasks that are started there. Of several limits, the nearest wins.

    Args:
        limit: Seconds, a timedelta, or text such as `"5s"`. Zero or less leaves no time.

    Returns:
        A context manager, to be entered once.

    Raises:
        PolicyError: `limit` is not a duration.

    Example:
        >>> with deadline("5s"):
        ...     remaining() <= 5
        True
    """
    left = limit.total_seconds() if isinstance(limit, timedelta) else limit
    spent = isinstance(left, int | float) and left < 0  # as in deadline(end - now)
    return _Deadline(0 if spent else duration("deadline", limit))


def remaining() -> float | None:
    """Gives the time left, for a plain function to pass on to a slow call as its timeout.

    Returns:
        The seconds until the nearest attempt timeout or deadline, or `None` if there is neither.

    Example:
        >>> Guard(on=OSError, timeout=30).call(remaining) <= 30
        True
    """
    for scope in enclosing():
        scope.remaining_read = True
    left = nearest_deadline() - clocks.current.time()
    return None if left == inf else max(left, 0.0)


if hasattr(os, "register_at_fork"):
    # A worker forked in an attempt never sees that attempt end.
    os.register_at_fork(after_in_child=lambda: innermost.set(None))
