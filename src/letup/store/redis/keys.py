"""The names of a guard's Redis keys. They are a stored format, which docs/fleet.md describes."""

from urllib.parse import quote, unquote

_PREFIX = "letup:1:"
"""The number is the format's version. A release that cannot share keys with this one raises it."""

_PARTS = (
    "state",
    "members",
    "retries",
    "line",
    "parked",
    "expected",
    "samples",
    "estimator",
    "learned",
)
_UNQUOTED = "!\"#$&'()*+,/:;<=>?@[\\]^`|"

STATE_PATTERN = _PREFIX + "{*}:state"
"""Matches the state key of every guard, for SCAN."""


def script_keys(name: str) -> list[str]:
    """The keys that the scripts use, in the order in which lua/state.lua reads them."""
    return [_key(name, part) for part in _PARTS]


def wake_key(name: str, member: str) -> str:
    """The list on which a parked member blocks until another member pushes to it."""
    return _key(name, f"bell:{member}")


def guard_name(key: str) -> str:
    """The name of the guard to which a key belongs."""
    return unquote(key.partition("{")[2].partition("}")[0])


def _key(name: str, part: str) -> str:
    # The braces are a hash tag, which keeps a guard's keys on one node of a cluster.
    return f"{_PREFIX}{{{quote(name, _UNQUOTED, errors='surrogatepass')}}}:{part}"
