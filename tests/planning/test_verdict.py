"""What a verdict says of concurrent calls, the guard of the generated code does."""

from io import BytesIO
from math import inf, sqrt
from random import Random

import pytest

import letup
from letup import Policy
from letup.planning.resources import rules
from letup.policy.model import SETTINGS
from letup.testing import virtual_time
from tests.planning.outages import URL, generated, successes, unavailable
from tests.web.cases import case

TUNED = {"initial": 1, "multiplier": 3, "cap": 30, "retries": 10, "jitter": "equal"}
TUNED |= {"timeout": 10, "deadline": 180, "outage": 120}
SHARED = [
    {},
    {"breaker": True, "budget": True},
    {"breaker": {"failures": 100}},
    {"breaker": {"failure_rate": 0.5}},
    {"breaker": {"wait": True, "cooldown": 2}},
    {"budget": {"reserve": 60}},
    {"concurrency": 10},
    {"concurrency": 2, "max_waiting": 8},
    {"rate": 5},
    {"adaptive": True},
    {"breaker": True, "callers": 10},
]


def split(given):
    policy = Policy(**{name: given[name] for name in given if name in SETTINGS})
    return policy, {name: given[name] for name in given if name not in SETTINGS}


def plan_of(given):
    policy, assumptions = split(given)
    return letup.plan(policy, **assumptions)


def seeded(seed):
    settings, assumptions = case(seed)
    outage = assumptions["outage"] or 20 * (settings["initial"] or 1)
    given = settings | assumptions | {"outage": outage, "statuses": None}
    return given | SHARED[seed % len(SHARED)]


def check_chances(given, plan, callers, random):
    """Runs up to this many calls in each kind of outage, if the verdict speaks for any."""
    most = plan["verdict"]["callers"]
    callers = min(callers, inf if most is None else most)
    for hanging, name in enumerate(("survives_outage", "survives_hanging_outage")):
        if callers and (chance := plan[name]):
            seeds, spread = range(max(6 // callers, 1)), random.choice([0, 0.5, 1])
            calls = callers * len(seeds)
            done = successes(*split(given), callers, hanging=hanging, spread=spread, seeds=seeds)
            margin = 4 * sqrt(calls * chance * (1 - chance)) + (chance < 1)
            assert done >= calls * chance - margin, (given, callers, name, spread)


@pytest.mark.parametrize("seed", range(3 * len(SHARED)))
def test_the_chances_hold_for_the_callers_that_are_named_and_a_fix_reaches_the_goal(seed):
    given, random = seeded(seed), Random(seed)
    plan, callers = plan_of(given), (1, 2, 10, 100)[seed % 4]
    check_chances(given, plan, callers, random)
    fixes = [it["mend"] for it in plan["findings"] if it["code"] in rules()["outage_findings"]]
    assert plan["verdict"]["holds"] or plan["findings"]
    if fixes:
        fixed = given | random.choice(fixes)
        plan = plan_of(fixed)
        assert plan["verdict"]["holds"]
        assert (plan["verdict"]["callers"] or inf) >= (given["callers"] or inf)
        if (given["timeout"] or -1) >= (given["latency"] or 0):
            assert fixed["timeout"] == given["timeout"]
        check_chances(fixed, plan, callers, random)


@pytest.mark.parametrize(
    ("changes", "most", "too_many"),
    [
        ({"breaker": {"failures": 11}}, 1, 2),
        ({"breaker": {"failures": 110}}, 10, 14),
        ({"breaker": True}, 0, 1),
        ({"budget": True}, 2, 10),
        ({"concurrency": 2, "max_waiting": 3, "deadline": None}, 5, 6),
        ({"concurrency": 4, "latency": 9}, 4, 40),
        ({"rate": 0.5}, 10, 50),
        ({"method": "POST"}, 0, 1),
        ({"latency": 11}, 0, 1),
    ],
)
def test_a_verdict_is_not_green_if_more_callers_do_fail(changes, most, too_many):
    given = TUNED | changes
    verdict = plan_of(given)["verdict"]
    assert (verdict["holds"], verdict["callers"]) == (False, most)
    for hanging in (False, True) if most else ():
        assert successes(*split(given), most, hanging=hanging) == most
    worst = min(successes(*split(given), too_many, hanging=it) for it in (False, True))
    assert worst < too_many


def test_a_client_that_does_not_repeat_a_post_does_not_outlast_an_outage_with_one():
    plan = letup.plan(like="urllib3", initial=5, timeout=5, outage=5, method="POST")
    assert (plan["survives_outage"], plan["verdict"]["holds"]) == (1, False)
    assert "gets one attempt" in plan["findings"][-1]["message"]


def test_another_calls_retry_after_can_cost_a_call_its_last_attempt():
    given = {"initial": 70, "cap": 70, "jitter": "none", "timeout": 5, "deadline": 145}
    given |= {"outage": 130, "retry_after": 60}
    plan = plan_of(given)
    assert (plan["survives_outage"], plan["verdict"]["callers"]) == (1, 1)
    assert successes(*split(given), 1) == 1
    assert successes(*split(given), 10, spread=0.4) < 10


def test_an_attempt_that_starts_too_late_to_end_in_time_does_not_count():
    given = {"initial": 9, "cap": 9, "jitter": "none", "timeout": 3, "deadline": 10, "outage": 5}
    for latency, outlasted in ((0.5, 1), (2, 0)):
        service = given | {"latency": latency}
        assert plan_of(service)["survives_outage"] == successes(*split(service), 1) == outlasted


@pytest.mark.parametrize("hanging", [False, True])
def test_the_generated_function_outlasts_an_outage_as_its_guard_does(hanging):
    def urlopen(_request, timeout):
        if clock.now >= TUNED["outage"]:
            return BytesIO(b"ok")
        clock.sleep(timeout * hanging)
        raise TimeoutError if hanging else unavailable()

    module = generated(*split(TUNED))
    module["urlopen"] = urlopen
    with virtual_time() as clock:
        assert module["fetch_with_retry"](URL) == b"ok"
