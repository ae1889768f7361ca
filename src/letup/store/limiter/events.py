"""Turns a store's replies and failures into a guard's events and warnings."""

import warnings
from collections import deque
from contextlib import suppress
from typing import Any

from letup.core.adaptive.sample import LimitChange
from letup.core.limits.admission import Change
from letup.core.limits.breaker import BreakerState
from letup.runtime.limiters.backend import OnChange, StoreChange
from letup.store.config import SharedConfig
from letup.store.storage import StoreReply, Unavailable, shared_settings


class EventReporter:
    """Gives each event of one member to `on_change`, and keeps its warnings until `warn`.

    `label` is the store's. With `warn_of_outages`, an outage gives a warning as well as an event.
    """

    def __init__(
        self, config: SharedConfig, label: str, on_change: OnChange, warn_of_outages: bool
    ) -> None:
        self._config, self._label, self._on_change = config, label, on_change
        self._warn_of_outages = warn_of_outages
        self._warnings: deque[str] = deque()
        self._breaker: BreakerState = "closed"
        self._limit: LimitChange | None = None
        self._conflict_seen = False

    def report_change(self, change: Change) -> None:
        """Reports the state of the breaker or of the adaptive limit, if it is a new one."""
        if change not in (self._breaker, self._limit):
            if isinstance(change, LimitChange):
                self._limit = change
            else:
                self._breaker = change
            self._on_change(change)

    def report_reply(self, reply: StoreReply) -> None:
        for change in (reply.breaker, reply.limit_change):
            if change is not None:
                self.report_change(change)
        if reply.other_settings is not None and not self._conflict_seen:
            self._conflict_seen = True
            self._add_conflict(shared_settings(self._config.policy), reply.other_settings)

    def report_outage(self, failure: Unavailable, members: int | None) -> None:
        """Reports that calls go on under one share of `members`, or fail if that is `None`."""
        problem = f"{self._label} {failure}"
        if members is None:
            self._on_change(StoreChange(f"{problem}; calls fail until it answers"))
            return
        share = f"1/{members}" if members > 1 else "all"
        self._on_change(StoreChange(f"{problem}; going on with {share} of the limits"))
        if self._warn_of_outages:
            # The text has no guard's name, so Python shows it once however many guards there are.
            self._warnings.append(f"{problem}, so limits are not shared with other processes")

    def report_recovery(self) -> None:
        self._on_change(StoreChange(f"{self._label} is back; limits are shared again"))

    def warn(self) -> None:
        """Issues the warnings. Do so before an attempt, as a filter may turn one into an error."""
        with suppress(IndexError):  # another thread took the last one
            while self._warnings:
                warnings.warn(f"letup: {self._warnings.popleft()}", RuntimeWarning, stacklevel=1)

    def _add_conflict(self, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        differences = "; ".join(
            f"{setting} is {ours.get(setting, 'off')} here and {theirs.get(setting, 'off')} there"
            for setting in {**ours, **theirs}
            if ours.get(setting) != theirs.get(setting)
        )
        if differences:
            self._warnings.append(
                f"another guard named {self._config.name!r} on {self._label} has other limits: "
                f"{differences}. Each applies its own limits to the shared counts."
            )
