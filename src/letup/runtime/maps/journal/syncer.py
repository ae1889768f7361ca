"""Brings a journal's commits to the disk in groups, on a thread, so that no event loop waits."""

import threading
from collections.abc import Callable
from math import inf

from letup.errors import StoreError
from letup.runtime.backends.base import Backend, BackendWaiter
from letup.runtime.backends.clocks import Clock

_LONGEST_DELAY = 0.1
"""A commit that nobody waits for is synced within this many seconds."""


class CommitSyncer:
    """Calls `sync` once for all who wait, and for the commits that `changed` has reported.

    Attributes:
        error: Why a sync failed. No later one can be trusted.
    """

    def __init__(self, sync: Callable[[], object]) -> None:
        self._sync = sync
        self._clock = Clock()  # the disk takes real time, even in virtual time
        self._wanted = threading.Condition()
        self._waiters: list[BackendWaiter] = []
        self._changed = self._closed = False
        self._begun = self._ended = 0
        self.error: StoreError | None = None
        self._thread = threading.Thread(target=self._run, name="letup journal", daemon=True)
        self._thread.start()

    def changed(self) -> None:
        self._changed = True

    async def wait(self, backend: Backend) -> None:
        """Returns once all commits so far are on disk, or there is an `error`."""
        waiter = backend.waiter(self._clock)
        with self._wanted:
            if self._closed:
                return
            needed = self._begun + 1
            self._waiters.append(waiter)
            self._wanted.notify()
        while self._ended < needed:
            await waiter.wait(inf, "timeout")

    def close(self) -> None:
        with self._wanted:
            self._closed = True
            self._wanted.notify()
        self._thread.join()

    def _run(self) -> None:
        closed = False
        while not closed:
            with self._wanted:
                self._wanted.wait_for(lambda: self._waiters or self._closed, _LONGEST_DELAY)
                waiters, self._waiters, closed = self._waiters, [], self._closed
                self._begun += 1
            if waiters or self._changed:
                self._changed = False
                try:
                    self._sync()
                except StoreError as error:
                    self.error = error
            self._ended += 1
            for waiter in waiters:
                waiter.wake()
