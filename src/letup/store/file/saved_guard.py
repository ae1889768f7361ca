"""Loads core's own limits from a guard's row, and saves them again, in one transaction.

The names here are a stored format. What a row has of limits that this policy lacks is kept as it
is, since another process may have other settings.
"""

import json
import sqlite3
import struct
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, Protocol, TypeVar

from letup.core.limits.admission import AdmissionController
from letup.core.limits.quota import RATE
from letup.core.limits.quota_window import QuotaWindow, with_margin
from letup.store.file import clock
from letup.store.file.table import (
    KEPT_FOR,
    GuardRow,
    LimitsFile,
    id_of,
    read_row,
    sweep,
    write_row,
)
from letup.store.saved_estimator import load_estimator, new_estimator, record_text, save_estimator

Result = TypeVar("Result")

_SLICE_SIZE = struct.calcsize("<dd")
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _Counted(Protocol):
    """Amounts that each count until an expiry, as in a quota's window."""

    def slices(self) -> list[float]: ...

    def restore(self, expiries: list[float], amounts: list[float]) -> None: ...


class SavedGuard:
    """Keeps the `limits` of the guard called `name` in a file. Use them only within `update`.

    Attributes:
        state: The row's JSON. Within `update`, a caller may keep keys of its own in it.
    """

    def __init__(
        self,
        file: LimitsFile,
        name: str,
        limits: AdmissionController,
        read_clock: Callable[[], clock.Reading] | None = None,
    ) -> None:
        self.limits, self._file, self._read_clock = limits, file, read_clock
        self._name = name.encode(errors="surrogatepass")
        self._id = id_of(self._name)
        self.state: dict[str, Any] = {}
        self._blank = self._fields()
        self._slices: dict[str, bytes] = {}
        self._estimator = ""
        self._last: GuardRow | None = None  # the row that this object last wrote
        self._in_step = False  # whether `limits` are still as in that row

    def update(self, change: Callable[[float], Result], brief: bool = False) -> Result:
        """Loads the limits, calls `change` with the guard's time, and saves them, all atomically.

        If anything raises, nothing is saved. See `LimitsFile` for `brief` and the errors.
        """
        return self._file.transact(partial(self._update, change), brief=brief)

    def peek(self) -> dict[str, Any]:
        """Returns the `state` that is now in the file, without taking its lock."""
        row = self._file.transact(lambda db: read_row(db, self._id), write=False)
        return row.read_state() if row else {}

    def _update(self, change: Callable[[float], Result], db: sqlite3.Connection) -> Result:
        reading, row = (self._read_clock or clock.read)(), read_row(db, self._id)
        if row is None:
            sweep(db, self._id, reading)
            if self._last and self._last.time_at(reading) < self._last.time + KEPT_FOR:
                row = self._last  # it cannot have expired, so the file was deleted
        now = row.time_at(reading) if row else reading.unix_time
        in_step, self._in_step = self._in_step and row == self._last, False
        if row is None or now >= row.expires:
            record = row and row.lasting_record(reading)
            self._load({"learned": record} if record else {}, b"", "", reading, now)
        elif not in_step:
            self._load(row.read_state(), row.slices, row.estimator, reading, now)
        result = change(now)
        row = self._save(reading, now)
        write_row(db, self._id, row)
        db.commit()
        self._last, self._in_step = row, True
        return result

    def _load(
        self,
        state: dict[str, Any],
        slices: bytes,
        estimator: str,
        reading: clock.Reading,
        now: float,
    ) -> None:
        self.state, self._estimator = state, estimator
        limits, saved = self.limits, self._blank | self.state
        limits.pause.until = saved["paused_until"]
        if gcra := limits.gcra:
            own = saved["rate"]
            gcra.theoretical_arrival, gcra.due = own["paid_until"], own["due"]
            gcra.burst_left = min(own["burst_left"], gcra.burst)
        if breaker := limits.breaker:
            own = saved["breaker"]
            breaker.state, breaker.until = own["state"], own["until"]
            breaker.generation, breaker.streak = own["generation"], own["streak"]
        if adaptive := limits.adaptive:
            own = saved["adaptive"]
            adaptive.last_start, adaptive.backlogged = own["last_start"], own["backlogged"]
            if (loaded := load_estimator(limits.policy, estimator)) is None:
                limits.pause.until = paused_until(saved)
                known = own | {"learned": state.get("learned")}
                loaded = new_estimator(limits.policy, known, reading.unix_time, now)
            adaptive.estimator, adaptive.announcer = loaded
            adaptive.params = adaptive.estimator.params()
        self._slices, start = {}, 0
        for name, count in saved.get("slices", {}).items():
            self._slices[name] = slices[start : (start := start + count * _SLICE_SIZE)]
        for name, counted in self._counted().items():
            counted.restore(*_unpack(self._slices.get(name, b"")))
        for name, window in self._windows().items():
            if not window.expiries:
                self._carry_over(name, window, now)

    def _carry_over(self, name: str, window: QuotaWindow, now: float) -> None:
        """Starts a limit whose period has changed from what was spent under the fullest other."""
        prefix = name[: name.rindex(" ") + 1]
        others = {
            float(other.removeprefix(prefix)): _unpack(packed)
            for other, packed in self._slices.items()
            if other.startswith(prefix)
        }
        if others:
            period = max(others, key=lambda it: sum(others[it][1]))
            for expiry, amount in zip(*others[period], strict=True):
                window.add(expiry - with_margin(period) + window.span, amount, now)

    def _save(self, reading: clock.Reading, now: float) -> GuardRow:
        state, slices = self.state, self._slices
        state |= self._fields()
        if adaptive := self.limits.adaptive:
            self._estimator = save_estimator(adaptive.estimator, adaptive.announcer)
            if adaptive.estimator.starts:
                state["learned"] = record_text(adaptive.estimator, reading.unix_time, now)
        for name, counted in self._counted().items():
            numbers = counted.slices()
            slices[name] = struct.pack(f"<{len(numbers)}d", *numbers)
        needed_until, counts = max(now, _needed_until(state), self.limits.held_until), {}
        for name, packed in list(slices.items()):
            if (last_expiry := _last_expiry(packed)) > now:
                counts[name] = len(packed) // _SLICE_SIZE
                needed_until = max(needed_until, last_expiry)
            else:
                del slices[name]
        state["slices"] = counts
        saved = _to_json(state), b"".join(slices.values()), self._estimator
        return GuardRow(self._name, *reading, now, needed_until + KEPT_FOR, *saved)

    def _fields(self) -> dict[str, Any]:
        limits = self.limits
        fields: dict[str, Any] = {"paused_until": limits.pause.until}
        if gcra := limits.gcra:
            fields["rate"] = {
                "paid_until": gcra.theoretical_arrival,
                "burst_left": gcra.burst_left,
                "due": gcra.due,
            }
        if breaker := limits.breaker:
            fields["breaker"] = {
                "state": breaker.state,
                "until": breaker.until,
                "generation": breaker.generation,
                "streak": breaker.streak,
            }
        if adaptive := limits.adaptive:
            slots, rate, found_limit = adaptive.describe()
            fields["adaptive"] = {
                "last_start": adaptive.last_start,
                "backlogged": adaptive.backlogged,
                "paused_until": adaptive.params.paused_until,
                "concurrency": None if slots == limits.policy.concurrency else slots,
                "rate": rate,
                "found_limit": found_limit,
            }
        return fields

    def _windows(self) -> dict[str, QuotaWindow]:
        """Each is named by its period too, or the starts under "1000/h" would stall "5/s"."""
        windows = self.limits.quotas.windows if self.limits.quotas else {}
        return {
            f"{'rate' if name == RATE else f'quota {name}'} {window.period:g}": window
            for name, window in windows.items()
        }

    def _counted(self) -> dict[str, _Counted]:
        limits = self.limits
        counted: dict[str, _Counted] = {**self._windows()}
        if budget := limits.budget:
            counted |= {"calls": budget.calls, "retries": budget}
        if breaker := limits.breaker:
            counted |= {"results": breaker.results, "failures": breaker.failures}
        return counted


def paused_until(state: dict[str, Any]) -> float:
    """The end of the pause in a row's `state`."""
    return float(max(state["paused_until"], state.get("adaptive", state)["paused_until"]))


def _needed_until(state: dict[str, Any]) -> float:
    """The last time at which the rate, the pause, the breaker or a lease matters."""
    ends = [state.get("rate", {}).get("paid_until"), state.get("breaker", {}).get("until")]
    ends += [lease["expires"] for lease in state.get("members", {}).values()]
    return float(max([paused_until(state), *filter(None, ends)]))


def _unpack(packed: bytes) -> tuple[list[float], list[float]]:
    """The expiries and the amounts of one list of slices."""
    count = len(packed) // _SLICE_SIZE
    numbers = list(struct.unpack(f"<{2 * count}d", packed))
    return numbers[:count], numbers[count:]


def _last_expiry(packed: bytes) -> float:
    return float(struct.unpack_from("<d", packed, len(packed) // 2 - 8)[0]) if packed else -inf
