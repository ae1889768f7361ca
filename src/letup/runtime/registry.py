"""A value for each key, in memory that does not grow with the keys that have fallen out of use."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from letup.runtime.backends.clocks import renew_lock_after_fork

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

KEPT_ANYWAY = 1000
"""With no more keys than this, each keeps its value however long it is idle."""


class Registry(Generic[Key, Value]):
    """Makes a value on its key's first use, and drops it once it is idle and nothing holds it."""

    def __init__(self, make: Callable[[Key], Value], is_idle: Callable[[Value], bool]) -> None:
        self._make, self._is_idle = make, is_idle
        self._alive: WeakValueDictionary[Key, Value] = WeakValueDictionary()
        self._kept: set[Value] = set()
        self._sweep_at = KEPT_ANYWAY
        self._lock = threading.RLock()
        renew_lock_after_fork(self)

    def get(self, key: Key) -> Value:
        with self._lock:
            value = self._alive.get(key)
            if value is None:
                value = self._alive[key] = self._make(key)
            self.keep(value)
        return value

    def keep(self, value: Value) -> None:
        """Keeps a value until it is idle. A call does this again after each backoff."""
        with self._lock:
            if len(self._kept) >= self._sweep_at and value not in self._kept:
                self._kept = {each for each in self._kept if not self._is_idle(each)}
                self._sweep_at = max(KEPT_ANYWAY, 2 * len(self._kept))
            self._kept.add(value)

    def values(self) -> list[Value]:
        with self._lock:
            return list(self._alive.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return Registry, (self._make, self._is_idle)
