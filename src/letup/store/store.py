"""The store that a user names, and the connections and limiters that this process has open."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args
from weakref import WeakValueDictionary, finalize

from letup.errors import StoreError, bad_value
from letup.policy import Policy
from letup.policy.units import Duration, duration
from letup.policy.validation import choice
from letup.runtime.backends.threads import THREADS
from letup.runtime.limiters.backend import LEASE, OnChange, OnStoreError
from letup.store.address import locate
from letup.store.config import SharedConfig
from letup.store.connection.connection import Fleet, StoreConnection
from letup.store.connection.threads import StoreThreads
from letup.store.limiter.admission import SharedAdmission
from letup.store.limiter.limiter import SharedLimiter
from letup.store.limiter.remote import Upcoming
from letup.store.storage import Storage, StoreRequest, Unavailable

_SHORTEST_LEASE = 0.1
_CHECK = "letup's check"
"""The name under which `check` makes its request. It is no guard."""


class Store:
    """Creates limiters whose limits are shared through one store. Creating them does no I/O.

    Args:
        source: The path of a file, a Redis URL, a redis-py client, or a `Storage`.
        lease: How long a process that stops renewing keeps its slots.
        on_error: "local" or "raise": what calls do while the store is unavailable.

    Raises:
        PolicyError: An argument is invalid.
    """

    def __init__(
        self, source: object, lease: Duration = LEASE, on_error: OnStoreError = "local"
    ) -> None:
        self._lease = duration("lease", lease)
        if self._lease < _SHORTEST_LEASE:
            raise bad_value("lease", lease, "give 100ms or more, so that it can be renewed in time")
        self._on_error = choice("on_store_error", on_error, get_args(OnStoreError))
        self._source = locate(source)
        self._connection: StoreConnection | None = None
        self._label = self.connection().storage.label

    def limits(self, name: str, policy: Policy, on_change: OnChange) -> SharedLimiter:
        """The limiter for a guard. `on_change` gets its events, and is held weakly.

        Copies of a guard, such as a pool unpickles for each task, get the same limiter. So they are
        one member of the fleet.
        """
        config = SharedConfig(name, policy, self._lease, self._on_error)
        with _process.lock:
            identity = (self._identity(), config)
            if (limiter := _process.limiters.get(identity)) is None:
                limiter = _process.limiters[identity] = SharedLimiter(self.connection, config)
        limiter.add_listener(on_change)
        return limiter

    def admission(
        self,
        name: str,
        policy: Policy,
        upcoming: Upcoming,
        notify: Callable[[], object],
        on_change: OnChange,
    ) -> SharedAdmission:
        """A member of its own, for a loop on one thread that does its own waiting."""
        config = SharedConfig(name, policy, self._lease, self._on_error)
        return SharedAdmission(self.connection(), config, upcoming, notify, on_change)

    def check(self) -> None:
        """Makes a request that asks for nothing. Raises `StoreError` if the store cannot run it."""
        connection = self.connection()
        connection.storage.check_caller(THREADS)
        member = connection.storage.join(_CHECK, Policy())
        try:
            connection.run(lambda: member.exchange(StoreRequest(held=None, lease=0)))
        except Unavailable as failure:
            raise StoreError(f"{self} {failure}") from None

    def read_status(self) -> list[dict[str, Any]]:
        """Returns a row for each guard, sorted by name. Raises `StoreError` if it cannot."""
        try:
            return [it for it in self.connection().storage.read_status() if it["name"] != _CHECK]
        except Unavailable as failure:
            raise StoreError(f"{self} {failure}") from None

    def connection(self) -> StoreConnection:
        """This process's connection, which all stores of the same source share."""
        with _process.lock:
            if (connection := _process.connections.get(self._identity())) is None:
                storage = _storage_for(self._source)
                connection = StoreConnection(storage, _process.threads, self._fleet())
                _process.connections[self._identity()] = connection
            self._connection = connection  # it stays open for as long as a store uses it
            return connection

    def _fleet(self) -> Fleet:
        """What this process has learned from the store. It outlasts every guard."""
        fleets, identity = _process.fleets, self._identity()
        if identity not in fleets and isinstance(identity, int):  # a later client may get this id
            finalize(self._source, fleets.pop, identity)
        return fleets.setdefault(identity, Fleet())

    def _identity(self) -> object:
        return self._source if isinstance(self._source, str | Path) else id(self._source)

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self._source, str | Path):
            raise TypeError(
                "a guard whose store is a client cannot be pickled: "
                "give the store as a URL, or make the guard in each process"
            )
        return {**vars(self), "_connection": None}

    def __repr__(self) -> str:
        return self._label


def _storage_for(source: object) -> Storage:
    """Chooses the kind of store. Each kind is imported only when it is used."""
    if isinstance(source, Storage):
        return source
    if isinstance(source, Path):
        from letup.store.file.storage import FileStorage

        return FileStorage(source)
    from letup.store.redis.storage import RedisStorage

    return RedisStorage(source)


class _ProcessState:
    """What all the stores of one process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.threads = StoreThreads()
        self.connections: WeakValueDictionary[object, StoreConnection] = WeakValueDictionary()
        self.limiters: WeakValueDictionary[object, SharedLimiter] = WeakValueDictionary()
        self.fleets: dict[object, Fleet] = {}


_process = _ProcessState()


def _after_fork() -> None:
    """Gives the child members of its own. The parent's slots, sockets and shares stay its own.

    So the child must reach each store itself. Until then, no other process leaves it a share.
    """
    global _process
    parent, _process = _process, _ProcessState()
    _process.limiters.update(parent.limiters)
    for limiter in list(_process.limiters.values()):
        limiter.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
