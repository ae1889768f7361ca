"""The last cut in these tests was at time 0, after 1000 attempts, of which 900 were admitted."""

from math import inf

import pytest

from letup.core.adaptive.background import Background
from letup.core.adaptive.capacity import CapacityModel
from letup.core.adaptive.concurrency import ConcurrencyModel
from letup.core.adaptive.rate import RateModel
from letup.core.adaptive.sample import FailedAttempt, Sample
from letup.core.adaptive.search import Search

MAX_RATE, MAX_SLOTS = 500, 20


def model(rate=200, estimate=0, measured=False, slots=None, **fields):
    search = Search(rate, estimate, length=32 if estimate else 0, longest=400, rise=0.05)
    rates = RateModel(search, admitted=900, anchored=bool(estimate), measured=measured)
    slots = slots or ConcurrencyModel(Search(MAX_SLOTS))
    return CapacityModel(MAX_RATE, MAX_SLOTS, rates, slots, last_cut=1000, **fields)


def limited_to_100(rate=105, measured=True, **fields):
    return model(rate, estimate=100, measured=measured, **fields)


def eight_slots(confirmed=True):
    return ConcurrencyModel(Search(8, 8, length=32, longest=400), confirmed, loads=[8] * 10)


def failure(admitted=100, at=1, failed=0, in_flight=1, throttled=True, pause=0, slow=False):
    """A failure that follows this many `admitted` and `failed` attempts since the last cut."""
    sample = Sample(1001 + admitted + failed, at, in_flight, first=True, paced=True)
    return FailedAttempt(sample, 900 + admitted, throttled, pause, latency=0.01, slow=slow)


def cut(capacity, *args, **kwargs):
    """Returns whether a probe burst should follow."""
    return capacity.cut(failure(*args, **kwargs), starts=2000, latency=0.1)


def succeed(capacity, serial=1001, in_flight=1, paced=True):
    capacity.succeeded(Sample(serial, 1, in_flight, first=True, paced=paced))
    return capacity


def bursting(throttled=True):
    """A burst after attempt 2000, from 10 s on, which has to be sent in half a second."""
    capacity = model(rate=6, estimate=7, slots=eight_slots(confirmed=False))
    capacity.start_burst(throttled, starts=2000, now=10, round_trip=0.25)
    return capacity


def finish_burst(capacity, failures):
    capacity.follow_burst(2008, 1900, now=10, round_trip=0.25)
    capacity.burst.failures = failures
    capacity.follow_burst(2008, 1900, now=11, round_trip=0.25)
    return capacity


@pytest.mark.parametrize(
    ("attempt", "rises"),
    [
        ({}, True),
        ({"serial": 1000}, False),
        ({"paced": False}, False),
        ({"in_flight": MAX_SLOTS}, False),
    ],
)
def test_the_rate_rises_after_a_success_that_only_the_current_rate_held_back(attempt, rises):
    assert (succeed(model(rate=200), **attempt).rate.search.value > 200) == rises


def test_the_rate_stops_rising_at_its_ceiling():
    assert succeed(model(rate=MAX_RATE)).rate.search.value == MAX_RATE


def test_a_success_records_its_load_unless_a_burst_is_under_way():
    assert succeed(model(), in_flight=3).concurrency.loads == [3]
    assert succeed(bursting(), serial=2001).rate.search.value == 6


@pytest.mark.parametrize("throttled", [False, True])
def test_with_no_known_limit_the_third_failure_of_one_kind_is_overload(throttled):
    capacity = model()
    kinds = [not throttled, throttled, throttled, throttled]
    failures = [failure(failed=n, throttled=kind) for n, kind in enumerate(kinds)]
    assert [capacity.is_overload(failed) for failed in failures] == [False, False, False, True]


@pytest.mark.parametrize("throttled", [False, True])
def test_one_failure_is_overload_if_it_is_of_the_kind_that_caused_the_last_cut(throttled):
    capacity = model()
    cut(capacity, throttled=throttled)
    assert capacity.is_overload(failure(throttled=throttled))
    assert not capacity.is_overload(failure(throttled=not throttled))
    assert capacity.is_overload(failure(failed=1, throttled=not throttled))


def test_one_failure_is_not_overload_if_its_kind_has_a_background():
    assert not limited_to_100(throttles=Background(0.1)).is_overload(failure(admitted=5))
    assert limited_to_100(errors=Background(0.1)).is_overload(failure(admitted=5))


@pytest.mark.parametrize(("in_flight", "overload"), [(8, False), (9, True)])
def test_a_timeout_is_overload_only_at_an_unusual_concurrency(in_flight, overload):
    capacity = limited_to_100(slots=eight_slots(confirmed=False))
    assert capacity.is_overload(failure(in_flight=in_flight, slow=True)) == overload


@pytest.mark.parametrize("confirmed", [False, True])
def test_one_failure_of_any_kind_above_a_confirmed_concurrency_is_overload(confirmed):
    capacity = model(slots=eight_slots(confirmed))
    assert capacity.is_overload(failure(in_flight=9, throttled=False)) == confirmed


def test_a_further_refusal_lengthens_the_cycles_of_both_searches():
    capacity = limited_to_100(slots=eight_slots())
    capacity.add_refusal()
    assert (capacity.rate.search.length, capacity.concurrency.search.length) == (48, 48)


def test_the_first_cut_lowers_both_limits_and_needs_no_burst():
    capacity = model()
    assert not cut(capacity, admitted=50, in_flight=9)
    assert (capacity.rate.search.estimate, capacity.concurrency.search.value) == (50, 8)
    assert capacity.last_cut == 2000


def test_under_a_rate_limit_a_refusal_with_no_success_to_compare_leaves_the_concurrency_alone():
    capacity = limited_to_100()
    cut(capacity, in_flight=9)
    assert capacity.concurrency.search.value == MAX_SLOTS


def test_a_refusal_at_a_usual_concurrency_drops_the_concurrency_limit():
    capacity = model(slots=eight_slots())
    cut(capacity, in_flight=8)
    assert (capacity.concurrency.search.value, capacity.rate.search.estimate) == (MAX_SLOTS, 100)


def test_a_second_refusal_at_the_same_concurrency_drops_the_rate_limit():
    capacity = limited_to_100(slots=eight_slots(confirmed=False))
    assert not cut(capacity, in_flight=9)
    rate = capacity.rate
    assert capacity.concurrency.confirmed
    assert (rate.search.value, rate.search.estimate) == (105, 0)
    assert (rate.since, rate.admitted, rate.anchored) == (1, 1000, True)


@pytest.mark.parametrize(
    ("throttles", "errors", "estimate"), [(0.3, 0.2, 100), (0.5, 0.5, 125)], ids=["sum", "60%"]
)
def test_background_failures_of_both_kinds_count_as_admitted(throttles, errors, estimate):
    capacity = model(throttles=Background(throttles), errors=Background(errors))
    cut(capacity, admitted=50)
    assert capacity.rate.search.estimate == pytest.approx(estimate)


@pytest.mark.parametrize(
    ("in_flight", "pause", "soon"), [(1, 0, False), (12, 0, True), (12, 1, False)]
)
def test_if_either_limit_may_be_the_cause_the_rate_is_tested_soon_unless_that_costs_a_pause(
    in_flight, pause, soon
):
    capacity = limited_to_100(slots=eight_slots(confirmed=False))
    cut(capacity, in_flight=in_flight, pause=pause)
    length = capacity.rate.search.length
    assert length == 16 if soon else length > 100  # a usual cycle lasts for seconds


@pytest.mark.parametrize(("rate", "needed"), [(101, True), (102, False)])
def test_a_refusal_before_the_rate_is_2_percent_over_the_estimate_needs_a_burst(rate, needed):
    assert cut(limited_to_100(rate)) == needed


@pytest.mark.parametrize(("admitted", "needed"), [(79, True), (80, False)])
def test_an_estimate_that_falls_by_over_a_fifth_needs_a_burst(admitted, needed):
    assert cut(limited_to_100(measured=False), admitted) == needed


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_refusal_within_a_confirmed_concurrency_needs_a_burst(confirmed):
    assert cut(model(slots=eight_slots(confirmed)), in_flight=8) == confirmed


@pytest.mark.parametrize(("in_flight", "needed"), [(9, False), (10, True)])
def test_a_refusal_one_slot_over_the_estimated_concurrency_is_not_random(in_flight, needed):
    capacity = limited_to_100(rate=100, measured=False, slots=eight_slots(confirmed=False))
    assert cut(capacity, in_flight=in_flight) == needed


@pytest.mark.parametrize("in_flight", [1, 10])
@pytest.mark.parametrize(("admitted", "needed"), [(0, False), (1, True)])
def test_a_refusal_with_nothing_admitted_since_the_last_cut_is_not_random(
    admitted, needed, in_flight
):
    capacity = limited_to_100(slots=eight_slots(confirmed=False), rate=100)
    assert cut(capacity, admitted, at=0.01, in_flight=in_flight) == needed


@pytest.mark.parametrize(
    ("failed", "measured", "needed"), [(48, False, True), (49, False, False), (49, True, True)]
)
def test_until_the_rate_is_measured_a_third_of_attempts_failing_is_not_random(
    failed, measured, needed
):
    assert cut(limited_to_100(100, measured), admitted=100, failed=failed) == needed


@pytest.mark.parametrize("throttled", [False, True])
def test_an_expected_refusal_proves_the_limit_for_its_kind_of_failure(throttled):
    capacity = limited_to_100()
    cut(capacity, throttled=throttled)
    limits = capacity.throttles.limited_at, capacity.errors.limited_at
    assert limits == ((100, inf) if throttled else (inf, 100))


@pytest.mark.parametrize(
    ("next_burst", "proven", "needed"), [(1000, 800, True), (1001, 800, False), (1001, 801, True)]
)
def test_a_burst_waits_for_its_turn_unless_the_rate_is_under_an_eighth_of_the_proven_limit(
    next_burst, proven, needed
):
    capacity = limited_to_100(next_burst=next_burst, throttles=Background(limited_at=proven))
    assert cut(capacity) == needed


@pytest.mark.parametrize(("round_trip", "decide_at"), [(0.25, 11), (0.001, 10.05)])
def test_a_burst_is_decided_four_round_trips_and_at_least_50_ms_after_it_is_sent(
    round_trip, decide_at
):
    capacity = bursting()
    capacity.follow_burst(2007, 1900, 10, round_trip)
    assert not capacity.burst.sent
    capacity.follow_burst(2008, 1900, 10, round_trip)
    capacity.follow_burst(2008, 1900, decide_at - 0.01, round_trip)
    assert capacity.burst.sent
    capacity.follow_burst(2008, 1900, decide_at, round_trip)
    assert (capacity.burst, capacity.last_cut) == (None, 2008)


def test_a_burst_that_takes_as_long_as_3_paced_attempts_proves_nothing():
    capacity = bursting()
    capacity.follow_burst(2007, 1900, 10.49, 0.25)
    assert capacity.burst
    capacity.follow_burst(2008, 1900, 10.5, 0.25)
    assert (capacity.burst, capacity.rate.search.estimate) == (None, 7)


@pytest.mark.parametrize(("failures", "ended"), [(7, False), (8, True)])
def test_a_burst_ends_early_once_all_of_it_has_failed(failures, ended):
    capacity = bursting()
    capacity.burst.failures = failures
    capacity.follow_burst(2008, 1900, 10, 0.25)
    assert (capacity.burst is None) == ended


def test_a_burst_that_passes_drops_both_limits_and_doubles_the_rate():
    capacity = finish_burst(bursting(), failures=2)
    assert not capacity.limited
    assert (capacity.rate.search.value, capacity.concurrency.search.value) == (12, MAX_SLOTS)
    assert (capacity.rate.since, capacity.rate.admitted) == (11, 1900)


@pytest.mark.parametrize(("confirmed", "resumes_at"), [(False, 400), (True, 12)])
def test_a_burst_that_passes_takes_back_every_cut_unless_a_limit_was_confirmed(
    confirmed, resumes_at
):
    earlier = model(rate=400)
    cut(earlier)
    earlier.rate.confirmed = confirmed
    cut(earlier, admitted=150, at=2)
    capacity = bursting()
    capacity.uncut_rate = earlier.uncut_rate
    assert finish_burst(capacity, failures=2).rate.search.value == resumes_at


def test_tokens_that_refilled_during_the_round_trip_do_not_help_a_burst_to_pass():
    assert finish_burst(bursting(), failures=3).limited  # 5 admitted, less 1.5 tokens, is under 4


@pytest.mark.parametrize("throttled", [False, True])
@pytest.mark.parametrize(("failures", "proven", "next_burst"), [(6, inf, 0), (7, 7, 1932)])
def test_a_refused_burst_proves_the_limit_and_puts_off_the_next_for_32_attempts(
    failures, proven, next_burst, throttled
):
    capacity = finish_burst(bursting(throttled), failures)
    assert (capacity.background(throttled).limited_at, capacity.next_burst) == (proven, next_burst)


def test_with_no_burst_there_is_nothing_to_follow():
    capacity = limited_to_100()
    capacity.follow_burst(2008, 1900, 10, 0.25)
    assert capacity == limited_to_100()
