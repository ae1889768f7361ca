"""What the adaptive limit means for single calls: pauses, quotas, retries, events and cost."""

import tracemalloc
from collections import Counter
from math import inf
from random import Random
from statistics import median
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, RETRY, Permit
from letup.core.retry.state import MAX_FREE_RETRIES, StopReason
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT, Success, Throttled
from letup.http import classify
from letup.policy import Policy
from letup.simulation.engine.client import run_batch
from letup.simulation.servers.limiters import ServerBucket
from tests.rig.limiters import BULK, run, server


class Driver:
    """Starts each attempt as soon as the limits allow."""

    def __init__(self, **settings):
        self.changes, self.now = [], 0.0
        self.limits = AdmissionController(Policy(adaptive=True, **settings), self.changes.append)

    def start(self, demand=FIRST):
        while not isinstance(answer := self.limits.try_acquire(self.now, demand), Permit):
            self.now = answer
        return answer

    def end(self, permit, verdict):
        return self.limits.release(permit, verdict, self.now)

    def attempt(self, verdict, times=1):
        return [self.end(self.start(), verdict) for _ in range(times)][-1]

    def against(self, bucket, attempts):
        for _ in range(attempts):
            permit = self.start()
            admitted = bucket.wait(self.now) <= 0
            if admitted:
                bucket.admitted(self.now, self.now)
            self.end(permit, SUCCESS if admitted else THROTTLED)

    @property
    def paused(self):
        return max(self.limits.paused_until - self.now, 0)


def failing(verdict, bad):
    """A service that always fails the requests whose places in the batch are in `bad`."""
    places = {}

    def serve(request, now):
        return now + 0.05, verdict if places.setdefault(request, len(places)) in bad else SUCCESS

    return serve


@pytest.mark.slow
@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_a_service_that_never_serves_gets_a_few_probes_and_not_every_calls_retries(verdict):
    requests = run_batch(BULK, failing(verdict, range(500)), 500)
    assert sum(request.stop is StopReason.OUTAGE for request in requests) > 495
    assert sum(request.attempts for request in requests) < 50


@pytest.mark.slow
@pytest.mark.parametrize(("tries", "calls"), [(1, 5), (1, 500), (2, 20), (3, 20)])
@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_a_service_that_fails_the_first_tries_of_every_call_is_no_limit(verdict, tries, calls):
    failed = Counter()

    def serve(request, now):
        failed[request] += 1
        return now + 0.01, verdict if failed[request] <= tries else SUCCESS

    requests = run_batch(BULK, serve, calls)
    assert not any(request.stop for request in requests)
    assert max(request.ended for request in requests) < 10


@pytest.mark.slow
@pytest.mark.parametrize("verdict", [THROTTLED, Throttled(1), TRANSIENT])
def test_calls_that_always_fail_end_and_do_not_hold_up_the_rest(verdict):
    bad = {50, 900, 2000, 3000, 4000}
    requests = run(SimpleNamespace(serve=failing(verdict, bad), limiters=[]), 6000).requests
    failed = [request for request in requests if request.stop]
    assert len(failed) == len(bad)
    assert max(request.attempts for request in failed) <= MAX_FREE_RETRIES + BULK.retries + 1
    pauses = sum(request.attempts for request in failed) * (verdict.after or 0)
    assert max(request.ended for request in requests if not request.stop) < 8 + 1.5 * pauses


def test_an_outage_opens_the_breaker():
    driver = Driver(breaker=True)
    driver.attempt(SUCCESS, times=50)
    while "open" not in driver.changes:
        driver.attempt(TRANSIENT)
    assert driver.now < 30


def test_a_500_is_never_taken_for_overload():
    class Response:
        status_code, headers = 500, {}

    driver = Driver(concurrency=4)
    driver.attempt(SUCCESS, times=5)
    assert not any(driver.attempt(classify(Response())) for _ in range(100))
    assert (driver.limits.limit, driver.limits.rate, driver.changes) == (4, None, [])
    assert driver.now < 0.6


def test_no_rate_is_reported_before_one_is_found_or_after_it_is_gone():
    driver = Driver()
    driver.attempt(SUCCESS, times=10)
    assert (driver.limits.rate, driver.limits.found_limit) == (None, None)
    driver.against(ServerBucket(20, 5), 500)
    assert driver.limits.rate == pytest.approx(20, rel=0.15)
    driver.attempt(SUCCESS, times=1000)
    assert (driver.limits.rate, driver.limits.found_limit) == (None, None)


@pytest.mark.slow
def test_a_steady_limit_is_announced_until_it_is_found_and_then_no_more():
    driver, bucket = Driver(), ServerBucket(20, 5)
    driver.against(bucket, 1000)
    announced = list(driver.changes)
    driver.against(bucket, 3000)
    assert driver.changes == announced
    assert len(announced) <= 4
    assert announced[-1].found_limit in ("about 20 a second", "about 21 a second")


def test_time_between_batches_is_not_taken_for_a_low_limit():
    driver, bucket = Driver(), ServerBucket(100, 10)
    for _ in range(10):
        began = driver.now = driver.now + 10
        driver.against(bucket, 200)
        assert driver.now - began < 2.3


def test_the_policys_burst_holds_until_a_lower_rate_is_found():
    driver = Driver(rate=10, burst=5)
    for _ in range(5):
        driver.start()
    assert (driver.now, driver.limits.rate) == (0, 10)


@pytest.mark.parametrize(("after", "paused"), [(None, 0), (2, 2), (300, 300), (301, 0), (inf, 0)])
def test_a_pause_holds_everybody_unless_it_is_too_long(after, paused):
    driver = Driver()
    driver.attempt(Throttled(after))
    assert driver.paused == paused


@pytest.mark.slow
def test_nothing_starts_during_a_pause():
    model = server("bucket", 0.01, capacity=100, bucket=10, retry_after=1).build(Random(0))
    starts, pauses = [], []

    def serve(request, now):
        starts.append(now)
        ends, response = model.serve(request, now)
        pauses.extend([ends] * bool(response))
        return ends, response

    run_batch(BULK, serve, 1000)
    assert pauses
    assert not [start for start in starts for at in pauses if at < start < at + 0.999]


def test_a_quota_is_spent_freely_and_then_waited_for():
    driver = Driver()
    driver.attempt(Success(3, 60))
    driver.start(), driver.start()
    assert not driver.paused
    driver.start()
    assert driver.now < 0.1
    assert driver.limits.paused_until == 60


def test_attempts_under_way_are_taken_off_a_quota():
    driver = Driver()
    permits = [driver.start() for _ in range(4)]
    driver.end(permits[0], Success(4, 60))
    assert not driver.paused
    driver.end(permits[1], Success(2, 60))
    assert driver.paused == pytest.approx(60)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_quota_that_is_renewed_between_two_attempts_holds_nothing_back(order):
    driver = Driver()
    ends = [(driver.start(), Success(0, 0)), (driver.start(), Success(9, 60))]
    for index in order:
        driver.end(*ends[index])
    assert not driver.paused


def test_a_new_period_gets_no_more_at_once_than_a_period_allows():
    driver = Driver(concurrency=64)
    for remaining in (2, 1, 0):
        driver.attempt(Success(remaining, 1))
    permits = [driver.start() for _ in range(3)]
    assert driver.limits.try_acquire(driver.now + 1) == inf
    driver.end(permits[0], Success(99, 1))
    assert driver.limits.limit == 64


@pytest.mark.parametrize("silent", [SUCCESS, Success(5), Success(None, 5)])
def test_a_response_without_figures_ends_a_quota_only_after_its_reset(silent):
    driver = Driver()
    first, second = driver.start(), driver.start()
    driver.end(first, Success(0, 60))
    driver.end(second, silent)
    assert (driver.paused, driver.limits.limit) == (pytest.approx(60), 1)
    driver.attempt(silent)
    assert (driver.paused, driver.limits.limit) == (0, inf)


def test_a_reset_beyond_max_retry_after_is_left_for_the_server_to_refuse():
    driver = Driver(max_retry_after=100)
    driver.now = 1000
    driver.attempt(Success(0, 101))
    assert not driver.paused
    driver.attempt(Success(0, 99))
    assert driver.paused == pytest.approx(99)


def test_a_quota_does_not_shorten_a_pause():
    driver = Driver()
    first, second = driver.start(), driver.start()
    driver.end(first, Throttled(30))
    driver.end(second, Success(0, 1))
    assert driver.paused == pytest.approx(30)


@pytest.mark.parametrize("concurrency", [None, 1])
def test_limits_that_found_something_are_kept_for_a_minute(concurrency):
    driver = Driver(concurrency=concurrency)
    driver.attempt(SUCCESS)
    assert driver.limits.idle(driver.now)
    driver.against(ServerBucket(20, 5), 100)
    assert not driver.limits.idle(driver.now + 59)
    assert driver.limits.idle(driver.now + 61)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_calls():
    driver, bucket = Driver(concurrency=64), ServerBucket(100, 10)
    driver.against(bucket, 2000)
    tracemalloc.start()
    driver.against(bucket, 20_000)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000


seconds = st.sampled_from([0, 1e-9, 0.001, 1, 300, 1e9])
verdicts = (
    st.sampled_from([SUCCESS, THROTTLED, TRANSIENT, None])
    | st.builds(Throttled, seconds)
    | st.builds(Success, st.sampled_from([0, 0.5, 1, 1e18]), seconds)
)
steps = st.lists(
    st.tuples(seconds, st.booleans(), st.integers(0, 6), st.lists(verdicts, max_size=6))
)


@pytest.mark.slow
@given(steps, st.sampled_from([None, 1, 5]), st.sampled_from([None, 0.01, 1e6]))
def test_no_responses_can_stop_all_attempts_or_lift_a_ceiling(steps, concurrency, rate):
    driver, permits = Driver(concurrency=concurrency, rate=rate), []
    limits = driver.limits
    for wait, first, starts, endings in steps:
        for _ in range(starts):
            if limits.ready_at(driver.now) < inf:
                permits.append(driver.start(FIRST if first else RETRY))
        driver.now += wait
        for verdict in endings[: len(permits)]:
            driver.end(permits.pop(-first), verdict)
        assert 1 <= limits.limit <= (concurrency or inf)
        assert 0 < (limits.rate or inf) <= (rate or inf)
        assert permits or limits.ready_at(driver.now) <= driver.now + 3600


def test_a_quota_is_not_passed_when_requests_overtake_each_other():
    driver = Driver()
    overtaken, first = driver.start(), driver.start()
    driver.end(first, Success(1, 60))  # the one that is left goes to the request on its way
    assert driver.paused == pytest.approx(60)
    driver.end(overtaken, Success(0, 60))
    assert driver.paused == pytest.approx(60)


def test_a_quota_is_not_passed_when_the_overtaken_request_is_answered_first():
    driver = Driver()
    overtaken, second, first = driver.start(), driver.start(), driver.start()
    for remaining, permit in enumerate([overtaken, second, first]):
        driver.end(permit, Success(remaining, 60))
        assert driver.paused == pytest.approx(60)


def lone_caller(verdict, refuses, seed=0):
    """Makes 400 calls one after the other. Returns the seconds that they took, and the failures."""
    failures = []

    def serve(request, now):
        failures.append(refuses(now))
        return now + 0.01, verdict if failures[-1] else SUCCESS

    policy = Policy(adaptive=True, initial="50ms", retries=8)
    result = run(SimpleNamespace(serve=serve, limiters=[]), 400, 1, policy, seed, in_hand=1)
    assert result.lost == 0
    return result.seconds, sum(failures)


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_a_lone_callers_backoffs_do_not_make_a_limit_pass_for_noise(verdict):
    bucket = ServerBucket(20, 5)

    def refuses(now):
        if bucket.wait(now) > 0:
            return True
        bucket.admitted(now, now)
        return False

    seconds, refusals = lone_caller(verdict, refuses)
    assert seconds < 1.2 * 20
    assert refusals < 20


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_a_lone_caller_stops_slowing_down_for_random_failures(verdict):
    def seconds(seed):
        random = Random(seed)
        return lone_caller(verdict, lambda _: random.random() < 0.25, seed)[0]

    assert median(map(seconds, range(9))) < 20  # the calls and their backoffs take about 10
