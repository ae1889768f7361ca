from functools import cache
from itertools import product
from math import inf

import numpy as np
import pytest

import letup
from letup import Policy, PolicyError
from letup.planning.assumptions import Assumptions
from letup.planning.tuning import best_policy, recoveries
from tests.planning.draws import draw_calls
from tests.planning.outages import successes
from tests.web.cases import case

GOALS = [(120, 300, 0.99), (60, 90, 0.99), (10, 13, 0.6), (300, 330, 0.999), (0.2, 5, 1)]
each_goal = pytest.mark.parametrize(("outage", "within", "confidence"), GOALS)


@cache
def tuned(outage, within, confidence):
    return best_policy(Assumptions(outage=outage, confidence=confidence, within=within))


def survival(policy, outage, failing_after=None, calls=20_000):
    return (draw_calls(policy.replace(timeout=failing_after), calls).last_start >= outage).mean()


@each_goal
def test_the_choice_meets_the_goal_however_long_failures_take(outage, within, confidence):
    policy = tuned(outage, within, confidence)
    plan = letup.plan(policy, outage=outage, confidence=confidence)
    assert plan["findings"] == []
    assert plan["total"]["max"] <= within
    error = 4 * (confidence * (1 - confidence) / 20_000) ** 0.5
    for failing_after in (None, policy.timeout / 3, policy.timeout):
        assert survival(policy, outage, failing_after) >= confidence - error


@each_goal
def test_the_choice_is_prompt(outage, within, confidence):
    policy = tuned(outage, within, confidence)
    assert policy.initial <= 1
    assert policy.multiplier <= 3
    assert policy.cap <= max(outage / 4, 1)
    assert recoveries(policy, outage)[0].max <= 5


@pytest.mark.parametrize(("outage", "within", "confidence"), GOALS[:2])
def test_no_policy_that_is_as_prompt_needs_fewer_calls(outage, within, confidence):
    chosen = tuned(outage, within, confidence)
    for jitter, multiplier, share in product(("full", "equal"), (1.5, 2, 3), (0.5, 0.8, 1)):
        changes = {"jitter": jitter, "multiplier": multiplier, "cap": share * outage / 4}
        assert survival(chosen.replace(**changes, retries=chosen.retries - 1), outage) < confidence


def test_the_delay_after_an_outage_is_that_of_real_draws():
    policy = tuned(*GOALS[0])
    waits = draw_calls(policy.replace(retries=15, deadline=None), 100_000).waits
    starts = np.cumsum(waits, axis=0)
    found = recoveries(policy, 120)
    assert [row.outage for row in found] == [2, 30, 120]
    for outage, mean, most in found:
        delays = np.where(starts >= outage, starts, np.inf).min(axis=0) - outage
        assert mean == pytest.approx(delays.mean(), rel=0.01)
        assert 0.9 * most <= delays.max() <= most


def test_latency_sets_the_timeout_and_first_and_longest_the_waits():
    policy = best_policy(Assumptions(outage=30, latency=0.8, within=120, first=0.05, longest=2))
    assert (policy.timeout, policy.initial, policy.cap) == (1.6, 0.05, 2)


@pytest.mark.parametrize("seed", range(16))
def test_the_choice_keeps_what_is_given_and_its_code_outlasts_the_outage(seed):
    settings, drawn = case(seed)
    outage = drawn["outage"] or 30
    given = Policy(timeout=settings["timeout"], deadline=(None, None, 4 * outage + 99)[seed % 3])
    service = {"outage": outage, "latency": min(drawn["latency"] or 0, given.timeout or 9)}
    service["retry_after"] = drawn["retry_after"]
    longest = max(outage / 6, drawn["retry_after"] or 0) if seed % 4 == 0 else None
    within = 3 * outage + 150 if seed % 2 else None
    policy = best_policy(Assumptions(**service, within=within, longest=longest), given)
    assert policy.timeout == (given.timeout or policy.timeout)
    assert policy.deadline <= min(given.deadline or inf, within or inf)
    assert policy.initial <= 1
    assert policy.cap <= (longest or inf)
    assert letup.plan(policy, **service)["verdict"]["holds"]
    assert successes(policy, service, 10, hanging=seed % 5 == 0, spread=0.5) >= 9


@pytest.mark.parametrize(
    ("assumptions", "within", "advice"),
    [
        ({"outage": 60}, 60, "raise --within above 1 min 10 s,"),
        ({"outage": 60, "latency": 5}, 62, "raise --within above 1 min 15 s"),
        ({"outage": 3600}, 3601, "over 1,000 retries .* raise --within"),
        ({"outage": 120, "retry_after": 90}, 150, "a Retry-After of 1 min 30 s: raise --within"),
        ({"outage": 120, "retry_after": 90, "longest": 60}, None, "raise --longest"),
        ({"outage": 1.7e308}, None, "lower --outage"),
    ],
)
def test_an_impossible_goal_says_what_to_relax(assumptions, within, advice):
    with pytest.raises(PolicyError, match=advice):
        best_policy(Assumptions(**assumptions, within=within))
