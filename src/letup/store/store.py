"""The store that a user names, and the connections and limiters that this process has open."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, get_args
from weakref import WeakValueDictionary

from letup.errors import PolicyError, bad_value
from letup.policy import Policy
from letup.policy.units import Duration, duration
from letup.policy.validation import choice
from letup.runtime.backends.threads import THREADS
from letup.runtime.limiters.backend import LEASE, OnChange, OnStoreError
from letup.store.config import StoreConfig
from letup.store.connection.connection import Connection
from letup.store.connection.io_thread import IoThread
from letup.store.limiter.limiter import RedisLimiter
from letup.store.limiter.polling import PollingRedisLimiter
from letup.store.redis.address import location

_SHORTEST_LEASE = 0.1


class Store:
    """Creates limiters whose limits are shared through one server. Creating them does no I/O.

    Args:
        source: A URL, or a redis-py client.
        lease: How long a process that stops renewing keeps its slots.
        on_error: "local" or "raise": what calls do while the server is unavailable.

    Raises:
        PolicyError: An argument is invalid.
    """

    def __init__(
        self, source: object, lease: Duration = LEASE, on_error: OnStoreError = "local"
    ) -> None:
        seconds = duration("lease", lease)
        if seconds < _SHORTEST_LEASE:
            raise bad_value("lease", lease, "give 100ms or more, so that it can be renewed in time")
        on_error = choice("on_store_error", on_error, get_args(OnStoreError))
        if isinstance(source, str):
            source = source.strip()
            label = f"the store at {location(source)}"
        elif callable(getattr(source, "execute_command", None)) and not isinstance(source, type):
            label = "the store"
        else:
            raise PolicyError(f"store is of type {type(source).__name__}: give a URL or a client")
        self._source, self._config = source, StoreConfig(label, seconds, on_error)

    def limits(self, name: str, policy: Policy, on_change: OnChange) -> RedisLimiter:
        """The limiter for a guard. `on_change` gets its events, and is held weakly."""
        limiter = self._limiter(name, policy)
        limiter.add_listener(on_change)
        return limiter

    def polling_limiter(
        self,
        name: str,
        policy: Policy,
        on_change: OnChange = id,
        wake: Callable[[], object] = bool,
    ) -> PollingRedisLimiter:
        """A limiter for a loop that does its own waiting, with a membership of its own."""
        connection = self.connection()
        connection.transport.accept(THREADS)
        return PollingRedisLimiter(self._config, connection, name, policy, on_change, wake)

    def connection(self) -> Connection:
        """This process's connection to the server, shared by all stores of the same source."""
        identity = self._source if isinstance(self._source, str) else id(self._source)
        with _process.lock:
            if (connection := _process.connections.get(identity)) is None:
                connection = _process.connections[identity] = Connection(self._source, _process.io)
            return connection

    def _limiter(self, name: str, policy: Policy) -> RedisLimiter:
        # Copies of a guard, such as a pool unpickles for each task, are one member of the fleet.
        with _process.lock:
            connection = self.connection()
            identity = (id(connection), name, policy, self._config)
            if (limiter := _process.limiters.get(identity)) is None:
                reopen = partial(self._limiter, name, policy)
                limiter = RedisLimiter(self._config, connection, name, policy, reopen)
                _process.limiters[identity] = limiter
            return limiter

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self._source, str):
            raise TypeError(
                "a guard whose store is a client cannot be pickled: "
                "give the store as a URL, or make the guard in each process"
            )
        return vars(self)

    def __repr__(self) -> str:
        return self._config.label


class _ProcessState:
    """What all the stores of one process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.io = IoThread()
        self.connections: WeakValueDictionary[object, Connection] = WeakValueDictionary()
        self.limiters: WeakValueDictionary[object, RedisLimiter] = WeakValueDictionary()


_process = _ProcessState()


def _after_fork() -> None:
    global _process
    for limiter in _process.limiters.values():
        limiter.forked = True
    _process = _ProcessState()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
