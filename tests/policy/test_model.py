import copy
import json
import pickle

import pytest

from letup import Breaker, Budget, Guard, Policy, PolicyError
from letup.testing import virtual_time
from tests.rig.periods import MINUTE

FULL = Policy(rate="600/min", timeout="2s", budget=True, breaker={"failure_rate": 0.5})


def test_the_defaults():
    assert Policy().as_dict() == {
        "initial": 0.1,
        "multiplier": 2,
        "cap": 10,
        "retries": 5,
        "jitter": "full",
        "timeout": None,
        "deadline": None,
        "max_retry_after": 300,
        "concurrency": None,
        "rate": None,
        "burst": 1,
        "quotas": None,
        "max_waiting": None,
        "adaptive": False,
        "budget": None,
        "breaker": None,
        "nested": "stop",
        "retry_after_jitter": 0,
    }
    assert vars(Budget()) == {"ratio": 0.2, "reserve": 10, "window": 10}
    assert vars(Breaker()) == {
        "failures": 5,
        "cooldown": 30,
        "wait": False,
        "failure_rate": None,
        "min_calls": 20,
        "window": 30,
    }


def test_a_policy_is_frozen_hashable_picklable_and_keyword_only():
    with pytest.raises(AttributeError):
        FULL.retries = 1
    with pytest.raises(TypeError):
        Policy(1)
    copies = [pickle.loads(pickle.dumps(FULL)), copy.deepcopy(FULL), FULL.replace()]
    assert {FULL, *copies, Policy(**json.loads(json.dumps(FULL.as_dict())))} == {FULL}


def test_replace_changes_a_copy_and_checks_it():
    changed = FULL.replace(timeout=None, cap="1min")
    assert (changed.timeout, changed.cap, changed.rate, FULL.timeout) == (None, 60, 10, 2)
    with pytest.raises(PolicyError, match="under the initial wait"):
        FULL.replace(initial=11)


@pytest.mark.parametrize(
    ("given", "budget"),
    [
        *[(True, Budget()), ("yes", Budget()), ({}, Budget()), (False, None), ("None", None)],
        *[({"window": "1m"}, Budget(window=60)), (Budget(ratio=1), Budget(ratio=1))],
    ],
)
def test_a_part_is_a_switch_a_table_or_itself(given, budget):
    assert Policy(budget=given).budget == budget


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"initial": -1}, "initial is -1: it cannot be negative"),
        ({"initial": float("nan")}, "initial is nan: give seconds"),
        ({"initial": None}, "initial is None: give seconds"),
        ({"multiplier": 0.5}, "multiplier is 0.5: under 1 the waits shrink"),
        ({"initial": 2, "cap": 1}, "cap is 1 s, under the initial wait of 2 s: raise cap"),
        ({"cap": "3 fortnights"}, "cap is '3 fortnights': unknown unit"),
        ({"retries": -1}, "retries is -1: it cannot be negative"),
        ({"retries": 1.5}, "retries is 1.5: give a whole number, 0 or more"),
        ({"retries": True}, "retries is True: give a number"),
        ({"jitter": "ful"}, "jitter is 'ful': choose from 'none', 'full'"),
        ({"timeout": 0}, "timeout is 0: it must be above 0"),
        ({"deadline": 0}, "deadline is 0: it must be above 0"),
        ({"concurrency": 0}, "concurrency is 0: it must be above 0"),
        ({"burst": 0}, "burst is 0: it must be above 0"),
        ({"adaptive": "maybe"}, "adaptive is 'maybe': give true or false"),
        ({"nested": "go"}, "nested is 'go': choose from 'stop', 'retry'"),
        ({"retires": 3}, "unknown setting 'retires': did you mean 'retries'?"),
        ({"breaker": {"coldown": 3}}, "unknown breaker setting 'coldown': did you mean 'cooldown'"),
        ({"breaker": {"failure_rate": 50}}, "breaker.failure_rate is 50: give a share"),
        ({"breaker": Budget()}, "breaker is Budget("),
        ({"budget": {"window": 0}}, "budget.window is 0: it must be above 0"),
        ({"jitter": "\x1b[2J"}, r"jitter is '\x1b[2J'"),
    ],
)
def test_a_bad_value_names_the_setting_the_value_and_the_fix(settings, message):
    with pytest.raises(PolicyError) as caught:
        Policy(**settings)
    assert str(caught.value).startswith(message)
    assert isinstance(caught.value, ValueError)


def test_the_presets():
    assert Policy.preset("interactive") == Policy(
        initial=0.1, cap=1, retries=3, timeout=3, deadline=10, budget=True, breaker=True
    )
    assert Policy.preset("background") == Policy(
        initial=1, cap=300, retries=20, timeout=60, deadline=3600, max_retry_after=3600
    )
    assert Policy.preset("bulk") == Policy(
        initial=0.05,
        cap=1,
        retries=8,
        timeout=60,
        max_retry_after=3660,
        adaptive=True,
        concurrency=64,
    )
    with pytest.raises(PolicyError, match="choose from 'interactive', 'background', 'bulk'"):
        Policy.preset("fast")


def test_a_rate_reads_as_a_number_and_its_copies_keep_its_period():
    policy = Policy(rate="2/min")
    assert json.dumps(policy.as_dict()["rate"]) == repr(policy.rate) == repr(2 / 60)
    for same in (pickle.loads(pickle.dumps(policy)), policy.replace(), Policy(**policy.as_dict())):
        with virtual_time() as clock:
            guard = Guard(same, on=OSError)
            assert [guard.call(lambda: clock.now) for _ in range(3)][-1] == MINUTE
