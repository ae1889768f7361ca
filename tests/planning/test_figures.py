import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import letup
from letup import Policy, PolicyError
from letup.policy import JITTERS
from tests.planning.draws import draw_calls

USUAL = Policy(initial=1, cap=30, retries=6)
SHARES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


def column(plan, name):
    return [row[name] for row in plan["retries"]]


def span(figures):
    return figures["min"], figures["mean"], figures["max"]


def test_waits_double_without_a_cap():
    plan = letup.plan(Policy(initial=1, cap=None, retries=20, jitter="none"))
    assert span(plan["retries"][10]) == (1024, 1024, 1024)
    assert span(plan["retries"][19]) == (524_288, 524_288, 524_288)
    assert set(plan["total"].values()) == {2**20 - 1}


@pytest.mark.parametrize(
    ("jitter", "total"),
    [("full", (0, 30.5, 61)), ("equal", (30.5, 45.75, 61)), ("none", (61, 61, 61))],
)
def test_the_total_is_every_wait_and_every_timeout(jitter, total):
    plan = letup.plan(USUAL.replace(jitter=jitter))
    assert span(plan["total"]) == span(plan["retries"][-1]["total"]) == total
    timed = letup.plan(USUAL.replace(jitter=jitter, timeout=2))
    assert span(timed["total"]) == tuple(seconds + 14 for seconds in total)


def test_full_jitter_has_the_known_percentiles():
    plan = letup.plan(USUAL, outage="30s")
    assert [plan["total"][name] for name in SHARES] == pytest.approx([30.5, 47.1, 51.7], abs=0.05)
    assert plan["survives_outage"] == pytest.approx(31 / 60, abs=1e-5)
    assert not plan["approximate"]


def test_decorrelated_means_follow_the_capped_draw_and_not_the_capped_mean():
    plan = letup.plan(USUAL.replace(jitter="decorrelated"), outage=30)
    assert column(plan, "mean") == pytest.approx([2, 3.5, 5.75, 8.84, 11.71, 13.86], abs=0.006)
    assert column(plan, "max") == [3, 9, 27, 30, 30, 30]
    assert [plan["total"][name] for name in SHARES] == pytest.approx([37.6, 99.3, 113.8], rel=0.015)
    assert plan["survives_outage"] == pytest.approx(0.61, abs=0.01)
    assert plan["approximate"]
    assert plan == letup.plan(USUAL.replace(jitter="decorrelated"), outage=30)


def test_uncapped_decorrelated_means_grow_by_half_each_time():
    plan = letup.plan(Policy(initial=1, cap=None, retries=60, jitter="decorrelated"))
    assert column(plan, "mean") == pytest.approx(
        [2 * 1.5**retry - 1 for retry in range(1, 61)], rel=1e-9
    )


@pytest.mark.parametrize(
    ("changes", "after", "outage"),
    [
        ({}, None, 45),
        ({"jitter": "equal", "timeout": 2, "deadline": 50}, None, 40),
        ({"deadline": 20, "timeout": 1}, 1.5, 10),
        ({"cap": 4, "deadline": 19.5}, 3, 18.5),
        ({"retries": None, "cap": 8, "deadline": 25}, None, 20),
        ({"initial": 0.001, "multiplier": 1000, "cap": None, "retries": 4, "deadline": 9}, 0.3, 1),
        ({"retries": 1}, 0.6, 0.6),
        ({"retry_after_jitter": 0.5, "timeout": 2, "deadline": 45}, 3, 30),
        ({"retry_after_jitter": 1, "jitter": "none", "deadline": 70}, 3, 66),
    ],
)
@pytest.mark.slow
def test_figures_are_within_half_a_percent_of_a_million_draws(changes, after, outage):
    policy, calls = USUAL.replace(**changes), 1_000_000
    plan = letup.plan(policy, retry_after=after, outage=outage)
    drawn = draw_calls(policy, calls, after)
    expected = [*np.quantile(drawn.totals, list(SHARES.values())), drawn.totals.mean()]
    assert [plan["total"][name] for name in (*SHARES, "mean")] == pytest.approx(expected, rel=0.005)
    for row, waits in zip(plan["retries"], drawn.waits, strict=False):
        assert row["chance"] == pytest.approx(len(waits) / calls, abs=0.002)
        if len(waits) > calls / 5:
            assert row["mean"] == pytest.approx(waits.mean(), rel=0.005)
    fast = draw_calls(policy, calls, after, instant=True) if policy.timeout else drawn
    assert plan["survives_outage"] == pytest.approx((fast.last_start >= outage).mean(), abs=0.002)
    if policy.timeout:
        hung = (draw_calls(policy, calls).last_start >= outage).mean()
        assert plan["survives_hanging_outage"] == pytest.approx(hung, abs=0.002)


@pytest.mark.parametrize(
    ("changes", "after"),
    [
        ({}, 8),
        ({"cap": None, "deadline": 40}, 2),
        ({"retries": 12, "timeout": 3, "deadline": 99}, 0),
        ({"retry_after_jitter": 0.5}, 4),
    ],
)
def test_sampled_figures_are_near_real_draws(changes, after):
    policy = USUAL.replace(jitter="decorrelated", **changes)
    plan = letup.plan(policy, retry_after=after, outage=35)
    drawn, fast = (draw_calls(policy, 200_000, after, instant=flag) for flag in (False, True))
    expected = [*np.quantile(drawn.totals, list(SHARES.values())), drawn.totals.mean()]
    assert [plan["total"][name] for name in (*SHARES, "mean")] == pytest.approx(expected, rel=0.02)
    chances = [len(waits) / 200_000 for waits in drawn.waits]
    assert column(plan, "chance") == pytest.approx(chances, abs=0.015)
    assert plan["survives_outage"] == pytest.approx((fast.last_start >= 35).mean(), abs=0.015)
    if policy.timeout:
        hung = (drawn.last_start >= 35).mean()
        assert plan["survives_hanging_outage"] == pytest.approx(hung, abs=0.015)
    if not policy.deadline:
        means = [waits.mean() for waits in drawn.waits]
        assert column(plan, "mean") == pytest.approx(means, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "outage", "chances"),
    [
        ({"timeout": 60, "deadline": 100, "retries": 23, "cap": 10}, 70, (0.995, 0)),
        ({"timeout": 10, "jitter": "none"}, 120, (0, 1)),
        ({"jitter": "none"}, 60, (1, 0)),
    ],
)
def test_a_service_that_fails_at_once_and_one_that_hangs_each_get_a_chance(
    changes, outage, chances
):
    plan = letup.plan(USUAL.replace(**changes), outage=outage)
    found = plan["survives_outage"], plan["survives_hanging_outage"]
    assert found == pytest.approx(chances, abs=0.001)
    assert plan["findings"]


def test_a_thousand_retries_are_not_blurred_by_the_grid():
    plan = letup.plan(Policy(initial=1, multiplier=1, retries=1000))
    deviation = (1000 / 12) ** 0.5
    assert plan["attempts"] == 1001
    assert (plan["total"]["p99"] - 500) / deviation == pytest.approx(2.326, rel=0.003)


def test_a_wait_that_would_end_at_the_deadline_is_not_started():
    plan = letup.plan(Policy(initial=1, retries=5, jitter="none", deadline=7), outage=4)
    assert column(plan, "chance") == [1, 1, 0, 0, 0]
    assert set(plan["total"].values()) == {3}
    assert (plan["attempts"], plan["survives_outage"]) == (3, 0)


def test_an_attempt_at_the_very_end_of_an_outage_outlasts_it():
    policy = Policy(initial=0.1, multiplier=1, retries=10, jitter="none")
    chances = [letup.plan(policy, outage=outage)["survives_outage"] for outage in (0, 1, 1.001)]
    assert chances == [1, 1, 0]


def test_a_retry_after_over_the_limit_ends_the_call_at_once():
    plan = letup.plan(USUAL.replace(timeout=2), retry_after=301, outage=1)
    assert (plan["attempts"], plan["retries"], plan["survives_outage"]) == (1, [], 0)
    assert span(plan["total"]) == (2, 2, 2)
    assert span(letup.plan(USUAL, retry_after=300)["total"]) == (1800, 1800, 1800)


def test_attempts_are_counted_as_if_they_failed_at_once():
    policy = Policy(initial=1, multiplier=1, jitter="none", retries=None, timeout=4, deadline=10.5)
    plan = letup.plan(policy, layers=2)
    assert (len(plan["retries"]), plan["attempts"], plan["worst_case_calls"]) == (2, 11, 121)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"retries": None}, "never ends"),
        ({"retries": 1001}, "over 1,000"),
        ({"retries": 10**400}, "too large"),
        ({"retries": None, "deadline": "30d"}, "time for over 1,000"),
        ({"retries": 10**9, "initial": 0, "deadline": 1}, "time for over 1,000"),
    ],
)
def test_too_many_retries_get_a_reason(changes, cause):
    with pytest.raises(PolicyError, match=cause):
        letup.plan(USUAL.replace(**changes))


def test_any_count_is_planned_when_the_deadline_ends_the_call_sooner():
    endless, counted = (letup.plan(USUAL.replace(retries=n, deadline=20)) for n in (None, 10**6))
    assert endless["retries"] == counted["retries"] != []


def test_a_wait_too_large_for_a_float_is_none():
    plan = letup.plan(Policy(initial=1, multiplier=1e100, cap=None, retries=6), outage=1e6)
    assert column(plan, "max") == pytest.approx([1, 1e100, 1e200, 1e300, None, None])
    assert plan["total"] == {"min": 0} | dict.fromkeys(["mean", "max", *SHARES])
    assert plan["survives_outage"] == 1


TIMES = st.sampled_from([5e-324, 1e-300, 1e-9, 0.1, 0.3, 1, 7, 1e9, 1e300, 1.7e308])
LIMITS = st.none() | TIMES


@settings(max_examples=150)
@given(
    st.fixed_dictionaries(
        {
            "initial": st.just(0) | TIMES,
            "multiplier": st.sampled_from([1, 1 + 1e-15, 2, 1e6, 1e308]),
            "retries": st.sampled_from([0, 1, 2, 7]),
            "jitter": st.sampled_from(JITTERS),
            "timeout": LIMITS,
            "deadline": LIMITS,
            "max_retry_after": st.none(),
        }
    ),
    st.fixed_dictionaries(dict.fromkeys(["outage", "latency", "retry_after"], LIMITS)),
    LIMITS,
)
def test_extreme_numbers_give_ordered_figures_and_valid_json(changes, assumptions, cap):
    policy = Policy(**changes, cap=cap and max(cap, changes["initial"]))
    plan = letup.plan(policy, **assumptions)
    json.dumps(plan, allow_nan=False)
    orders = [[plan["total"][name] for name in ("min", *SHARES, "max")], span(plan["total"])]
    for figures in orders + [span(row) for row in plan["retries"]]:
        finite = [figure for figure in figures if figure is not None]
        assert finite == sorted(finite)
    assert [1, *column(plan, "chance"), 0] == sorted([1, *column(plan, "chance"), 0], reverse=True)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("outage", -1, "outage is -1"),
        ("latency", "5 parsecs", "unknown unit"),
        ("retry_after", float("nan"), "retry_after is nan"),
        ("confidence", 99, "0.99 or 99%"),
        ("confidence", 0, "above 0"),
        ("layers", 0, "layers is 0"),
        ("layers", 10**9, "at most 100"),
        ("method", 'GET"; rm', "HTTP method"),
        ("statuses", [503, 99], "status is 99"),
        ("statuses", "5xx", "status is '5xx'"),
        ("ignore", ["no-jiter"], "did you mean 'no-jitter'"),
        ("code", "cobol", "choose from 'python'"),
    ],
)
def test_bad_input_is_named(name, value, cause):
    with pytest.raises(PolicyError, match=cause):
        letup.plan(USUAL, **{name: value})
