import pytest

from letup.core.adaptive.blocked import Block, FailureRun
from letup.core.adaptive.sample import FailedAttempt, Sample

SINCE = 100


def attempt(serial, first=True, start=0):
    return Sample(serial, start, in_flight=1, first=first, paced=False)


def retry(serial):
    return attempt(serial, first=False)


def failure(sample, throttled=True, pause=0):
    return FailedAttempt(sample, 0, throttled, pause, latency=0, slow=False)


def refuse(block, at, latency=0, growth=1, served=True, **kind):
    """Refuses a probe `at` seconds into the block, and returns the wait before the next one."""
    probe = attempt(block.serial + 1, start=SINCE + at - latency)
    return block.refused(failure(probe, **kind), SINCE + at, probe.serial, growth, served)


def new_block():
    return Block(SINCE, serial=10)


def run_of(*events):
    """A run after these events: a failure, or the sample of a success."""
    run = FailureRun()
    for event in events:
        (run.add if isinstance(event, FailedAttempt) else run.succeeded)(event)
    return run


@pytest.mark.parametrize(("growth", "gap"), [(1, 0.5), (2, 1)])
def test_the_first_gaps_grow_with_the_length_of_the_block(growth, gap):
    assert refuse(new_block(), at=0.5, growth=growth) == gap


@pytest.mark.parametrize(("at", "gap"), [(4, 2), (8, 2), (60, 15), (3600, 900)])
def test_later_gaps_are_2_seconds_or_a_quarter_of_the_block(at, gap):
    assert refuse(new_block(), at) == gap


def test_a_block_that_is_too_long_for_an_hourly_window_is_probed_every_2_seconds():
    assert refuse(new_block(), at=3700) == 2


def test_a_service_that_has_served_nothing_is_probed_every_2_seconds():
    assert refuse(new_block(), at=60, served=False) == 2


@pytest.mark.parametrize(("at", "gap"), [(12, 3), (60, 5)])
def test_after_an_error_the_gap_is_5_seconds_at_most(at, gap):
    assert refuse(new_block(), at, throttled=False) == gap


def test_a_block_lasts_from_its_first_refused_probe_to_its_last():
    block = new_block()
    for at in (1, 2, 4):
        refuse(block, at, latency=0.5)
    assert (block.refusals, block.serial, block.length) == (3, 13, 3)
    assert block.last_refusal == SINCE + 3.5


def test_retry_after_lengthens_the_block_but_its_last_second_may_be_rounding():
    block = new_block()
    refuse(block, at=0, pause=30)
    assert (block.length, block.last_refusal) == (30, SINCE + 29)


@pytest.mark.parametrize(("rate", "long"), [(0.4, False), (0.5, True)])
def test_a_block_is_long_if_a_bucket_would_have_admitted_over_4_attempts(rate, long):
    assert Block(SINCE, 10, length=10).is_long(rate, cycle=10) == long


@pytest.mark.parametrize(("cycle", "limit"), [(0.5, 0.1), (10, 1), (60, 2)])
def test_a_long_block_outlasts_a_tenth_of_the_cycle_kept_within_100_ms_and_2_s(cycle, limit):
    assert not Block(SINCE, 10, length=limit).is_long(1000, cycle)
    assert Block(SINCE, 10, length=limit + 0.01).is_long(1000, cycle)


@pytest.mark.parametrize("serials", [(5, 6, 7), (7, 6, 5)])
def test_failures_of_neighbouring_attempts_are_one_run_in_either_order(serials):
    failures = [failure(attempt(serial)) for serial in serials]
    run = run_of(*failures)
    assert (run.first, run.length) == (failures[0], 3)


def test_an_attempt_between_two_failures_starts_a_new_run():
    run = run_of(*(failure(attempt(serial)) for serial in (5, 6, 8)))
    assert (run.first.sample.serial, run.length) == (8, 1)


def test_a_first_attempt_fails_by_its_own_fault_once_two_calls_succeeded_only_on_retry():
    one_call = failure(attempt(1)), retry(2)
    assert not run_of(*one_call).is_own(attempt(3))
    assert run_of(*one_call, failure(attempt(3)), retry(4)).is_own(attempt(5))


@pytest.mark.parametrize("exception", [attempt(1), failure(retry(1))])
def test_one_served_first_attempt_or_failed_retry_rules_that_out_for_good(exception):
    assert not run_of(exception, retry(2), retry(3), retry(4)).is_own(attempt(5))


def test_a_retry_fails_by_its_own_fault_if_a_new_call_succeeded_since_the_last_failed_retry():
    assert not run_of(failure(retry(5))).is_own(retry(9))
    assert run_of(failure(retry(5)), attempt(6)).is_own(retry(9))


def test_a_success_that_started_before_the_failed_retry_changes_nothing():
    assert not run_of(failure(retry(5)), attempt(4)).is_own(retry(9))
    assert run_of(failure(retry(5)), attempt(6), attempt(4)).is_own(retry(9))


def test_a_retry_that_succeeds_shows_that_retries_are_not_at_fault():
    assert not run_of(failure(retry(5)), attempt(6), retry(7), attempt(8)).is_own(retry(10))


def test_a_retry_that_fails_directly_after_another_failure_is_not_at_fault():
    run = run_of(failure(retry(5)), attempt(6), failure(attempt(7)))
    assert not run.is_own(retry(8))
    assert run.is_own(retry(9))


@pytest.mark.parametrize(("second", "own"), [(attempt(8), False), (retry(8), True)])
def test_a_first_attempt_that_continues_a_run_shows_that_retries_are_not_at_fault(second, own):
    run = run_of(failure(retry(5)), attempt(6), failure(attempt(7)), failure(second))
    assert run.is_own(retry(12)) == own
