from math import inf

import pytest

from letup import Fatal, Policy, Throttled, Transient
from letup.core.retry.state import MAX_FREE_RETRIES, RetryState, StopReason
from letup.core.verdict import TRANSIENT


def retry_state(deadline=inf, **settings):
    return RetryState(Policy(**{"initial": 1, "cap": 60, "jitter": "none"} | settings), deadline)


def test_a_call_waits_longer_each_time_until_its_retries_run_out():
    steps = retry_state(retries=3)
    assert [steps.next_delay(TRANSIENT, 0, 0) for _ in range(4)] == [1, 2, 4, StopReason.RETRIES]
    steps.reset()
    assert steps.next_delay(TRANSIENT, 0, 0) == 1


def test_decorrelated_waits_build_on_our_own_draws_and_not_on_the_servers_wait():
    steps = retry_state(jitter="decorrelated")
    assert [steps.next_delay(Transient(after), 0, 0.5) for after in (None, 50, None)] == [
        2,
        50,
        5.75,
    ]
    steps.reset()
    assert steps.next_delay(TRANSIENT, 0, 0.5) == 2


@pytest.mark.parametrize(("now", "answer"), [(3.99, 1), (4, StopReason.DEADLINE)])
def test_a_wait_must_end_before_the_deadline(now, answer):
    assert retry_state(deadline=5).next_delay(TRANSIENT, now, 0) == answer


@pytest.mark.parametrize(
    ("limit", "after", "answer"),
    [
        *[(300, 300, 300), (300, 300.1, StopReason.RETRY_AFTER), (0, 0, 1)],
        *[(None, 1e9, 1e9), (None, inf, StopReason.RETRY_AFTER)],
    ],
)
def test_a_servers_wait_is_obeyed_whole_or_ends_the_call(limit, after, answer):
    assert retry_state(max_retry_after=limit).next_delay(Throttled(after), 0, 0) == answer


def test_a_failure_that_may_not_be_repeated_ends_the_call():
    assert retry_state().next_delay(Transient(repeat=False), 0, 0) is StopReason.UNSAFE


def test_free_retries_do_not_count_up_to_a_bound():
    steps = retry_state(retries=1)
    answers = [
        steps.next_delay(Throttled(), 0, 0, free_retry=True) for _ in range(MAX_FREE_RETRIES + 2)
    ]
    assert answers.index(StopReason.RETRIES) == MAX_FREE_RETRIES + 1
    assert (
        retry_state(retries=0).next_delay(Throttled(), 0, 0, free_retry=True) is StopReason.RETRIES
    )


def test_a_fatal_failure_ends_the_call():
    assert retry_state().next_delay(Fatal(), 0, 0) is StopReason.FATAL


def test_free_retries_lengthen_the_backoff_as_others_do():
    steps = retry_state()
    waits = [steps.next_delay(TRANSIENT, 0, 0, free) for free in (True, False, True, False)]
    assert waits == [1, 2, 4, 8]


def test_the_retries_of_nested_calls_count_as_the_calls_own():
    steps = retry_state(retries=4)
    steps.take_over(attempts=2, free_retries=0)
    steps.take_over(attempts=3, free_retries=0)
    assert [steps.next_delay(TRANSIENT, 0, 0) for _ in range(2)] == [8, StopReason.RETRIES]


def test_the_free_retries_of_nested_calls_stay_free_and_stay_bounded():
    steps, waits = retry_state(retries=1), []
    while StopReason.RETRIES not in waits:
        steps.take_over(attempts=2, free_retries=2)
        waits.append(steps.next_delay(TRANSIENT, 0, 0))
    assert len(waits) == MAX_FREE_RETRIES / 2 + 1


@pytest.mark.parametrize(("draw", "wait"), [(0, 20), (0.5, 25), (0.75, 27.5)])
def test_jitter_of_50_percent_adds_up_to_half_to_the_servers_wait(draw, wait):
    assert retry_state(retry_after_jitter="50%").next_delay(Throttled(20), 0, draw) == wait
