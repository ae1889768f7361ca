"""`simulate`: runs a scenario once for each policy, and puts the results side by side."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from random import Random
from typing import Any, Unpack

from letup.core.limits.limit import ignore
from letup.policy import Policy
from letup.policy.quotas import require_only_requests
from letup.policy.validation import count
from letup.simulation import estimate
from letup.simulation.conditions import Conditions
from letup.simulation.engine.event_loop import HORIZON, EventLoop
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.series import MOST_ZOOM, charted_seconds, step_for
from letup.simulation.results.winner import rank, reason
from letup.simulation.scenarios import make_scenario


def simulate(
    scenario: str, policy: Policy | None = None, *, seed: int = 0, **conditions: Unpack[Conditions]
) -> dict[str, Any]:
    """Shows what many clients with a policy do to a server, beside what other policies would do.

    Example:
        >>> import letup
        >>> simulation = letup.simulate("layers", letup.Policy(retries=2), clients=10)
        >>> {result["name"]: result["calls"] for result in simulation["results"][:2]}
        {'every': 270, 'one': 30}

    Args:
        scenario: "herd", "outage", "layers", "limit" or "contention".
        policy: Your policy. Each scenario has a default.
        seed: The random seed. The same arguments always give the same result.
        **conditions: The scenario's parameters, such as `clients=500` or `capacity="100/s"`.
            `letup simulate --help` lists them.

    Returns:
        What `letup simulate --json` prints: a `conclusion`, the `winners` and the `reason`, and
        in `results` each policy's figures.

    Raises:
        ValueError: An argument is invalid, or the run is too large or could never end.
        TypeError: `policy` is not a `Policy`.
    """
    if not isinstance(policy, Policy | None):
        raise TypeError(f"policy must be a letup.Policy, not {type(policy).__name__}")
    return Comparison(scenario, policy, seed, conditions).run()


class Comparison:
    """A validated simulation that is ready to run."""

    def __init__(
        self,
        name: str,
        policy: Policy | None,
        seed: object,
        conditions: Mapping[str, object],
        max_attempts: int = estimate.MAX_ATTEMPTS,
    ) -> None:
        self._max_attempts = max_attempts
        scenario = self.scenario = make_scenario(name, conditions)
        self._seed = count("seed", seed, least=0)
        self._policy = policy or Policy(**scenario.starting_policy)
        require_only_requests(self._policy.quotas, "a simulation")
        self._variants = scenario.variants(self._policy)
        self._sizes = [scenario.attempts(variant) for variant in self._variants]
        estimate.check_attempts(
            sum(self._sizes) * scenario.metrics().runs, max_attempts, "would go"
        )
        self._attempts = 0

    def run(self, progress: Callable[[float], object] = ignore) -> dict[str, Any]:
        """Runs it. `progress` is called many times a second with the estimated share done."""
        scenario, variants = self.scenario, self._variants
        runs = [self._run_variant(index, progress) for index in range(len(variants))]
        seconds = scenario.fixed_duration() or max(metrics.longest for metrics, _ in runs)
        figures = [metrics.figures() for metrics, _ in runs]
        charted = scenario.fixed_duration() or charted_seconds([it["seconds"] for it in figures])
        step = step_for(max(charted, seconds / MOST_ZOOM))
        yours = next(variant for variant in variants if variant.policy == self._policy)
        results = {
            variant.name: {
                "name": variant.name,
                "about": variant.about,
                "yours": variant is yours,
                **its_figures,
                **extra_figures,
                "policy": variant.policy.as_dict(),
                "timeline": {"step": step, **metrics.timeline(seconds, step)},
            }
            for variant, its_figures, (metrics, extra_figures) in zip(
                variants, figures, runs, strict=True
            )
        }
        ranking = rank(list(results.values()), scenario.ranking)
        return {
            "scenario": scenario.name,
            "seed": self._seed,
            "conditions": asdict(scenario),
            "description": scenario.describe(),
            "conclusion": scenario.conclude(results),
            "winners": [result["name"] for result in ranking.winners],
            "reason": f"{reason(ranking)} {scenario.explain(results, ranking.winners)}".rstrip(),
            "results": list(results.values()),
        }

    def _run_variant(
        self, index: int, progress: Callable[[float], object]
    ) -> tuple[Metrics, Mapping[str, object]]:
        scenario, variant, expected = self.scenario, self._variants[index], self._sizes[index]
        metrics, ends = scenario.metrics(), scenario.fixed_duration() or HORIZON
        random = Random(self._seed)  # alike for all, so that only the policies differ
        for run in range(metrics.runs):
            loop, finished = EventLoop(random, ends), metrics.finished
            extra_figures = scenario.setup(variant, loop, metrics)
            for _ in loop.run():
                metrics.flush()
                estimate.check_attempts(self._attempts + loop.attempts, self._max_attempts, "went")
                # Either measure alone can stand still for long, so progress is their mean.
                by_attempts = min(loop.attempts / expected, 1)
                by_calls = min((metrics.finished - finished) / scenario.calls(), 1)
                done = (run + (by_attempts + by_calls) / 2) / metrics.runs
                progress((sum(self._sizes[:index]) + done * expected) / sum(self._sizes))
            self._attempts += loop.attempts
            metrics.end_run(loop.attempts, ends)
        return metrics, extra_figures()
