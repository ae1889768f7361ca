"""The comparison of the four jitters, which `herd` and `contention` both make."""

from collections.abc import Mapping

from letup.formatting import counted
from letup.policy import JITTERS, Policy
from letup.simulation.results.sentences import Result, label, outcome, sentence
from letup.simulation.scenarios.scenario import Variant

_ABOUT = {
    "none": "every wait is the backoff delay",
    "full": "a wait is drawn between zero and the backoff delay",
    "equal": "a wait is drawn from the upper half of the backoff delay",
    "decorrelated": "a wait is drawn between the initial delay and three times the last",
}


def each_jitter(policy: Policy) -> list[Variant]:
    return [Variant(jitter, _ABOUT[jitter], policy.replace(jitter=jitter)) for jitter in JITTERS]


def compare_jitters(results: Mapping[str, Result], noun: str) -> str:
    """The conclusion: no jitter against the user's, and against any that gets more through."""
    plain, *jittered = (results[jitter] for jitter in JITTERS)
    other = min(jittered, key=lambda r: (not r["yours"], -r["succeeded"], r["seconds"]))
    best = max([other, *jittered], key=lambda result: result["succeeded"])

    def fate(result: Result, again: bool = False) -> str:
        return f"{outcome(result, 'client', again)} ({counted(result['calls'], noun)})"

    def clause(result: Result) -> str:
        return f"with {label(result)}, {fate(result, again=True)}"

    clauses = [f"without jitter, {fate(plain)}", clause(other)]
    if fate(plain) == fate(other):
        clauses = [f"with {label(other)} or without, {fate(plain)}"]
    return sentence(*clauses, *([] if best is other else [clause(best)]))
