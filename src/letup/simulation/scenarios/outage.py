"""Steady traffic and a brief stall, after which retries alone can keep a server overloaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log
from random import Random
from typing import ClassVar

from letup.errors import InputError, bad_value
from letup.formatting import counted, duration, number
from letup.policy import Policy, Settings
from letup.simulation import estimate
from letup.simulation.engine.call import SimCall
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.columns import ATTEMPTS, RECOVERY, SLOWEST, SUCCEEDED, WASTED
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import (
    Result,
    describe_breaker,
    describe_budget,
    label,
    sentence,
)
from letup.simulation.results.series import step_for
from letup.simulation.scenarios.scenario import ExtraFigures, Scenario, Variant, with_yours
from letup.simulation.servers.basic import QueueingServer

USUAL_LOAD = 0.6
HEALTHY_SHARE = 0.95
MIN_CALLS = 100

_PROOF = 60
"""This many prompt calls in a row rarely happen by chance while more than 5% fail."""
_LONGER = 3
"""Fewer will do if they are this many times as many as any run that a relapse ended."""

_ARRIVALS_AT_A_TIME = 1_000
_WITH = {
    "plain": "plain retries",
    "budget": "a budget",
    "breaker": "a breaker",
    "yours": "your policy",
}
_HOLDS_BACK = {"budget": "A budget holds back retries", "breaker": "An open breaker stops calls"}


class Health:
    """Counts the calls that began in each step, and those that succeeded within `prompt`."""

    def __init__(self, prompt: float, run_ends: float) -> None:
        self.prompt = prompt
        self.step = step_for(run_ends)
        points = ceil(run_ends / self.step)
        # Calls of later steps have had less than `prompt` seconds when the run ends.
        self._complete_steps = int((run_ends - prompt) / self.step)
        self.began, self.served = ([0] * (points + 1) for _ in range(2))

    def recovery(self, outage_ends: float) -> float | None:
        """Seconds from the outage's end until calls are served promptly for good.

        While failures come and go, a few lucky calls at the end of the run are no recovery.
        """
        step, began, served = self.step, self.began, self.served
        busy = [n for n in range(self._complete_steps) if began[n]]
        recovered, healthy_calls, before_relapse = 0.0, 0, -1
        for n in busy:
            if served[n] < HEALTHY_SHARE * began[n]:
                recovered = (n + 1) * step
                before_relapse, healthy_calls = max(before_relapse, healthy_calls), 0
            elif n * step >= outage_ends:
                healthy_calls += began[n]
        if healthy_calls < _PROOF and healthy_calls <= _LONGER * before_relapse:
            return None
        return round(max(recovered - outage_ends, 0), 6)


@dataclass
class OutageScenario(Scenario):
    """A metastable failure: compares plain retries, a budget and a breaker."""

    clients: int = 10
    capacity: float = 500.0
    latency: float = 0.05
    outage: float = 5.0
    traffic: float = 0
    duration: float = 0

    name = "outage"
    title = "Overload that outlives its cause"
    columns = (SUCCEEDED, RECOVERY, ATTEMPTS, WASTED, SLOWEST)
    ranking = (SUCCEEDED, RECOVERY, ATTEMPTS)
    starting_policy: ClassVar[Settings] = {"retries": 3, "timeout": 1}

    def __post_init__(self) -> None:
        if not self.outage:
            raise bad_value("outage", self.outage, "this scenario needs one; give a time above 0")
        self.traffic = self.traffic or USUAL_LOAD * self.capacity
        self._prompt = self.latency + max(1, 10 / self.capacity)
        trouble = self.outage + self._prompt
        enough = max(8 * trouble, 2 * MIN_CALLS / self.traffic)
        self.duration = self.duration or 60.0 * ceil(enough / 60)
        self._stall = self.duration / 6, self.duration / 6 + self.outage
        if self.duration < 1.5 * trouble:
            raise InputError(
                f"a duration of {duration(self.duration)} leaves no time to see a recovery: "
                f"give at least {duration(2 * trouble)}"
            )
        if not MIN_CALLS <= (calls := self.calls()) <= estimate.MAX_CALLS:
            raise InputError(
                f"{number(self.traffic)} a second for {duration(self.duration)} is "
                f"{counted(calls, 'call')}, and a run takes from {MIN_CALLS} to "
                f"{estimate.MAX_CALLS:,}: change the traffic or the duration"
            )

    def describe(self) -> str:
        return (
            f"For {duration(self.duration)}, {counted(self.traffic, 'call')} a second go from "
            f"{counted(self.clients, 'client')} to a server that can take {number(self.capacity)}."
            f" At {duration(self._stall[0])} it stalls for {duration(self.outage)}, "
            "and its queue keeps every attempt, even after its client has timed out."
        )

    def variants(self, policy: Policy) -> list[Variant]:
        plain = policy.replace(budget=None, breaker=None)
        budget = plain.replace(budget=policy.budget or True)
        breaker = plain.replace(breaker=policy.breaker or True)
        opening = describe_breaker(breaker.as_dict()["breaker"])
        share = describe_budget(budget.as_dict()["budget"])
        alternatives = (
            Variant("plain", "no budget and no breaker", plain),
            Variant("budget", f"each client's retries are held to {share}", budget),
            Variant("breaker", f"each client's breaker is {opening}", breaker),
        )
        return with_yours(policy, alternatives)

    def attempts(self, variant: Variant) -> float:
        policy, calls = variant.policy, self.calls()
        if policy.timeout is None:
            return calls
        return calls * estimate.failing_together(policy, self.duration / 2, policy.timeout)[0]

    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        server = QueueingServer(
            metrics, capacity=self.capacity, latency=self.latency, stall=self._stall
        )
        client = SimClient(loop, variant.policy, server.serve)
        clients = [client.another().call for _ in range(self.clients)]
        health = Health(self._prompt, self.duration)
        arrivals = Random(loop.random.random())  # separate, so every policy gets the same traffic

        def schedule(time: float) -> None:
            for start_call in arrivals.choices(clients, k=_ARRIVALS_AT_A_TIME):
                if time >= self.duration:
                    return
                metrics.calls += 1
                metrics.open_since.add(time)
                health.began[floor(time / health.step)] += 1
                loop.at(time, start_call, ended)
                time -= log(1 - arrivals.random()) / self.traffic
            loop.at(time, schedule, time)

        def ended(call: SimCall) -> None:
            metrics.ended(call)
            metrics.open_since.discard(call.began)
            if call.stop is None and loop.now - call.began <= health.prompt:
                health.served[floor(call.began / health.step)] += 1

        schedule(0.0)
        return lambda: {
            "wasted": server.wasted,
            "after_stall": round(self.duration - self._stall[1], 6),
            "recovery": health.recovery(self._stall[1]),
        }

    def conclude(self, results: Mapping[str, Result]) -> str:
        groups: dict[str, list[str]] = {}
        for name, result in results.items():
            groups.setdefault(_describe_recovery(result["recovery"]), []).append(_WITH[name])
        first, *rest = ((" or ".join(names), fate) for fate, names in groups.items())
        return sentence(
            f"with {first[0] if rest else 'every policy'}, calls {first[1]}",
            *(f"with {names}, they {fate}" for names, fate in rest),
        )

    def explain(self, results: Mapping[str, Result], winners: Sequence[Result]) -> str:
        if len(winners) != 1:
            return ""
        [best], plain = winners, results["plain"]
        # The row differs from the plain one in its budget or breaker alone, which must have acted.
        acted = best["name"] in _HOLDS_BACK and best["name"] in best["gave_up"]
        if not acted or best["calls"] >= plain["calls"] or best["wasted"] >= plain["wasted"]:
            return ""
        return (
            f"{_HOLDS_BACK[best['name']]}, so fewer attempts are wasted: {WASTED.text(best)} for "
            f"{label(best)}, against {WASTED.text(plain)} for {label(plain)}."
        )

    def downtime(self) -> tuple[float, float] | None:
        return self._stall

    def calls(self) -> float:
        return self.traffic * self.duration

    def fixed_duration(self) -> float:
        return self.duration


def _describe_recovery(recovery: float | None) -> str:
    if recovery is None:
        return "still fail or lag when the run ends"
    when = f"{duration(recovery)} after the stall" if recovery else "as soon as the stall ends"
    return f"are back to normal {when}"
