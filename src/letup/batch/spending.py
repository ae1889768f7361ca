"""The record of what a batch has spent at each origin, so that no later run passes a limit.

It holds amounts by the second, and nothing of the limits. So a run may have other limits than the
last. The seconds are those of the system's clock, which is the only one that outlasts a restart.
"""

import sqlite3
from collections import defaultdict
from hashlib import blake2s
from math import ceil
from time import time

from letup.core.limits.charge import LONGEST_CONNECT, Entry
from letup.core.limits.gcra import Gcra
from letup.core.limits.limit import Amounts
from letup.core.limits.quota import RATE, QuotaLimit, windows_of
from letup.policy import Policy
from letup.policy.quotas import REQUESTS

SPENT_TABLE = """CREATE TABLE spent (
    origin BLOB NOT NULL,     -- 8 bytes of the origin's BLAKE2s
    name TEXT NOT NULL,       -- a quota's, such as requests
    second INTEGER NOT NULL,  -- the Unix time by which the server had the requests
    amount REAL NOT NULL,
    PRIMARY KEY (origin, name, second)
) WITHOUT ROWID"""

_KEPT_FOR = 32 * 86400
"""The least seconds for which spending is kept, in case a later run has a monthly quota."""

_OR_ADD = "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount"
_ADD = f"INSERT INTO spent VALUES (?, ?, ?, ?) {_OR_ADD}"
_COPY_FUTURE_TO_NOW = f"""
INSERT INTO spent SELECT origin, name, :now, amount FROM spent WHERE second > :now {_OR_ADD}
"""
_SINCE = "SELECT second, amount FROM spent WHERE origin = ? AND name = ? AND second > ? ORDER BY 1"


class Spending:
    """Reads and writes the table `spent`. Make it within a transaction."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db = db
        self._unsaved: defaultdict[tuple[str, str, int], float] = defaultdict(float)
        longest = max([_KEPT_FOR, *(window.span for window in windows_of(policy).values())])
        # After the clock was set back, the future would otherwise hold up every run until it came.
        now = ceil(time())
        db.execute(_COPY_FUTURE_TO_NOW, {"now": now})
        db.execute("DELETE FROM spent WHERE second NOT BETWEEN ? AND ?", (now - longest, now))

    def add(self, origin: str, amounts: Amounts) -> int:
        """Records the cost of a request that is about to leave, and returns its second."""
        second = ceil(time() + LONGEST_CONNECT)
        for name, amount in amounts.items():
            self._unsaved[origin, name, second] += amount
        return second

    def settle(self, origin: str, second: int, estimate: Amounts, real: Amounts) -> None:
        """Replaces what `add` recorded for that second. Any more than that counts from now."""
        for name in real.keys() & estimate.keys():
            if extra := real[name] - estimate[name]:
                self._unsaved[origin, name, second if extra < 0 else ceil(time())] += extra

    def save(self) -> None:
        """Writes what has been added, as a part of the open transaction if there is one."""
        if self._unsaved:
            rows = [(_digest(origin), *key, it) for (origin, *key), it in self._unsaved.items()]
            self._db.executemany(_ADD, rows)
            self._unsaved.clear()

    def restore_quotas(self, origin: str, quotas: QuotaLimit, now: float) -> None:
        """Charges new windows with what still counts."""
        for name, window in quotas.windows.items():
            spent = self._ages(origin, REQUESTS if name == RATE else name, window.span)
            quotas.apply((Entry(name, now - age + window.span, it) for age, it in spent), now)

    def restore_rate(self, origin: str, gcra: Gcra, now: float) -> None:
        """Takes a new rate limit through the latest requests."""
        whole_burst = gcra.burst * gcra.interval
        for age, requests in self._ages(origin, REQUESTS, whole_burst):
            since = max(gcra.theoretical_arrival, now - age)
            gcra.theoretical_arrival = min(
                since + requests * gcra.interval, now - age + whole_burst
            )

    def _ages(self, origin: str, name: str, within: float) -> list[tuple[float, float]]:
        """How long ago each amount was spent, oldest first. None is still on its way."""
        now = time()
        rows = self._db.execute(_SINCE, (_digest(origin), name, now - within))
        return [(max(now - second, 0), amount) for second, amount in rows if amount > 0]


def _digest(origin: str) -> bytes:
    return blake2s(origin.encode(errors="surrogateescape"), digest_size=8).digest()
