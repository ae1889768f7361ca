"""Many clients fail at one instant, and come back to a server that has room for a few at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ulp
from typing import ClassVar

from letup.core.verdict import TRANSIENT, Throttled
from letup.formatting import counted, duration, number
from letup.policy import Policy, Settings
from letup.simulation import estimate
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import HORIZON, EventLoop
from letup.simulation.results.charts import Chart, peak_retries
from letup.simulation.results.columns import ATTEMPTS, PEAK, SUCCEEDED, TIME
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import Result, label
from letup.simulation.scenarios.jitters import compare_jitters, each_jitter
from letup.simulation.scenarios.scenario import ExtraFigures, Scenario, Variant
from letup.simulation.servers.basic import RefusingServer
from letup.simulation.servers.limiters import ConnectionLimit, ServerBucket


@dataclass
class Herd(Scenario):
    """The thundering herd: compares the four kinds of jitter."""

    clients: int = 1_000
    capacity: float = 0
    latency: float = 0.1
    outage: float = 2.0
    retry_after: float | None = None

    name = "herd"
    title = "A herd of clients comes back"
    columns = (PEAK, TIME, ATTEMPTS, SUCCEEDED)
    ranking = (SUCCEEDED, TIME, PEAK)
    starting_policy: ClassVar[Settings] = {"initial": 0.25, "cap": 2, "retries": None}

    def __post_init__(self) -> None:
        self.capacity = self.capacity or max(self.clients, 1 / self.latency)
        self._slots = max(round(self.capacity * self.latency), 1)
        self._refusal = TRANSIENT if self.retry_after is None else Throttled(self.retry_after)

    def describe(self) -> str:
        down = f"is down for {duration(self.outage)}, and then " if self.outage else ""
        return (
            f"{counted(self.clients, 'client')} at one instant, against a server that {down}takes "
            f"{counted(self.max_rate(), 'attempt')} a second ({number(self._slots)} at a time, "
            f"{duration(self.latency)} each) and rejects the rest."
        )

    def variants(self, policy: Policy) -> list[Variant]:
        return each_jitter(policy)

    def attempts(self, variant: Variant) -> float:
        policy = variant.policy
        estimate.check_timeout(policy, self.latency)
        waves = self.clients / self._slots
        drain = max(waves * self.latency, self.clients / self.capacity)
        each, _ = estimate.failing(policy, self.outage + drain / 2, self.latency, self._refusal)
        if policy.jitter == "none":  # they come back together, so each wave fills the slots once
            most, _ = estimate.failing(policy, HORIZON, self.latency, self._refusal)
            each = min(max(each, waves / 2), most)
        return self.clients * each

    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        server = RefusingServer(
            metrics=metrics,
            latency=lambda _: self.latency,
            round_trip=self.latency,
            down_until=self.outage,
            limiters=[ServerBucket(self.capacity, self._slots), ConnectionLimit(self._slots)],
            failure=self._refusal,
            refusal=self._refusal,
        )
        client, ended = SimClient(loop, variant.policy, server.serve), metrics.ended
        metrics.calls += self.clients
        for _ in range(self.clients):
            client.another().call(ended)
        return dict

    def conclude(self, results: Mapping[str, Result]) -> str:
        return compare_jitters(results, "attempt")

    def explain(self, results: Mapping[str, Result], winners: Sequence[Result]) -> str:
        if len(winners) != 1:
            return ""
        [best], plain = winners, results["none"]
        # A peak is also lowered by calls that give up, and by the jitter of a Retry-After.
        all_succeed = best["succeeded"] == best["requests"]
        other_jitter = self.retry_after is not None and plain["policy"]["retry_after_jitter"]
        if not all_succeed or other_jitter or 2 * best["peak"] >= plain["peak"]:
            return ""
        return (
            f"Jitter spreads the retries out, so the peak is lower: {PEAK.text(best)} for "
            f"{label(best)}, against {PEAK.text(plain)} for {label(plain)}."
        )

    def load_chart(self, results: Sequence[Result]) -> Chart:
        return peak_retries(results, self.max_rate())

    def max_rate(self) -> float:
        return min(self.capacity, self._slots / self.latency)

    def metrics(self) -> Metrics:
        # The first attempts come at time 0 under every policy, so the peak leaves them out.
        return Metrics(peak_from=max(self.outage, ulp(0)))
