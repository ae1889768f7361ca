"""A call passes through several layers that each retry, down to a database that is failing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar

from letup.core.verdict import SUCCESS, TRANSIENT
from letup.errors import InputError
from letup.formatting import counted, duration, number
from letup.policy import Policy, Settings
from letup.simulation import estimate
from letup.simulation.engine.call import Service, SimCall
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.columns import AT_DATABASE, PER_CALL, SLOWEST, SUCCEEDED
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import Result, sentence
from letup.simulation.scenarios.scenario import ExtraFigures, Scenario, Variant, with_yours
from letup.simulation.servers.basic import RefusingServer
from letup.simulation.servers.limiters import ServerBucket


def through(inner: SimClient, same_process: bool) -> Service:
    """A service that handles each attempt with a whole call through the next layer down.

    Over a network, the upper layer sees only a failure, and the lower one continues after its
    caller has timed out. Within a process the lower layer inherits the time limit, and the upper
    one knows when the lower has already retried.
    """

    def serve(outer: SimCall, now: float) -> None:
        loop, attempt = outer.loop, outer.attempts

        def respond(call: SimCall) -> None:
            if call.stop is None:
                outer.respond(attempt, loop.now, SUCCESS)
            else:
                outer.respond(
                    attempt, loop.now, TRANSIENT, same_process and call.blocks_outer_retry
                )

        # Scheduled, because an open breaker ends the inner call before `serve` returns.
        inner.call(
            lambda call: loop.at(loop.now, respond, call),
            outer.expires if same_process else inf,
        )

    return serve


@dataclass
class Layers(Scenario):
    """Retry amplification: compares which layers retry, and how."""

    clients: int = 1_000
    capacity: float | None = None
    latency: float = 0.01
    outage: float | None = None
    traffic: float = 100.0
    layers: int = 3

    name = "layers"
    title = "Retries at every layer"
    columns = (PER_CALL, SLOWEST, AT_DATABASE, SUCCEEDED)
    ranking = (SUCCEEDED, PER_CALL)
    load = "database attempts"
    starting_policy: ClassVar[Settings] = {"retries": 2}

    def __post_init__(self) -> None:
        if self.capacity is not None and self.outage is None:
            raise InputError("a database that stays down has no capacity: give an outage as well")
        self._down_until = inf if self.outage is None else self.outage

    def describe(self) -> str:
        state = (
            "is down" if self.outage is None else f"is down for the first {duration(self.outage)}"
        )
        limit = (
            f" and then takes {counted(self.capacity, 'attempt')} a second" if self.capacity else ""
        )
        return (
            f"A call from each of {counted(self.clients, 'client')}, {number(self.traffic)} a "
            f"second, goes through {counted(self.layers, 'layer')} to a database that "
            f"{state}{limit}."
        )

    def variants(self, policy: Policy) -> list[Variant]:
        plain = policy.replace(budget=None, breaker=None)
        budget = plain.replace(budget=policy.budget or True)
        alternatives = (
            Variant("every", "every layer retries, each over the network", plain),
            Variant("one", "only the layer next to the database retries", plain),
            Variant("budget", "every layer retries within a budget of its own", budget),
            Variant("in-process", f'the layers share a process, nested="{policy.nested}"', plain),
        )
        return with_yours(policy, alternatives)

    def attempts(self, variant: Variant) -> float:
        estimate.check_timeout(variant.policy, self.latency)
        if self.outage is None:
            estimate.check_ends(variant.policy, self.latency, "the database stays down")
        policies = self._policies(variant)
        if variant.name == "in-process" and variant.policy.nested == "stop":
            del policies[1:]
        total, each = 0.0, self.latency
        for policy in policies:
            attempts, each = estimate.failing_together(policy, self._down_until, each)
            total = attempts * (1 + total)
        return total * min(self.clients, self.traffic * self._down_until) + self.clients

    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        rate = self.capacity or inf
        database = RefusingServer(
            metrics=metrics,
            latency=lambda _: self.latency,
            round_trip=self.latency,
            down_until=self._down_until,
            limiters=[ServerBucket(rate, max(round(rate * self.latency), 1))] if rate < inf else [],
        )
        innermost, *outer = self._policies(variant)
        client = SimClient(loop, innermost, database.serve)
        for policy in outer:
            client = SimClient(loop, policy, through(client, variant.name == "in-process"))

        def arrive(count: int) -> None:
            client.call(metrics.ended)
            if count < self.clients:
                loop.at(count / self.traffic, arrive, count + 1)

        metrics.calls += self.clients
        arrive(1)
        return dict

    def conclude(self, results: Mapping[str, Result]) -> str:
        every, one, budget, shared, *yours = (r["calls"] / r["requests"] for r in results.values())
        return sentence(
            f"the database gets {counted(every, 'attempt')} per call when every layer retries, "
            f"{number(one)} when one does, {number(budget)} with a budget at each, "
            f"and {number(shared)} when the layers share a process",
            *(f"with your policy at each, it gets {counted(n, 'attempt')}" for n in yours),
        )

    def explain(self, results: Mapping[str, Result], winners: Sequence[Result]) -> str:
        every, one, budget = (
            PER_CALL.shown(results[name]) or 0 for name in ("every", "one", "budget")
        )
        if every <= max(one, 1):
            return ""
        factor, with_budget = (number(total ** (1 / self.layers)) for total in (every, budget))
        growth = (
            f"Retries multiply: each of the {self.layers} layers multiplies the attempts by "
            f"{factor} on average, which makes {number(every)}."
        )
        if 1 < budget < every and with_budget not in ("1", factor):
            growth += (
                f" With a budget, each still multiplies them by {with_budget}, "
                f"which makes {number(budget)}."
            )
        advice = (
            f"Retry at one layer where you can: that makes {number(one)}, "
            "and more layers do not multiply it."
        )
        if (SUCCEEDED.shown(results["one"]) or 0) < (SUCCEEDED.shown(results["every"]) or 0):
            advice += " It loses more calls here, so give it more retries or more time."
        return f"{growth} {advice}"

    def _policies(self, variant: Variant) -> list[Policy]:
        """From the layer next to the database outwards."""
        policy = variant.policy
        outer = policy.replace(retries=0) if variant.name == "one" else policy
        return [policy, *[outer] * (self.layers - 1)]
