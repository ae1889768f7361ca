"""Draws a service: its limiter, how it refuses, its network, and the batch that meets it."""

from dataclasses import dataclass
from math import exp, log
from random import Random

KINDS = {
    "bucket": 8,
    "fixed window": 4,
    "window from the first request": 4,
    "sliding window": 4,
    "sliding window that counts refusals": 2,
    "sliding counter": 1,
    "window over a bucket": 2,
    "delay by count": 1,
    "connections": 4,
    "queue": 1,
    "no limit": 2,
}
"""How often each kind is drawn."""

BY_SLOTS = ("connections", "queue", "no limit")
MOST_IN_FLIGHT = 50  # a limit that needs more is beyond the bulk preset's 64 slots
_NOT_LISTED = ("kind", "amount", "period", "burst", "slots", "phase", "failure_status")


@dataclass(frozen=True)
class Service:
    """A window allows `amount` in each `period`. A bucket refills by as much, and holds `burst`.

    Attributes:
        slots: The connections allowed, or the workers of a queue.
        phase: The share of a fixed window's first period that is left at the start.
        spread: The standard deviation of the logarithm of the latency.
        retry_after: "true", rounded up to a second; "one" second always; or "none".
        failures: The share of admitted requests that fail anyway, with `failure_status`.
        ban: The seconds for which one request too many gets all refused.
        clients: How many share the limit and the batch, and know nothing of each other.
    """

    kind: str
    calls: int = 1000
    amount: int = 100
    period: float = 1.0
    burst: int = 10
    slots: int = 8
    phase: float = 0.5
    latency: float = 0.1
    spread: float = 0.2
    round_trip: float = 0.12
    status: int = 429
    retry_after: str = "none"
    failures: float = 0.0
    failure_status: int = 503
    ban: float = 0.0
    clients: int = 1

    @property
    def rate(self):
        return self.amount / self.period

    @property
    def group(self):
        """The row of a summary: what is hardest about this service."""
        if self.ban:
            return "a ban"
        if self.clients > 1:
            return "several clients"
        if self.failures and self.kind != "no limit":
            return "a limit and random failures"
        if self.kind in ("fixed window", "window from the first request", "sliding window"):
            return "window of a second" if self.period == 1 else "longer window"
        return self.kind

    def __str__(self):
        size = f"{self.amount} in {self.period:.4g} s"
        if self.kind in BY_SLOTS:
            size = f"{self.slots} slots"
        elif "bucket" in self.kind:
            size += f", burst {self.burst}"
        fields = vars(self).items()
        rest = [f"{name}={value}" for name, value in fields if value and name not in _NOT_LISTED]
        return f"{self.kind}, {size}; {' '.join(rest)}"


def draw_service(seed):
    random = Random(f"service {seed}")

    def spread_over(low, high):
        return exp(random.uniform(log(low), log(high)))

    def sometimes(chance, value, otherwise=0):
        return value if random.random() < chance else otherwise

    [kind] = random.choices(list(KINDS), list(KINDS.values()))
    round_trip = random.choice([0.002, 0.03, 0.08, 0.12, 0.25])
    period = sometimes(0.25, round(spread_over(3, 400), 1), random.choice([10, 60, 60, 60, 900]))
    amount = round(spread_over(10, 600))
    burst = random.choice([2, 5, 20, amount])
    if kind == "bucket":
        amount, period = round(spread_over(20, 12_000)), 60
        burst = random.choice([1, 3, 10, 20, amount // 6, min(amount, 600)])
    elif kind == "delay by count":
        amount, period = round(spread_over(20, 200)), random.choice([10, 25, 60])
    elif kind != "window over a bucket" and random.random() < 0.35:
        amount, period = round(spread_over(3, 200)), 1
    rate = amount / period
    latencies = [0.01, 0.1, 0.1, 0.5, 2, 10]
    calls = round(spread_over(250, 4000))
    if kind in BY_SLOTS:
        latency, calls = random.choice(latencies), max(calls, 1000)
        if kind != "no limit":  # such a limit is met only by requests that stay a while
            latency = min(max(latency, 0.1, 4 * round_trip), 2 if kind == "queue" else 10)
    else:
        fitting = [it for it in latencies if (it + round_trip) * rate < MOST_IN_FLIGHT]
        latency = random.choice(fitting or latencies[:1])
        periods = 0 if kind == "bucket" else random.uniform(4, 8)
        calls = max(calls, round(20 * rate), round(periods * amount))
    status = sometimes(0.25, 503, 429)
    bans = kind in ("bucket", "window from the first request", "sliding window") and period < 400
    unlimited = kind == "no limit"
    return Service(
        kind,
        calls,
        amount,
        period,
        burst=max(burst, 1 + round(rate * round_trip / 2)),  # or jitter alone would be refused
        slots=round(spread_over(2, 30)),
        phase=random.random(),
        latency=latency,
        spread=random.choice([0.2, 0.2, 0.8]),
        round_trip=round_trip,
        status=status,
        retry_after=random.choice(
            ["none", "none", "true", "true", "one"][: 5 if status == 429 else 1]
        ),
        failures=random.choice([0, 0.02, 0.1, 0.25] if unlimited else [0] * 8 + [0.01, 0.05]),
        failure_status=status if unlimited else 503,
        ban=sometimes(0.08 * bans, 10 if kind == "bucket" else max(period, 10)),
        clients=sometimes(0.14, random.choice([2, 3, 4]), 1),
    )
