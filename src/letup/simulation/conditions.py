"""What a user may say about the simulated world, as against the policy, and how each is read."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypedDict

from letup.errors import bad_value
from letup.policy import units
from letup.policy.units import Duration, Rate
from letup.policy.validation import choice, count
from letup.simulation.servers.kinds import KINDS

MAX_CLIENTS = 1_000_000
MAX_RUNS = 100_000
MAX_LAYERS = 20
SHORTEST, LONGEST = 1e-6, 30 * 86_400
SLOWEST, FASTEST = 1 / 86_400, 1e9


class Conditions(TypedDict, total=False):
    """Each scenario takes some of these, and has its own defaults."""

    clients: int
    capacity: Rate
    latency: Duration
    outage: Duration
    traffic: Rate
    duration: Duration
    connections: int
    bucket: int
    round_trip: Duration
    retry_after: Duration
    limiter: str
    period: Duration
    layers: int
    runs: int


def _whole(name: str, value: object, most: int) -> int:
    amount = count(name, value, least=1)
    if amount > most:
        raise bad_value(name, value, f"a simulation takes at most {most:,}")
    return amount


def _time(name: str, value: object, zero: bool = False) -> float:
    seconds = units.duration(name, value, zero=zero)
    if seconds and not SHORTEST <= seconds <= LONGEST:
        raise bad_value(name, value, "a simulation takes from a microsecond to 30 days")
    return seconds


def _rate(name: str, value: object) -> float:
    per_second = units.rate(name, value)
    if not SLOWEST <= per_second <= FASTEST:
        raise bad_value(name, value, "a simulation takes from one a day to a billion a second")
    return per_second


_READERS: dict[str, Any] = {
    "clients": partial(_whole, most=MAX_CLIENTS),
    "capacity": _rate,
    "latency": _time,
    "outage": partial(_time, zero=True),
    "traffic": _rate,
    "duration": _time,
    "connections": partial(_whole, most=MAX_CLIENTS),
    "bucket": partial(_whole, most=MAX_CLIENTS),
    "round_trip": _time,
    "retry_after": partial(_time, zero=True),
    "limiter": partial(choice, options=KINDS),
    "period": _time,
    "layers": partial(_whole, most=MAX_LAYERS),
    "runs": partial(_whole, most=MAX_RUNS),
}


def read(given: Mapping[str, object]) -> dict[str, Any]:
    """The conditions as plain numbers, in seconds."""
    return {name: _READERS[name](name, value) for name, value in given.items()}
