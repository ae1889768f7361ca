"""Keeps a guard from repeating an attempt that may have had an effect, such as a payment.

Before an HTTP client sends a request that is not idempotent, it records an `Effect` with every
attempt around it. It withdraws the effect if the server shows that it did not act. An attempt that
fails with an effect on record is not retried, whatever its error and whatever `on` says.
"""

import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from math import inf
from time import perf_counter
from typing import NamedTuple

from letup.runtime.backends import clocks
from letup.runtime.calls.inputs import is_same_on_retry

_MOST_KEPT = 256


class Effect:
    """Something that a server may have done. With the same `key`, a repeat would do no harm."""

    def __init__(self, key: str | None, logs: Iterable["EffectLog"]) -> None:
        self.key, self.stamp, self._logs = key, perf_counter(), list(logs)
        for log in self._logs:
            log.add(self)

    def withdraw(self) -> None:
        while self._logs:
            self._logs.pop().effects.pop(self, None)


class EffectLog:
    """The effects within an attempt or a thread. It keeps the latest, and when it dropped one."""

    def __init__(self) -> None:
        self.effects: dict[Effect, None] = {}
        self._dropped = -inf

    def add(self, effect: Effect) -> None:
        self.effects[effect] = None
        if len(self.effects) > _MOST_KEPT:
            oldest_half = list(self.effects)[: _MOST_KEPT // 2]
            for old in oldest_half:
                self._dropped = max(self._dropped, old.stamp)
                self.effects.pop(old, None)

    def keys_since(self, stamp: float) -> list[str | None]:
        """The key of each effect from that time on, with `None` for one that has no key."""
        keys = [effect.key for effect in list(self.effects) if effect.stamp >= stamp]
        return [None, *keys] if self._dropped >= stamp else keys


class HasEffects:
    """An attempt or a thread, whose log is made when it is first needed."""

    __slots__ = ("_log",)
    _log: EffectLog

    @property
    def log(self) -> EffectLog:
        with clocks.current.lock:
            if not hasattr(self, "_log"):
                self._log = EffectLog()
            return self._log

    def share_log(self, other: "HasEffects") -> None:
        self._log = other.log


class FastAttempt(HasEffects):
    """An attempt on the fast path, which has no scope.

    The blocking attempts of a thread share one of these. Its `stamp` is when it was made.
    """

    __slots__ = ("stamp",)
    stamp: float


class _Thread(threading.local):
    def __init__(self) -> None:
        self.attempts = FastAttempt()
        self.attempts.stamp = perf_counter()


this_thread = _Thread()

outer_attempt: ContextVar[FastAttempt | None] = ContextVar("letup.outer_attempt", default=None)
"""The enclosing async attempt on the fast path, or in a map's worker the thread that reads it."""
# Looking these methods up for each call would add a tenth to the fast path.
get_outer, set_outer, reset_outer = outer_attempt.get, outer_attempt.set, outer_attempt.reset


class Judged(NamedTuple):
    """The attempt whose outcome is being classified."""

    inputs: Callable[[], Iterable[object]]
    attempt: HasEffects


judged: ContextVar[Judged | None] = ContextVar("letup.judged", default=None)


def retry_keeps_key(key: str) -> bool:
    """Whether the retry of the attempt that is being classified would send this key again."""
    current = judged.get()
    return is_same_on_retry(key, current.inputs() if current else ())


def record_in_judged() -> None:
    """Records an effect of the attempt that is being classified."""
    if current := judged.get():
        Effect(None, [current.attempt.log])


def withdraw_latest() -> None:
    """Withdraws the latest effect of the attempt that is being classified."""
    if current := judged.get():
        for effect in list(current.attempt.log.effects)[-1:]:
            effect.withdraw()
