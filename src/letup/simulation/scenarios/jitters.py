"""The comparison of the four jitters, which `herd` and `contention` both make."""

from collections.abc import Mapping

from letup.formatting import counted
from letup.policy import JITTERS, Policy
from letup.simulation.results.sentences import Result, outcome, sentence
from letup.simulation.scenarios.scenario import Variant

_ABOUT = {
    "none": "every wait is the backoff delay",
    "full": "a wait is drawn between zero and the backoff delay",
    "equal": "a wait is drawn from the upper half of the backoff delay",
    "decorrelated": "a wait is drawn between the initial delay and three times the last",
}
_ADVANTAGES = {
    "none": "Its waits are never cut short, and the crowd is small enough to come back together.",
    "full": "Its waits cover the whole delay, which spreads the clients out and adds no waiting.",
    "equal": "It spreads the clients out, and none comes back in less than half the delay.",
    "decorrelated": "Its waits vary the most, so the retries are spread over more time.",
}


def each_jitter(policy: Policy) -> list[Variant]:
    return [
        Variant(jitter, _ABOUT[jitter], policy.replace(jitter=jitter), _ADVANTAGES[jitter])
        for jitter in JITTERS
    ]


def compare_jitters(results: Mapping[str, Result], noun: str) -> str:
    """The conclusion: no jitter against the user's, and against any that gets more through."""
    plain, *jittered = (results[jitter] for jitter in JITTERS)
    other = min(jittered, key=lambda r: (not r["yours"], -r["succeeded"], r["seconds"]))
    best = max([other, *jittered], key=lambda result: result["succeeded"])

    def fate(result: Result, again: bool = False) -> str:
        return f"{outcome(result, 'client', again)} ({counted(result['calls'], noun)})"

    def clause(result: Result) -> str:
        return f"with {result['name']} jitter, {fate(result, again=True)}"

    clauses = [f"without jitter, {fate(plain)}", clause(other)]
    if fate(plain) == fate(other):
        clauses = [f"with {other['name']} jitter or without, {fate(plain)}"]
    return sentence(*clauses, *([] if best is other else [clause(best)]))
