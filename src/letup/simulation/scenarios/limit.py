"""One program has a batch for a server whose limit it is not told."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import inf
from typing import ClassVar, cast

from letup.core.verdict import Throttled
from letup.errors import InputError
from letup.formatting import counted, duration
from letup.policy import Policy, Settings
from letup.policy.presets import preset_settings
from letup.simulation import estimate
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.columns import ATTEMPTS, REFUSED, SUCCEEDED, TIME
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import Result, label, outcome, sentence
from letup.simulation.scenarios.scenario import ExtraFigures, Scenario, Variant, with_yours
from letup.simulation.servers.kinds import KINDS, ServerSpec
from letup.simulation.servers.network import DistantServer

USUAL_SEMAPHORE = 16

_OWN_ANSWER = ("503", "after", "headers", "queue", "delay")
"""The endings of the kinds that send no 429, or work out its Retry-After themselves."""

_HOW = {
    "all-at-once": "all at once",
    "semaphore": "behind the semaphore",
    "adaptive": "with the adaptive limit",
    "yours": "with your policy",
}


@dataclass
class HiddenLimit(Scenario):
    """Compares no limit, a semaphore and the adaptive limit, against one kind of `limiter`."""

    clients: int = 500
    capacity: float | None = None
    bucket: int | None = None
    connections: int | None = None
    latency: float = 0.05
    round_trip: float = 0.12
    outage: float = 0
    retry_after: float | None = None
    limiter: str = "bucket"
    period: float | None = None

    name = "limit"
    title = "A batch against a hidden limit"
    columns = (SUCCEEDED, REFUSED, TIME, ATTEMPTS)
    ranking = (SUCCEEDED, TIME, REFUSED)
    starting_policy: ClassVar[Settings] = cast(Settings, preset_settings("bulk"))

    def __post_init__(self) -> None:
        self._refusal = Throttled(self.retry_after)
        family = self.limiter.partition("-")[0]
        has_period = family in ("window", "sliding") or self.limiter == "bucket-changing"
        for name, applies in (
            ("period", has_period),
            ("bucket", family in ("bucket", "connections")),
            ("capacity", family in ("bucket", "connections", "window", "sliding")),
            ("retry_after", not self.limiter.endswith(_OWN_ANSWER)),
        ):
            if getattr(self, name) and not applies:
                raise InputError(f"the {self.limiter} limiter has no {name}: leave it out")
        if has_period:
            self.period = self.period or 10.0
        if family in ("connections", "queue"):
            self.connections = self.connections or 8
        if family in ("window", "sliding"):
            self.capacity = self.capacity or 10.0
        elif self.capacity or (family == "bucket" and not self.connections):
            self.capacity, self.bucket = self.capacity or 20.0, self.bucket or 10
        elif self.bucket:
            raise InputError("a bucket belongs to a rate limit: give a capacity as well")
        figures = {name: value for name, value in asdict(self).items() if name != "clients"}
        figures["round_trip"] = 0  # the server refuses at once, and `setup` adds the network
        self._spec = ServerSpec(figures.pop("limiter"), **figures)

    def describe(self) -> str:
        limits = []
        if self.capacity:
            burst = f" (and a burst of {self.bucket:,})" if (self.bucket or 1) != 1 else ""
            limits.append(f"{counted(self.capacity, 'attempt')} a second{burst}")
        if self.connections:
            limits.append(f"{counted(self.connections, 'attempt')} at a time")
        server = KINDS[self.limiter].format(
            limits=" and ".join(limits),
            latency=duration(self.latency),
            amount=counted(self._spec.amount, "attempt"),
            period=duration(self.period or 0),
        )
        down = f" It is down for the first {duration(self.outage)}." if self.outage else ""
        return (
            f"A batch of {counted(self.clients, 'call')} meets a server that {server}. "
            f"The network adds a round trip of {duration(self.round_trip)}, with jitter.{down}"
        )

    def variants(self, policy: Policy) -> list[Variant]:
        free = policy.replace(
            concurrency=None, rate=None, burst=1, quotas=None, max_waiting=None, adaptive=False
        )
        # Beside an adaptive limit, concurrency is a ceiling and not the user's guess at the limit.
        slots = (None if policy.adaptive else policy.concurrency) or USUAL_SEMAPHORE
        alternatives = (
            Variant("all-at-once", "no limit on the client's side", free),
            Variant("semaphore", f"{slots:,} at a time", free.replace(concurrency=slots)),
            Variant("adaptive", "sets its pace by the responses", policy.replace(adaptive=True)),
        )
        return with_yours(policy, alternatives)

    def attempts(self, variant: Variant) -> float:
        policy = variant.policy
        estimate.check_timeout(policy, self.latency + self.round_trip)
        if policy.adaptive:
            return self.clients
        busy = self.outage + self.clients / (self.max_rate() or inf)
        each, _ = estimate.failing_together(policy, busy / 2, self.round_trip, self._refusal)
        pace = min((policy.concurrency or inf) / self.round_trip, policy.rate or inf)
        return min(self.clients * each, self.clients + pace * busy)

    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        server = self._spec.build(loop.random)
        server.metrics = metrics
        distant = DistantServer(server, self.round_trip)
        client, ended = SimClient(loop, variant.policy, distant.serve, pauses=True), metrics.ended
        metrics.calls += self.clients
        for _ in range(self.clients):
            client.call(ended)
        return dict

    def max_rate(self) -> float | None:
        capacity = self.capacity
        if self.period and not self.bucket:  # a window takes a whole number of attempts
            capacity = self._spec.amount / self.period
        rate = min(capacity or inf, (self.connections or inf) / self.latency)
        return rate if rate < inf else None

    def conclude(self, results: Mapping[str, Result]) -> str:
        clauses = [
            f"{_HOW[name]}, {outcome(result, 'call', again=place > 0)} "
            f"({REFUSED.text(result)} refused)"
            for place, (name, result) in enumerate(results.items())
        ]
        return sentence(*clauses)

    def explain(self, results: Mapping[str, Result], winners: Sequence[Result]) -> str:
        free = results["all-at-once"]
        # A server with no limit refuses at random, whatever the client does.
        if len(winners) != 1 or not self.max_rate():
            return ""
        [best] = winners
        if 2 * best["refused"] >= free["refused"]:
            return ""
        return (
            f"Holding attempts back means that fewer are refused: {REFUSED.text(best)} for "
            f"{label(best)}, against {REFUSED.text(free)} for {label(free)}."
        )
