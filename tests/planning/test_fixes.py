"""Following the fixes, in any order, leads to a policy that someone would ship."""

from random import Random

import pytest

import letup
from letup import Policy
from letup.planning.assumptions import Assumptions
from letup.planning.report import report
from letup.policy.model import SETTINGS
from tests.web.cases import case

CHANCES = ("survives_outage", "survives_hanging_outage")


def plan_of(given):
    policy = Policy(**{name: given[name] for name in given if name in SETTINGS})
    return letup.plan(policy, **{name: given[name] for name in given if name not in SETTINGS})


def codes(plan):
    return {finding["code"] for finding in plan["findings"]}


def follow_fixes(given, random):
    plan = plan_of(given)
    while plan["findings"]:
        finding = random.choice(plan["findings"])
        assert finding["mend"], finding
        given = given | finding["mend"]
        before, plan = plan, plan_of(given)
        assert codes(plan) <= codes(before) - {finding["code"]}
        for name in CHANCES if given["outage"] else ():
            assert plan[name] >= min(before[name], given["confidence"])
    return Policy(**plan["policy"])


@pytest.mark.parametrize("seed", [*range(40), 281])
def test_fixes_end_with_no_findings_break_no_goal_and_give_usable_settings(seed):
    settings, assumptions = case(seed)
    start, fixed = Policy(**settings), follow_fixes(settings | assumptions, Random(seed))
    outage, latency, after = (assumptions[it] or 0 for it in ("outage", "latency", "retry_after"))
    assert fixed.initial <= (start.initial or 0.1)
    assert fixed.multiplier <= max(start.multiplier, 3)
    assert (fixed.cap or 0) <= max(start.cap or 0, 30, 10 * start.initial, 1.5 * outage)
    assert (fixed.retries or 0) <= max(start.retries or 0, 50)
    assert fixed.timeout >= latency
    need = outage + fixed.timeout + 3 * fixed.initial + 2 * after
    assert (fixed.deadline or 0) <= max(start.deadline or 0, 180, 8 * need)


def test_a_deadline_is_proposed_with_room_for_the_outage():
    given = {"timeout": 10, "initial": 30, "cap": 300, "retries": 6, "outage": 120}
    [finding] = plan_of(given)["findings"]
    assert finding["mend"] == {"deadline": 450}
    assert plan_of(given | finding["mend"])["survives_outage"] > 0.999


def test_a_long_outage_gets_more_retries_and_keeps_the_first_retry_quick():
    given = Policy.preset("interactive").as_dict() | {"outage": 120}
    for finding in plan_of(given)["findings"]:
        assert finding["mend"] == {
            "multiplier": 3,
            "cap": 30,
            "retries": 12,
            "jitter": "equal",
            "deadline": 180,
            "breaker": False,
            "budget": False,
        }


def test_waits_that_need_many_more_retries_than_tuned_ones_are_replaced():
    given = {"initial": 0.1, "cap": 30, "jitter": "decorrelated", "timeout": 10, "outage": 120}
    [finding] = plan_of(given)["findings"]
    assert (finding["mend"]["jitter"], finding["mend"]["retries"]) == ("equal", 12)


def test_a_fix_that_costs_the_outage_is_completed_despite_a_timeout_under_the_latency():
    given = {"initial": 0.4, "multiplier": 10, "jitter": "none", "timeout": 0.1, "deadline": 13}
    assert all(it["mend"] for it in plan_of(given | {"outage": 2.4, "latency": 0.2})["findings"])


def test_a_breaker_is_kept_and_sized_for_the_callers_that_are_stated():
    given = {"initial": 1, "cap": 30, "retries": 6, "jitter": "equal", "timeout": 2}
    [finding] = plan_of(given | {"breaker": True, "outage": 10, "callers": 20})["findings"]
    assert finding["mend"] == {"breaker": {"failures": 101}}


@pytest.mark.parametrize("seed", range(12))
def test_no_fix_breaks_a_limit_of_the_goal(seed):
    settings, given = case(seed)
    outage = given["outage"] or 10
    goal = {"outage": outage, "within": outage * (1.2 + seed / 4), "longest": outage / 3}
    policy = Policy(**settings)
    for finding in report(policy, Assumptions(**given | goal))["findings"]:
        assert finding["mend"].get("deadline", 0) <= goal["within"]
        assert finding["mend"].get("cap", 0) <= max(goal["longest"], policy.initial or 0.1)


def test_an_ignored_finding_is_not_fixed_along_with_another():
    given = {"initial": 1, "cap": 30, "retries": 6, "timeout": 2, "outage": 30}
    assert plan_of(given)["findings"][0]["mend"].keys() == {"retries", "deadline"}
    lenient = plan_of(given | {"ignore": "many-retries long-wait"})
    assert lenient["findings"][0]["mend"] == {"retries": 9}
