"""Reasons and charts agree with the table, and a cause is given only where it acts."""

import re
from random import Random

import pytest

import letup
from letup.formatting import duration
from letup.simulation.run import Comparison
from letup.simulation.scenarios import SCENARIOS
from letup.simulation.servers.kinds import KINDS
from tests.simulation.reader import check_reason
from tests.simulation.results import page_data

# Small runs in which the policies are often close, so that later columns decide.
SETTINGS = {"retries": (1, 2, 4), "initial": (0.05, 0.25, 1), "breaker": (None, None, True)}
CONDITIONS = {
    "herd": {"clients": (5, 40), "capacity": (None, 30), "outage": (0, 0.5)},
    "outage": {"capacity": (10, 100), "traffic": (3, 8), "outage": (0.5, 3), "duration": (40,)},
    "layers": {"clients": (3, 15), "layers": (1, 2, 3), "outage": (None, 0.05, 0.5)},
    "limit": {"clients": (5, 40), "limiter": tuple(KINDS)},
    "contention": {"clients": (3, 8), "runs": (1, 3)},
}


def reason(scenario, settings=None, seed=0, **conditions):
    policy = letup.Policy(**SCENARIOS[scenario].starting_policy | (settings or {}))
    comparison = Comparison(scenario, policy, seed, conditions)
    simulation = comparison.run()
    check_reason(comparison.scenario, simulation)
    return simulation["reason"]


def drawn(options, random):
    return {name: random.choice(values) for name, values in options.items()}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_reason_agrees_with_the_table_whatever_the_settings(scenario):
    for seed in range(10):
        random = Random(seed)
        settings = drawn(SETTINGS, random) if seed % 2 else {}
        reason(scenario, settings, seed, **drawn(CONDITIONS[scenario], random))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_chart_adds_up_to_the_table_in_the_way_that_its_title_says(usual, scenario):
    data, results = page_data(usual(scenario)), usual(scenario)["results"]
    counts = {
        "attempts": "calls",
        "writes": "calls",
        "successes": "succeeded",
        "failures": "failed",
    }
    for chart in (data["load"], data["ends"]):
        assert f"Each point covers {duration(chart['step'])}." in data["notes"]
        for result, line in zip(results, chart["lines"], strict=True):
            points = [point for point in line if point]
            if chart["title"] == "peak retries":
                assert max(points) == result["peak"]
            elif result["seconds"] <= chart["seconds"]:
                noun = re.fullmatch(r"(?:database )?(\w+) a second", chart["title"])[1]
                # The mean of several runs stops at their mean time, a little short of the total.
                assert sum(points) * chart["step"] == pytest.approx(result[counts[noun]], rel=0.02)


def test_a_quicker_policy_that_lost_earlier_is_accounted_for(usual):
    assert usual("contention")["reason"].endswith(
        "Of these, full jitter has a shorter time: 4.81 s, against 6.47 s for equal jitter. "
        "Decorrelated jitter (4.75 s) and no wait (2.01 s) have a shorter time than that, "
        "but more writes."
    )


def test_budgets_multiply_across_layers_and_the_advice_is_one_layer(usual):
    shallow, deep = (
        usual("layers")["reason"],
        reason("layers", {"retries": 1}, layers=6, clients=60),
    )
    assert shallow.startswith("Best: budget.")
    assert "With a budget, each still multiplies them by 1.21, which makes 1.76." in shallow
    assert deep.startswith("Best: one layer and in-process.")
    assert all("Retry at one layer" in text for text in (shallow, deep))


@pytest.mark.parametrize(
    ("scenario", "settings", "conditions", "cause"),
    [
        ("limit", {}, {"limiter": "random-429", "clients": 60}, "Holding attempts back"),
        ("herd", {"retries": 2}, {"clients": 100}, "Jitter spreads"),
        ("herd", {"retry_after_jitter": 1}, {"clients": 100, "retry_after": 5}, "Jitter spreads"),
        ("outage", {}, {"traffic": 4, "outage": 0.1}, "holds back"),
        ("layers", {}, {"layers": 1, "clients": 30}, "multiply"),
        ("layers", {"retries": 0}, {"clients": 30}, "multiply"),
    ],
)
def test_no_cause_is_given_that_did_not_act(scenario, settings, conditions, cause):
    assert cause not in reason(scenario, settings, **conditions)
