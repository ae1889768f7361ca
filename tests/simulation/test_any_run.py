"""Whatever the policy and conditions: the figures add up, the sentences are true, and it prints."""

import io
import json
import re
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rich.console import Console

import letup
from letup.cli.views.simulation import show
from letup.errors import InputError
from letup.formatting import duration, number, percent
from letup.policy import JITTERS
from letup.simulation.run import Comparison
from letup.web.report import report
from tests.simulation.reader import check_reason
from tests.simulation.results import by_name


def among(*values):
    return st.sampled_from(values)


POLICIES = st.builds(
    letup.Policy,
    initial=among(0, 0.001, 0.1, 2),
    multiplier=among(1, 2, 1e30),
    cap=among(2, 3600, None),
    retries=among(0, 1, 3, None),
    jitter=among(*JITTERS),
    timeout=among(None, 0.03, 1),
    deadline=among(None, 0.001, 0.5, 20),
    concurrency=among(None, 1, 8),
    rate=among(None, 0.5, 200),
    adaptive=st.booleans(),
    budget=among(None, True, {"ratio": 0, "reserve": 0}),
    breaker=among(None, True, {"failures": 1, "cooldown": 0.5, "wait": True}),
    nested=among("stop", "retry"),
)
COMMON = {"clients": among(1, 2, 30), "latency": among(1e-6, 0.02, 5), "outage": among(0.001, 2)}
CAPACITY, AFTER = among(None, 0.1, 50), among(None, 0, 1, 1000)
CONDITIONS = {
    "herd": {"capacity": CAPACITY, "retry_after": AFTER, "outage": among(0, 2)},
    "outage": {"capacity": among(0.01, 3, 1e4), "traffic": among(0.5, 4)},
    "layers": {"capacity": CAPACITY, "layers": among(1, 3), "outage": among(None, 0, 2)},
    "limit": {
        "capacity": CAPACITY,
        "connections": among(None, 2),
        "retry_after": AFTER,
        "round_trip": among(None, 1e-6, 3),
    },
    "contention": {"capacity": CAPACITY, "runs": among(1, 3), "outage": among(0, 0.5)},
}
ROWS = {
    "without jitter": "none",
    **{f"with {jitter} jitter": jitter for jitter in JITTERS},
    "all at once": "all-at-once",
    "behind the semaphore": "semaphore",
    "adaptive limit": "adaptive",
    "plain retries": "plain",
    "a budget": "budget",
    "a breaker": "breaker",
    "your policy": "yours",
}


def check_figures(result):
    requests, timeline = result["requests"], result["timeline"]
    near = pytest.approx
    assert result["succeeded"] + result["failed"] + result["unfinished"] == near(requests, abs=1e-5)
    assert sum(result["gave_up"].values()) == near(result["failed"], abs=1e-5)
    assert result["succeeded"] + result["refused"] <= result["calls"] + 1e-5
    assert result["peak"] <= result["calls"] <= result["attempts"]
    for key in ("calls", "succeeded", "failed"):
        assert sum(timeline[key]) == near(result[key], abs=1e-3)
    if (deadline := result["policy"]["deadline"]) and result["latency"]["p99"]:
        assert result["latency"]["p99"] <= deadline + 1e-6


def check_clause(clause, result):
    if "recovery" in result:
        assert ("still fail" in clause) == (result["recovery"] is None)
        assert ("as soon as" in clause) == (result["recovery"] == 0)
        assert not result["recovery"] or f" {duration(result['recovery'])} " in clause
        return
    everyone = result["succeeded"] == result["requests"]
    assert (f" in {duration(result['seconds'])}" in clause) == everyone
    assert bool(re.search(r"\bnone\b|does not", clause)) == (not result["succeeded"])
    if result["succeeded"] and not everyone:
        assert f" {percent(result['succeeded'] / result['requests'], places=0)} " in clause
    assert f"({number(result['refused' if 'refused' in clause else 'calls'])} " in clause


def check_conclusion(simulation):
    results, conclusion = by_name(simulation), simulation["conclusion"].lower()
    if simulation["scenario"] == "layers":
        stated = re.findall(r"\d[\d,.]*", conclusion)
        assert stated == [number(one["calls"] / one["requests"]) for one in results.values()]
        return
    for clause in conclusion.split("; "):
        names = [name for words, name in ROWS.items() if words in clause]
        names += results if "every policy" in clause else ["none"] * ("or without" in clause)
        assert names
        for name in names:
            check_clause(clause, results[name])


@pytest.mark.parametrize("scenario", CONDITIONS)
@settings(max_examples=10)
@given(policy=POLICIES, data=st.data(), seed=st.integers(0, 99), width=among(20, 80, 200))
def test_any_run_is_rejected_or_consistent(scenario, policy, data, seed, width):
    conditions = data.draw(st.fixed_dictionaries({**COMMON, **CONDITIONS[scenario]}))
    simulation = None
    with suppress(InputError):
        comparison = Comparison(scenario, policy, seed, conditions, max_attempts=10_000)
        shares = []
        simulation = comparison.run(shares.append)
    assume(simulation)
    assert json.loads(json.dumps(simulation, allow_nan=False)) == simulation
    assert [one["policy"] for one in simulation["results"] if one["yours"]] == [policy.as_dict()]
    assert shares == sorted(shares)
    assert 0 <= shares[0] <= shares[-1] <= 1 + 1e-9
    for result in simulation["results"]:
        check_figures(result)
    check_conclusion(simulation)
    check_reason(comparison.scenario, simulation)
    screen = Console(file=io.StringIO(), width=width)
    show(comparison.scenario, simulation, screen)
    assert max(map(len, screen.file.getvalue().splitlines())) <= width
    assert simulation["conclusion"] in report(comparison.scenario, simulation)
