"""Assembles the Lua scripts. Redis has no modules, so a script is several files joined together."""

from functools import cache
from importlib.resources import files
from math import inf
from typing import Literal

from letup.core.adaptive.guarantees.slow_start import SlowStart
from letup.core.adaptive.learned import KEPT_FOR
from letup.core.limits.budget import ROUNDING
from letup.core.limits.charge import LONGEST_CONNECT
from letup.core.limits.gcra import BURST_MARGIN, LATENESS
from letup.core.limits.quota import RATE
from letup.core.limits.quota_window import TOLERANCE, WINDOW_SLICES
from letup.core.limits.rolling_counter import SLICES
from letup.policy.quotas import REQUESTS
from letup.store.storage import GRACE, HEAD_START, RECHECK

_CONSTANTS = {
    "RECHECK": RECHECK,
    "GRACE": GRACE,
    "HEAD_START": HEAD_START,
    "LATENESS": LATENESS,
    "BURST_MARGIN": BURST_MARGIN,
    "LONGEST_CONNECT": LONGEST_CONNECT,
    "RATE": RATE,
    "REQUESTS": REQUESTS,
    "TOLERANCE": TOLERANCE,
    "WINDOW_SLICES": WINDOW_SLICES,
    "ROUNDING": ROUNDING,
    "SLICES": SLICES,
    "LEARNED_KEPT_FOR": int(KEPT_FOR),
    "FIRST_RATE": SlowStart().rate(inf),
}
_LIMITS = ("gcra", "quotas", "rolling_counter", "budget", "breaker", "adaptive")
_SHARED = ("state", *_LIMITS, "admission", "leases", "queue")


@cache
def source(script: Literal["round_trip", "status"]) -> str:
    """The text of a script: the constants that it shares with Python, then its files."""
    folder = files(__package__) / "lua"
    constants = [f"local {name} = {value!r}" for name, value in _CONSTANTS.items()]
    parts = [(folder / f"{name}.lua").read_text("utf-8") for name in (*_SHARED, script)]
    return "\n".join(constants + parts)
