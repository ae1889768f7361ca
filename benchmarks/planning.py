"""How long a plan and a search take, in-process."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter

import letup
from benchmarks.table import print_table
from letup.planning.assumptions import Assumptions
from letup.planning.tuning import best_policy
from letup.policy import JITTERS

GOALS = [(30, 120), (60, 90), (300, 330), (3600, 7200), (3600, 3660), (3600, 3610)]


def timings(work: Callable[[], object], runs: int) -> list[float]:
    seconds = []
    for _ in range(runs):
        start = perf_counter()
        work()
        seconds.append(perf_counter() - start)
    return seconds


def plans(retries: int, runs: int) -> Iterator[list[str]]:
    """The limits sit amid the totals, where they cost the most."""
    for jitter in JITTERS:
        policy = letup.Policy(initial=1, cap=30, retries=retries, jitter=jitter)
        usual = letup.plan(policy)["total"]["mean"]
        limited = policy.replace(timeout=1, deadline=1.1 * usual)
        cases = [
            partial(letup.plan, policy),
            partial(letup.plan, policy, outage=usual),
            partial(letup.plan, limited, outage=usual, retry_after=3),
        ]
        yield [jitter, *(f"{1000 * median(timings(case, runs)):,.1f} ms" for case in cases)]


def searches() -> Iterator[list[object]]:
    for outage, within in GOALS:
        assumptions = Assumptions(outage=outage, within=within)
        start = perf_counter()
        policy = best_policy(assumptions)
        letup.plan(policy, outage=outage)
        yield [f"{outage:,} s", f"{within:,} s", policy.retries, f"{perf_counter() - start:.2f} s"]


if __name__ == "__main__":
    for retries, runs in ((20, 21), (1000, 1)):
        also = ["with an outage", "and a timeout, deadline and Retry-After"]
        print_table([f"plan of {retries:,} retries", "alone", *also], plans(retries, runs))
    print_table(["tune: outage", "within", "retries chosen", "search and plan"], searches())
