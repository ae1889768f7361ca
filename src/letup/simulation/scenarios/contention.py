"""Clients race to update one row: the model of the AWS Architecture Blog's article on jitter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from math import inf
from statistics import NormalDist
from typing import ClassVar

from letup.core.verdict import SUCCESS, TRANSIENT
from letup.errors import InputError
from letup.formatting import counted, duration
from letup.policy import Policy, Settings
from letup.simulation import estimate
from letup.simulation.engine.call import Response, SimCall
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.columns import SUCCEEDED, TIME, WRITES
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import Result
from letup.simulation.scenarios.jitters import compare_jitters, each_jitter
from letup.simulation.scenarios.scenario import ExtraFigures, Scenario, Variant
from letup.simulation.servers.basic import RefusingServer
from letup.simulation.servers.limiters import ServerBucket

SPREAD = 0.2
"""The standard deviation of a message's time, as a share of its mean."""
QUANTILES = 10_000
"""A message's time is one of this many, all equally likely: faster to pick than to compute."""
MESSAGES = 4
"""The messages of one attempt: the read, the write, and a response to each."""


class ContendedRow:
    """A database row. A write wins if no other has won since its read, and `server` accepts it."""

    def __init__(
        self, loop: EventLoop, metrics: Metrics, server: RefusingServer, times: Sequence[float]
    ) -> None:
        self._loop, self._metrics, self._server = loop, metrics, server
        batches = (loop.random.choices(times, k=500) for _ in count())
        self._message = chain.from_iterable(batches).__next__
        self._changed = -inf

    def serve(self, call: SimCall, now: float) -> None:
        message = self._message
        read = now + message()
        sent = read + message()
        if sent < call.expires:
            self._loop.at(sent + message(), self._write, (call, call.attempts, read))

    def _write(self, write: tuple[SimCall, int, float]) -> None:
        call, attempt, read = write
        now = self._loop.now
        response: Response = TRANSIENT
        if read > self._changed:
            _, response = self._server.serve(call, now)
            self._changed = now if response is SUCCESS else self._changed
        else:
            self._metrics.arrivals.append(now)
            self._metrics.refused += 1
        call.respond(attempt, now + self._message(), response)


@dataclass
class Contention(Scenario):
    """Optimistic locking: compares the four kinds of jitter, and no wait at all."""

    clients: int = 100
    capacity: float | None = None
    latency: float = 0.01
    outage: float = 0
    runs: int = 20

    name = "contention"
    title = "Clients race for one row"
    columns = (WRITES, TIME, SUCCEEDED)
    ranking = (SUCCEEDED, WRITES, TIME)
    load = "writes"
    starting_policy: ClassVar[Settings] = {"initial": 0.01, "cap": 2, "retries": None}

    def __post_init__(self) -> None:
        if (calls := self.clients * self.runs) > estimate.MAX_CALLS:
            raise InputError(
                f"that is {calls:,} calls, and a simulation takes at most "
                f"{estimate.MAX_CALLS:,}: ask for fewer clients or runs"
            )
        normal = NormalDist(self.latency, SPREAD * self.latency)
        self._times = [abs(normal.inv_cdf((n + 0.5) / QUANTILES)) for n in range(QUANTILES)]

    def describe(self) -> str:
        down = f" The row is down for the first {duration(self.outage)}." if self.outage else ""
        limit = f" It accepts {counted(self.capacity, 'write')} a second." if self.capacity else ""
        mean = f" Figures are the mean of {self.runs:,} runs." if self.runs > 1 else ""
        return (
            f"One row and {counted(self.clients, 'client')}: each reads its version and then "
            f"writes, and wins only if the version is unchanged. A message takes about "
            f"{duration(self.latency)}.{down}{limit}{mean}"
        )

    def variants(self, policy: Policy) -> list[Variant]:
        *variants, decorrelated = each_jitter(policy)
        if policy.jitter != "decorrelated":
            # The article starts it from the base that the other three double for their first wait.
            halved = decorrelated.policy.replace(initial=policy.initial / 2)
            about = f"{decorrelated.about}; its initial delay is halved"
            decorrelated = replace(decorrelated, about=about, policy=halved)
        at_once = policy.replace(initial=0, jitter="none")
        return [*variants, decorrelated, Variant("immediate", "retries at once", at_once)]

    def attempts(self, variant: Variant) -> float:
        policy, each = variant.policy, MESSAGES * self.latency
        estimate.check_timeout(policy, each)
        # A winner needs the row to itself from its read to its write, which is half an attempt.
        mean_wait_for_turn = self.clients / 2 * max(each / 2, 1 / (self.capacity or inf))
        return self.clients * estimate.failing(policy, self.outage + mean_wait_for_turn, each)[0]

    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        server = RefusingServer(
            metrics=metrics,
            latency=lambda _: 0,
            round_trip=0,
            down_until=self.outage,
            limiters=[ServerBucket(self.capacity)] if self.capacity else [],
        )
        row = ContendedRow(loop, metrics, server, self._times)
        client = SimClient(loop, variant.policy, row.serve)
        metrics.calls += self.clients
        for _ in range(self.clients):
            client.another().call(metrics.ended)
        return dict

    def conclude(self, results: Mapping[str, Result]) -> str:
        return compare_jitters(results, "write")

    def metrics(self) -> Metrics:
        return Metrics(self.runs)
