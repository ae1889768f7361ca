"""How the rate model estimates a token bucket, and when it trusts the estimate."""

import pytest

from letup.core.adaptive.rate import RateModel
from letup.core.adaptive.sample import FailedAttempt, Sample
from letup.core.adaptive.search import Search


def fresh(rate=1000):
    """A model that has seen no refusal."""
    model = RateModel(Search(rate))
    model.restart_count(now=100, admitted=500)
    return model


def known(estimate, burst=10, rate=1000, measured=True, **state):
    """A model with an estimate, whose first refusal came after `burst` attempts at once."""
    search = Search(rate, estimate)
    model = RateModel(search, measured=measured, first_history=[(0, 0), (burst, 0)], **state)
    model.restart_count(now=100, admitted=500, anchored=True)
    return model


def cycle(model, *stretches, pause=0, background=0):
    """Admits each `(attempts, seconds)` in turn, refuses the next, and returns the estimate.

    The allowed rate rises by 5% for each stretch but the first, so that each gets a checkpoint.
    """
    now, admitted = model.since, model.admitted
    for index, (attempts, seconds) in enumerate(stretches):
        model.search.value *= 1.05 if index else 1
        model.started(now, admitted)
        now, admitted = now + seconds, admitted + attempts
    sample = Sample(admitted + 1, now, in_flight=1, first=True, paced=True)
    model.refused(FailedAttempt(sample, admitted, True, pause, 0.01, False), background)
    return model.search.estimate


def next_cycle(model, *stretches, **refusal):
    """A cycle in which the allowed rate has grown far past the estimate."""
    model.search.value = 1000
    return cycle(model, *stretches, **refusal)


def test_a_bucket_of_10_at_50_a_second_is_measured_at_its_second_refusal_and_then_confirmed():
    model = fresh()
    assert (cycle(model, (60, 1)), model.measured, model.confirmed) == (60, False, False)
    assert (next_cycle(model, (100, 2)), model.measured, model.confirmed) == (50, True, False)
    assert (next_cycle(model, (200, 4)), model.measured, model.confirmed) == (50, True, True)


def test_a_first_estimate_is_the_plain_count_since_a_fast_stretch_may_be_the_burst():
    assert cycle(fresh(), (10, 9), (60, 1)) == 7


def test_the_estimate_is_never_above_the_rate_that_was_refused():
    assert cycle(fresh(rate=40), (60, 1)) == 40


def test_the_estimate_is_never_below_one_a_minute():
    assert cycle(fresh(), (1, 600)) == pytest.approx(1 / 60)


@pytest.mark.parametrize("stretch", [(0, 1), (-2, 1), (5, 0)])
def test_with_no_attempts_or_no_time_to_count_the_rate_is_cut_by_a_fifth(stretch):
    model = known(50, rate=100)
    assert cycle(model, stretch, pause=1) == 80
    assert not model.confirmed


@pytest.mark.parametrize(("attempts", "measured"), [(0, False), (1, True)])
def test_a_measurement_needs_an_admitted_attempt_between_the_refusals(attempts, measured):
    model = known(1)
    cycle(model, (attempts, 1))
    assert model.measured == measured


def test_attempts_that_fail_at_any_rate_count_as_admitted():
    assert cycle(fresh(), (40, 1), background=0.2) == 50


def test_the_time_of_a_long_block_is_left_out_of_that_count_only():
    model = known(10, burst=100)
    model.blocked = 8
    assert cycle(model, (100, 10)) == 50
    assert next_cycle(model, (120, 2)) == 60


@pytest.mark.parametrize(
    ("stretch", "estimate"),
    [
        ((10, 2), 5),  # a rise is taken in full
        ((6, 3), 2.5),  # a fall has 4 attempts in 1 s added to it: 10 in 4 s
        ((10, 7), 1.75),  # 14 in 8 s
        ((4, 3), 4 / 3),  # a fall to a third or less is taken in full
        ((1, 10), 1),  # but no further than to a quarter
    ],
)
def test_one_low_count_moves_a_measured_rate_of_4_only_part_of_the_way(stretch, estimate):
    assert cycle(known(4), stretch) == pytest.approx(estimate)


def test_a_count_replaces_an_estimate_that_was_not_measured():
    assert cycle(known(4, measured=False), (1, 10)) == 0.1


@pytest.mark.parametrize(
    ("stretch", "pause", "estimate"),
    [
        ((100, 1), 10, 78),  # 22 of 100 are taken to be the burst
        ((8, 0.1), 10, 20),  # and 6 of 8, which is the most: three quarters
        ((100, 1), 0.25, 80),  # but all 100 in 1.25 s, the pause included, is known to be allowed
        ((5, 0.25), 10, 5),
        ((4, 0.25), 10, 16),  # too few to guess from
    ],
)
def test_a_first_refusal_with_a_pause_takes_a_guessed_burst_off_the_count(stretch, pause, estimate):
    model = fresh()
    assert cycle(model, stretch, pause=pause) == pytest.approx(estimate)
    assert not model.confirmed


@pytest.mark.parametrize(("pause", "estimate"), [(1, 50), (0, 50.25)])
def test_after_an_overflow_the_estimate_is_the_fastest_stretch_less_the_burst(pause, estimate):
    # 110 in 2 s, less the burst of 10. Half a token is added where a refusal brings no pause.
    assert cycle(known(10), (10, 18), (110, 2), pause=pause) == estimate


def test_the_burst_is_what_the_first_cycle_admitted_beyond_the_rate():
    model = fresh()
    cycle(model, (35, 0.5))  # a burst of 10 and 50 a second is the only bucket that fits both
    assert next_cycle(model, (10, 18), (110, 2), pause=1) == pytest.approx(50, abs=0.01)


def test_the_burst_is_at_least_one():
    assert cycle(known(10, burst=0), (10, 18), (101, 2), pause=1) == 50


@pytest.mark.parametrize(("rate", "estimate"), [(1020, 10), (1040, 50)])
def test_a_stretch_begins_only_once_the_rate_has_risen_by_3_percent(rate, estimate):
    model = known(10)
    model.started(100, 500)
    model.search.value = rate
    model.started(110, 510)
    assert cycle(model, (120, 12), pause=1) == estimate


def test_only_the_latest_checkpoints_are_kept():
    model = fresh(rate=0.01)
    for second in range(100):
        model.started(second, admitted=second)
        model.search.value *= 1.05
    assert model.history == [(second, second) for second in range(59, 100)]


def idle_then_60_in_a_second(model, idle):
    """With a burst of 10 this fits 50 a second. The count is 25 if `idle` is 1.4, and 35 if 0.7."""
    return next_cycle(model, (0, idle), (60, 1), pause=1)


def test_an_estimate_far_above_two_counts_in_a_row_is_dropped_as_the_burst_of_a_deeper_bucket():
    model = known(10)
    assert idle_then_60_in_a_second(model, 1.4) == 50
    assert idle_then_60_in_a_second(model, 1.4) < 30


@pytest.mark.parametrize("idles", [(0.7, 1.4), (1.4, 0.7)])
def test_an_estimate_is_kept_if_one_of_the_two_counts_is_within_a_third_of_it(idles):
    model = known(10)
    assert [idle_then_60_in_a_second(model, idle) for idle in idles] == [50, 50]


@pytest.mark.parametrize(
    ("estimate", "stretch", "confirmed"),
    [
        (50, (54, 1), True),
        (50, (55, 1), False),
        (50, (46, 1), True),
        (50, (44, 1), False),
        (5, (5, 1), True),
        (4, (4, 1), False),
    ],
)
def test_a_count_of_over_4_within_a_tenth_of_the_last_confirms_it(estimate, stretch, confirmed):
    model = known(estimate)
    cycle(model, stretch)
    assert model.confirmed == confirmed


@pytest.mark.parametrize(
    ("idle", "pause", "confirmed"), [(0.4, 0.5, True), (0.3, 0.5, False), (0.4, 0, False)]
)
def test_a_rate_fitted_a_tenth_above_the_count_is_confirmed_at_once_if_refusals_bring_a_pause(
    idle, pause, confirmed
):
    # The fit gives 50 a second. The count is 43 with 0.4 s of idling, and 46 with 0.3 s.
    model = known(10)
    cycle(model, (0, idle), (60, 1), pause=pause)
    assert model.confirmed == confirmed


@pytest.mark.parametrize(
    ("burst", "rate", "no_burst"), [(1, 249, True), (2, 249, False), (1, 250, False)]
)
def test_starts_never_come_early_for_a_bucket_of_one_under_250_a_second(burst, rate, no_burst):
    model = known(rate, burst)
    cycle(model, (rate, 1))
    assert model.no_burst == no_burst


@pytest.mark.parametrize(("stretch", "proven"), [((11, 5), 2), ((101, 5), 3), ((1, 5), 0)])
def test_all_but_one_attempt_between_refusals_prove_a_rate_of_up_to_3(stretch, proven):
    model = known(2)
    cycle(model, stretch)
    assert model.proven == proven


def test_a_first_count_proves_no_rate_since_the_bucket_was_not_empty():
    model = fresh()
    cycle(model, (11, 5))
    assert model.proven == 0


def test_the_estimate_does_not_fall_below_a_proven_rate():
    assert cycle(known(2, proven=2), (1, 10)) == 2


@pytest.mark.parametrize(("attempts", "proven"), [(0, 1.4), (1, 1.7), (15, 1.98)])
def test_a_slow_cycle_lowers_the_proven_rate_and_a_short_one_lowers_it_most(attempts, proven):
    model = known(2, proven=2)
    cycle(model, (attempts, 100))
    assert model.proven == pytest.approx(proven)


def test_forgetting_drops_what_was_learned_of_the_bucket_and_keeps_the_count_in_progress():
    model = known(10, burst=1)
    cycle(model, (10, 18), (101, 2), pause=1)
    assert all([model.measured, model.confirmed, model.no_burst, model.proven, model.last_jump])
    model.forget(200)
    assert model == RateModel(Search(200), admitted=611, since=120, anchored=True)
