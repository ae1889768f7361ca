import math
import random

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Permit
from tests.rig.periods import ONE_A_SECOND, SECOND


def rate_limit(rate, burst):
    """A function that starts an attempt and returns None, or returns when to try again."""
    admission = AdmissionController(Policy(rate=rate, burst=burst))

    def take(now, cost=1):
        answer = admission.try_acquire(now, Demand(cost=cost))
        if not isinstance(answer, Permit):
            return answer
        admission.release(answer, None, now)
        return None

    return take


def starts(take, count, wake):
    """One eager caller, whose timer for `due` fires at `wake(due)`."""
    now, times = 0, []
    while len(times) < count:
        due = take(now)
        if due is None:
            times.append(now)
        else:
            now = wake(due)
    return times


def test_starts_are_evenly_spaced_after_the_burst():
    assert starts(rate_limit(2, burst=3), 6, lambda due: due) == pytest.approx(
        [0, 0, 0, 0.585, 1.115, 1.645]
    )


@pytest.mark.parametrize("rate", [400, 5000])
def test_timers_that_fire_late_cost_no_rate(rate):
    late = random.Random(0).random
    times = starts(rate_limit(rate, 1), rate + 1, lambda due: math.ceil(due * 1000 + late()) / 1000)
    assert SECOND <= times[-1] + 1e-9 <= SECOND + 0.007


def test_no_more_than_the_stated_lateness_is_made_up():
    take = rate_limit(2, 1)
    assert [take(now) for now in (0, 0, 1.5)] == [None, SECOND / 2, None]
    assert take(1.5) == pytest.approx(1.5 + SECOND / 2 - LATENESS)
    assert LATENESS == 0.005


def test_a_caller_that_found_the_limit_idle_gets_no_credit():
    take = rate_limit(ONE_A_SECOND, 1)
    assert [take(now) for now in (0, 0, 1, 5, 5)] == [None, 1, None, None, 6]


def test_a_cost_waits_until_that_much_of_the_burst_is_free():
    take = rate_limit(2, burst=10)
    assert [take(0, cost) for cost in (8, 5, 2, 1)] == pytest.approx([None, 1.645, None, 0.585])
