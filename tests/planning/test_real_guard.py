"""What a plan says, a guard does."""

from math import sqrt
from statistics import fmean, pstdev

from hypothesis import given, settings
from hypothesis import strategies as st

import letup
from letup.policy import JITTERS
from letup.testing import virtual_time

CALLS = 150
ROUNDING = 1e-9


@st.composite
def policies(draw):
    initial = draw(st.sampled_from([0, 0.013, 0.25, 1, 7]))
    unit = initial or 1

    def limit(*multiples):
        return draw(st.sampled_from([None, *(unit * multiple for multiple in multiples)]))

    deadline = limit(0.71, 4.3, 11.7, 53.1)
    return letup.Policy(
        initial=initial,
        multiplier=draw(st.sampled_from([1, 1.5, 2, 5])),
        cap=limit(1, 3, 30),
        retries=draw(st.sampled_from([0, 1, 3, 5, 8, None if deadline and initial else 6])),
        jitter=draw(st.sampled_from(JITTERS)),
        timeout=limit(0.5, 2),
        deadline=deadline,
        max_retry_after=limit(5),
        retry_after_jitter=draw(st.sampled_from([0, 0.5])),
    ), limit(0.4, 1.5, 6)


def failing_call(policy, after, seed, *, slow):
    """The waits of one call, how long it took, and when its last attempt began."""
    starts = []
    guard = letup.Guard(policy, on=lambda _: letup.Transient(after))
    with virtual_time(seed) as clock:
        try:
            for attempt in guard.attempts():
                with attempt:
                    starts.append(clock.now)
                    if slow and policy.timeout:
                        clock.advance(letup.remaining())
                    raise ConnectionError
        except ConnectionError:
            return clock.waits, clock.now, starts[-1]
    raise AssertionError("the guard swallowed the error")


def hold(samples, figures):
    """The margin is five standard errors, and a little for rare waits that were not met."""
    low, high = figures["min"], figures["max"]
    assert low - ROUNDING <= min(samples) <= max(samples) <= high + ROUNDING
    margin = 5 * pstdev(samples) / sqrt(len(samples)) + 3 * (high - low) / len(samples)
    assert abs(fmean(samples) - figures["mean"]) <= margin + ROUNDING


def hold_chance(happened, chance):
    margin = 5 * sqrt(chance * (1 - chance) / CALLS) + 2 / CALLS * (0 < chance < 1)
    assert abs(happened / CALLS - chance) <= margin


@settings(max_examples=30)
@given(policies())
def test_a_guard_keeps_to_the_bounds_means_and_chances_of_its_plan(case):
    policy, after = case
    plan = letup.plan(policy, retry_after=after)
    calls = [failing_call(policy, after, seed, slow=True) for seed in range(CALLS)]
    hold([total for _, total, _ in calls], plan["total"])
    assert max(len(waits) for waits, _, _ in calls) <= len(plan["retries"])
    for index, row in enumerate(plan["retries"]):
        made = [waits[index] for waits, _, _ in calls if index < len(waits)]
        hold_chance(len(made), row["chance"])
        if made:
            hold(made, row)


@settings(max_examples=12)
@given(policies(), st.sampled_from([0.9, 3.1, 9.7]))
def test_a_guard_outlasts_an_outage_as_often_as_its_plan_says(case, waits):
    policy, after = case
    outage = waits * (policy.initial or 1)
    plan = letup.plan(policy, retry_after=after, outage=outage)
    calls = [failing_call(policy, after, seed, slow=False) for seed in range(CALLS)]
    hold_chance(sum(last >= outage for _, _, last in calls), plan["survives_outage"])
    assert max(len(waits) for waits, _, _ in calls) < plan["attempts"]
    if policy.timeout:
        hung = [failing_call(policy, None, seed, slow=True) for seed in range(CALLS)]
        hold_chance(sum(last >= outage for _, _, last in hung), plan["survives_hanging_outage"])
