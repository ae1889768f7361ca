"""Collects a session's events and warnings on the I/O thread, for other threads to emit.

Listeners never run on the I/O thread: a slow one would delay every lease, and one that called a
guard would deadlock.
"""

import json
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from letup.core.adaptive.sample import LimitChange
from letup.core.limits.admission import Change
from letup.core.limits.breaker import BreakerState
from letup.runtime.limiters.backend import OnChange, StoreChange
from letup.store.config import StoreConfig
from letup.store.protocol import Reply

Item = TypeVar("Item")


class EventBuffer:
    """The events and warnings of one session that have not been emitted yet.

    Args:
        config: The store's settings.
        name: The guard's name.
        limits: The guard's `encode_limits`.
        warn_of_outages: Whether an outage gives a warning as well as an event.
    """

    def __init__(self, config: StoreConfig, name: str, limits: str, warn_of_outages: bool) -> None:
        self.changes: deque[Change | StoreChange] = deque()
        self._warnings: deque[str] = deque()
        self._config, self._name, self._limits = config, name, limits
        self._warn_of_outages = warn_of_outages
        self._breaker: BreakerState = "closed"
        self._limit_change: dict[str, Any] | None = None
        self._conflict_seen = False

    def add_changes(self, reply: Reply) -> None:
        """Adds an event for whatever differs from the previous reply."""
        if reply.breaker is not None and reply.breaker != self._breaker:
            self._breaker = reply.breaker
            self.changes.append(reply.breaker)
        if (change := reply.limit_change) is not None and change != self._limit_change:
            self._limit_change = change
            self.changes.append(LimitChange(**change))
        if reply.conflicting_limits and not self._conflict_seen:
            self._conflict_seen = True
            self._add_conflict(json.loads(self._limits), json.loads(reply.conflicting_limits))

    def add_outage(self, failure: str, members: int) -> None:
        """`failure` is the message of an `Unavailable`."""
        problem = f"{self._config.label} {failure}"
        if self._config.on_error == "raise":
            self.changes.append(StoreChange(f"{problem}; calls fail until it is back"))
            return
        share = f"1/{members}" if members > 1 else "all"
        self.changes.append(StoreChange(f"{problem}; going on with {share} of the limits"))
        if self._warn_of_outages:
            # The text has no guard's name, so Python shows it once however many guards there are.
            self._warnings.append(f"{problem}, so limits are not shared with other processes")

    def add_recovery(self) -> None:
        self.changes.append(StoreChange(f"{self._config.label} is back; limits are shared again"))

    def emit(self, listener: OnChange) -> None:
        for change in _drain(self.changes):
            listener(change)

    def warn(self) -> None:
        """Call this only before an attempt, since a filter may turn a warning into an error."""
        for text in _drain(self._warnings):
            warnings.warn(f"letup: {text}", RuntimeWarning, stacklevel=1)

    def _add_conflict(self, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        differences = "; ".join(
            f"{setting} is {ours.get(setting, 'off')} here and {theirs.get(setting, 'off')} there"
            for setting in {**ours, **theirs}
            if ours.get(setting) != theirs.get(setting)
        )
        if differences:
            self._warnings.append(
                f"another guard named {self._name!r} on {self._config.label} has other limits: "
                f"{differences}. Each applies its own limits to the shared counts."
            )


def _drain(items: deque[Item]) -> Iterator[Item]:
    while items:
        with suppress(IndexError):  # another thread took the last one
            yield items.popleft()
