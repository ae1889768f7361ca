"""Admission whose rate, quotas and pause are in a file, while its other limits stay in the process.

It takes over the limit objects of a local `AdmissionController`, and keeps their clock, so calls
that wait or run at that moment go on. Each attempt is then one short transaction, on the
caller's own thread. Between transactions the limits are as this process last saw them.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from time import perf_counter
from typing import NamedTuple, TypeVar

from letup.copies.folder import FolderAddress, folder_at, read_clock
from letup.core.limits.admission import AdmissionController
from letup.core.limits.charge import Entry
from letup.core.limits.concurrency import ConcurrencyLimit
from letup.core.limits.limit import FIRST, Amounts, Demand, Permit, Rejected, ignore
from letup.core.verdict import Verdict
from letup.database import LockedFile
from letup.errors import StoreError
from letup.policy import Policy
from letup.store.file.members import Members, Turn
from letup.store.file.saved_guard import SavedGuard

Result = TypeVar("Result")
Answer = Permit | Rejected | float

_BRIEF_WAIT = 0.005
"""How long a caller, which may be an event loop, waits for another thread before it queues."""
_LONG_WAIT = 1.0
"""The same for saving a correction or a pause. It is longer, as there may be no later chance."""
_LOOKS_PER_PERIOD = 20
"""How often a caller that waits for a quota looks for what other processes have given back."""
_MOST_LOCKED_TRIES = 1000
"""After so many tries in a row, which take about 30 s, the lock's holder must have been stopped.

They are counted and not timed, since this process may have been stopped too."""


class Spent(NamedTuple):
    """What a limiter had spent when it was first copied.

    A fork leaves it in the memory of both processes. The first to use the row adds it there, with
    its `token`, so a fork writes nothing however many guards there are.
    """

    token: str
    policy: Policy
    entries: list[Entry]
    paid_until: float
    burst_left: float
    paused_until: float

    @classmethod
    def of(cls, limits: AdmissionController) -> "Spent | None":
        """Returns `None` if nothing that the limits have spent still counts."""
        now, gcra = perf_counter(), limits.gcra
        entries = limits.quotas.entries(now) if limits.quotas else []
        rate = (gcra.theoretical_arrival, gcra.burst_left) if gcra else (-inf, 0.0)
        if not entries and max(rate[0], limits.pause.until) <= now:
            return None
        return cls(os.urandom(8).hex(), limits.policy, entries, *rate, limits.pause.until)


class _SharedPart(AdmissionController):
    """A controller's rate, quotas and pause, without its other limits. It only answers peeks."""

    def __init__(self, whole: AdmissionController) -> None:
        vars(self).update(vars(whole))
        self.concurrency = ConcurrencyLimit(inf)
        self.adaptive = self.breaker = self.budget = None
        self.limits = [it for it in (self.gcra, self.quotas, self.pause) if it is not None]
        self._checks = [it.check for it in self.limits]


class CopiedAdmission(AdmissionController):
    """Takes the place of a `local` controller, and shares it through the row called `name`.

    Args:
        unsaved: By name, what the guard's limiters spent before the copy, and may not have saved.
    """

    is_shared = True

    def __init__(
        self,
        local: AdmissionController,
        address: FolderAddress,
        name: str,
        unsaved: dict[str, Spent],
    ) -> None:
        vars(self).update(vars(local))
        self._address, self._name, self._unsaved = address, name, unsaved
        self._shared = _SharedPart(local)
        self._own_checks = [it.check for it in self.limits if it not in self._shared.limits]
        self._saved: SavedGuard | None = None
        self._pid = os.getpid()
        self._turn: Turn | None = None
        self._refused: tuple[Demand, float] = FIRST, -inf  # the last demand, and when to ask again
        self._locked_tries = 0
        self._corrections: list[Entry] = []
        self._unsaved_pause = -inf
        if self.quotas is not None:
            self.quotas.deferred = self._corrections

    def try_acquire(self, now: float, demand: Demand = FIRST) -> Answer:
        """As for local limits. Raises `StoreError` if the file cannot be used."""
        own_ready = max([check(demand, now, self.in_flight) for check in self._own_checks])
        if now < own_ready:
            self.stop_waiting()
            denied = self._deny(demand, now)
            return denied if isinstance(denied, Rejected) else float(own_ready)
        if now < self._refused[1] and demand == self._refused[0]:
            return self._refused[1]
        answers: list[Answer] = []
        try:
            answer = self._update(partial(self._take_turn, demand, answers), brief=True)
            if isinstance(answer, Permit):
                self.record_sent(answer, perf_counter())  # the commit may have waited for the disk
            return answer
        except BaseException as error:
            if answers and isinstance(answers[0], Permit):
                super().release(answers[0], None, now)
            self._locked_tries += 1
            if isinstance(error, LockedFile) and self._locked_tries < _MOST_LOCKED_TRIES:
                return perf_counter() + _BRIEF_WAIT
            raise

    def release(
        self, permit: Permit, verdict: Verdict, now: float, keep_slot: bool = False
    ) -> bool:
        paused_until = self.pause.until
        free_retry = super().release(permit, verdict, now, keep_slot)
        if self.pause.until > paused_until:
            self._unsaved_pause = self.pause.until
        self._save_corrections(now)
        return free_retry

    def record_sent(self, permit: Permit, now: float) -> None:
        super().record_sent(permit, now)
        self._save_corrections(now)

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None:
        super().adjust(permit, real, now)
        self._save_corrections(now)

    def stop_waiting(self) -> None:
        """Gives up this process's place among those that wait."""
        turn, self._turn, self._refused = self._turn, None, (FIRST, -inf)
        super().stop_waiting()
        if turn is not None:
            with suppress(StoreError):
                self._update(lambda now: self._members(now).stop_waiting(), brief=True)

    def save(self) -> None:
        """Writes what the file may lack. Raises `StoreError` if it cannot."""
        self._refused = FIRST, -inf  # a refund may have made room
        self._update(ignore, brief=False)

    def _take_turn(self, demand: Demand, answers: list[Answer], now: float) -> Answer:
        """Grants the demand if no other process is due before it, or else queues this process.

        The answer also goes to `answers`, so that a permit can be released if the commit fails.
        """
        members, turn = self._members(now), self._turn or Turn()
        due = members.try_acquire(demand._replace(peek=True), turn)
        if not isinstance(due, Permit | Rejected):
            self._turn, wait, _ = members.enqueue(demand, turn, due)
            if (quotas := self.quotas) is not None and quotas.check(demand, now, 0) > now:
                shortest = min(window.span for window in quotas.windows.values())
                wait = min(wait, shortest / _LOOKS_PER_PERIOD)
            self._refused = demand, now + wait
            return now + wait
        if not demand.peek:  # the real demand follows a peek, and has the same turn
            self._turn = None
        self._refused = FIRST, -inf
        answers.append(super().try_acquire(now, demand))
        if self.quotas is not None:
            self.quotas.expect_warm(now)
        return answers[0]

    def _members(self, now: float) -> Members:
        return Members(self._row.state, self._shared, f"{os.getpid()} {id(self)}", now)

    def _save_corrections(self, now: float) -> None:
        """Saves corrections and a pause. If it cannot, they go with the next transaction."""
        if os.getpid() == self._pid and (self._corrections or self._unsaved_pause > now):
            with suppress(StoreError):
                self.save()

    @property
    def _row(self) -> SavedGuard:
        if self._saved is None:  # `cached_property` has a lock, which a fork could leave held
            file = folder_at(self._address).file
            self._saved = SavedGuard(file, self._name, self._shared, read_clock)
        return self._saved

    def _update(self, change: Callable[[float], Result], brief: bool) -> Result:
        """Runs `change` in a transaction, after all that this process has yet to save."""
        if os.getpid() != self._pid:  # forked within an attempt, which the parent corrects
            self._corrections.clear()
        corrections, paused_until = self._corrections.copy(), self._unsaved_pause

        def catch_up(now: float) -> Result:
            if spent := self._unsaved.get(self._name):
                self._add_once(spent, self._row.state.setdefault("copied", []), now)
            if self.quotas is not None:
                self.quotas.apply(corrections, now)
            self.pause.until = max(self.pause.until, paused_until)
            return change(now)

        work = partial(self._row.update, catch_up, brief)
        result = folder_at(self._address).run(work, _BRIEF_WAIT if brief else _LONG_WAIT)
        del self._corrections[: len(corrections)]
        self._unsaved.pop(self._name, None)
        self._locked_tries = 0
        if self._unsaved_pause == paused_until:
            self._unsaved_pause = -inf
        return result

    def _add_once(self, spent: Spent, added: list[str], now: float) -> None:
        if spent.token in added:
            return
        added.append(spent.token)
        if self.quotas is not None:
            self.quotas.apply(spent.entries, now)
        if self.gcra is not None and self.gcra.theoretical_arrival < spent.paid_until:
            self.gcra.theoretical_arrival, self.gcra.burst_left = spent.paid_until, spent.burst_left
        self.pause.until = max(self.pause.until, spent.paused_until)


def save_all(address: FolderAddress, unsaved: dict[str, Spent]) -> None:
    """Writes what was spent before the copy. A pickle or a spawned worker cannot inherit it."""
    for name, spent in list(unsaved.items()):
        CopiedAdmission(AdmissionController(spent.policy), address, name, unsaved).save()
