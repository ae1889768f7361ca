"""A call between two attempts as plain data, so that another process can go on with it.

Saved times are Unix times. `epoch` is the Unix time at which the call's own clock read zero.
"""

from collections.abc import Mapping
from math import inf
from typing import Any

from letup.core.call import Call
from letup.core.limits.limit import RETRY
from letup.errors import InputError, quoted

VERSION = 1
_FIELDS = ("began", "attempts", "retries", "free_retries", "previous")

SavedCall = dict[str, float]


def save(call: Call, epoch: float = 0) -> SavedCall:
    retries = call.retries
    return {
        "version": VERSION,
        "began": call.began + epoch,
        "attempts": call.attempts,
        "retries": retries.retries,
        "free_retries": retries.free_retries,
        "previous": retries.previous or 0.0,
    }


def restore(call: Call, saved: Mapping[str, Any], epoch: float = 0) -> None:
    """Makes a new `call` go on from a saved one. Its policy may have changed since."""
    _check(saved)
    began = saved["began"] - epoch
    call.began = began
    call.deadline = call.start_by = began + (call.policy.deadline or inf)
    call.attempts, call.demand = int(saved["attempts"]), RETRY
    call.retries.retries = int(saved["retries"])
    call.retries.free_retries = int(saved["free_retries"])
    call.retries.previous = saved["previous"]


def _check(saved: object) -> None:
    fields = saved if isinstance(saved, Mapping) else {}
    if _is_amount(version := fields.get("version")) and fields["version"] > VERSION:
        raise InputError(f"the state was saved by a newer letup (format {version}): upgrade")
    if version != VERSION or not all(_is_amount(fields.get(name)) for name in _FIELDS):
        raise InputError(f"state is {quoted(saved)}: give None, or the last decision's state")


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < inf
