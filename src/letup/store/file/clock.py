"""The time of a guard in a file, which goes on through a reboot and ignores a clock that is set.

Each transaction saves a reading. Within one boot, the next one moves the time on by the uptime,
which nobody can set. Only across a reboot does it go by the date, and then never backwards.
"""

import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Reading(NamedTuple):
    """The machine's clocks at one moment. `uptime` has a meaning only within its `boot`."""

    boot: str
    uptime: float
    unix_time: float

    def since(self, earlier: "Reading") -> float:
        """The seconds that have passed since another reading."""
        if self.boot == earlier.boot and self.uptime >= earlier.uptime:
            return self.uptime - earlier.uptime
        return max(self.unix_time - earlier.unix_time, 0.0)


def read() -> Reading:
    """Reads the machine's clocks."""
    return Reading(_boot(), _uptime(), time.time())


def _uptime() -> float:
    """A steady clock that all processes share, and that runs while the machine sleeps."""
    if sys.platform == "win32":
        return time.perf_counter()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@cache
def _boot() -> str:
    """Names this boot: as Linux does, or by the minute in which it began.

    Two processes may then disagree, as after the clock was set. The date serves between them.
    """
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
    except OSError:
        return f"{(time.time() - _uptime()) // 60:.0f}"
