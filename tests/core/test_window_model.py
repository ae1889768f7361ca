"""The quota in these tests is 100 attempts in 100 s. Times and counts are from a burst's start."""

from dataclasses import replace
from math import inf

import pytest

from letup.core.adaptive.sample import LimitParams
from letup.core.adaptive.window import WindowModel

OPENED, BASE = 1000, 500


def suspected(**changes):
    """A window that has been seen once."""
    window = WindowModel(amount=100, period=100, first_period=100, opened=OPENED, base=BASE)
    return replace(window, **changes)


def confirmed(**changes):
    window = suspected(confirmed=True, last_amount=100, bursts_until_test=5)
    return replace(window, **changes)


def burst(window, used=100, took=10, refused_at=-inf, reopens=100):
    """Ends the current burst, and starts the next one at `reopens`."""
    start = window.opened
    window.reopened(start + reopens, window.base + used, start + took, start + refused_at)
    return window


def refusal(window, at, used=100, since=10, usual_gap=2):
    """The wait before the next probe."""
    return window.refused(window.opened + at, window.base + used, window.opened + since, usual_gap)


def applied(window, rate=inf, failures=0):
    params = LimitParams(rate)
    window.apply(params, failures)
    return params


@pytest.mark.parametrize(("used", "spent"), [(85, False), (86, True), (114, True), (115, False)])
def test_a_refusal_is_expected_within_15_percent_of_the_amount(used, spent):
    assert suspected().is_spent(BASE + used) == spent


def test_a_window_is_confirmed_by_its_second_burst():
    window = burst(WindowModel(opened=OPENED, base=BASE), refused_at=90)
    assert not window.confirmed
    burst(window, refused_at=90)
    assert window.confirmed
    assert (window.amount, window.period, window.too_short) == (100, 100, 90)
    assert (window.opened, window.base) == (OPENED + 200, BASE + 200)


def test_a_different_amount_confirms_nothing_and_replaces_the_first():
    window = burst(suspected(), used=50, reopens=30)
    assert not window.confirmed
    assert not window.halving
    assert (window.amount, window.period, window.first_period) == (50, 30, 30)


@pytest.mark.parametrize(("used", "amount"), [(4, 0), (5, 5)])
def test_four_attempts_are_too_few_to_be_a_quota(used, amount):
    assert burst(suspected(), used).amount == amount


@pytest.mark.parametrize(("period", "is_window"), [(0.5, False), (0.6, True)])
def test_a_period_must_be_over_half_a_second(period, is_window):
    assert burst(suspected(), took=0.1, reopens=period).confirmed == is_window


@pytest.mark.parametrize(("first_wait", "fixed"), [(79, True), (80, False)])
def test_a_window_is_fixed_if_it_once_reopened_a_fifth_early(first_wait, fixed):
    assert burst(suspected(period=first_wait), refused_at=100, reopens=101).fixed == fixed


def test_a_fixed_window_is_not_halved_and_its_amount_is_tested_after_8_bursts():
    window = burst(suspected(period=30), refused_at=99)
    assert (window.halving, window.bursts_until_test) == (False, 8)


def test_any_other_window_is_halved_before_its_amount_is_tested():
    window = burst(suspected(), refused_at=99)
    assert (window.halving, window.bursts_until_test) == (True, inf)


@pytest.mark.parametrize(
    ("took", "rate"),
    [(10, 10), (1, 12), (80, 2)],
    ids=["as before", "over a twelfth of the period at least", "over half of the period at most"],
)
def test_a_burst_is_paced(took, rate):
    assert applied(burst(suspected(), took=took)).rate == pytest.approx(rate)


def test_a_lower_rate_from_another_model_holds():
    assert applied(confirmed(), rate=1).rate == 1


def test_a_burst_stops_at_the_amount_and_failures_do_not_count_towards_it():
    params = applied(confirmed(too_short=99, bursts_until_test=1), failures=7)
    assert (params.last_serial, params.resets_at) == (BASE + 107, OPENED + 100)


@pytest.mark.parametrize(("used", "ends"), [(99, False), (100, True)])
def test_a_burst_ends_when_the_amount_is_used(used, ends):
    assert confirmed(bursts_until_test=1).ends_burst(OPENED + 10, BASE + used) == ends


def test_a_burst_that_tests_the_amount_is_not_stopped():
    window = burst(confirmed(bursts_until_test=1))
    assert window.bursts_until_test == 0
    assert applied(window).last_serial == inf
    assert not window.ends_burst(window.opened + 10, window.base + 100)
    assert window.confirmed


@pytest.mark.parametrize(("took", "kept"), [(89, True), (90, False)])
def test_a_window_is_dropped_if_its_amount_lasts_nine_tenths_of_the_period(took, kept):
    window = confirmed()
    assert window.ends_burst(OPENED + took, BASE + 100) == kept
    assert window.confirmed == kept


@pytest.mark.parametrize(("now", "probe"), [(10, 80), (80, 90), (96, 98)])
def test_a_probe_bisects_the_time_in_which_the_period_may_end(now, probe):
    assert confirmed(too_short=60).next_probe(OPENED + now) == OPENED + probe


def test_the_last_3_percent_of_the_period_are_not_bisected():
    assert confirmed().next_probe(OPENED + 97) == OPENED + 100


@pytest.mark.parametrize(("now", "probe"), [(100, 101.5), (102, 104), (110, 120)])
def test_probes_back_off_after_the_period_should_have_ended(now, probe):
    assert confirmed().next_probe(OPENED + now) == OPENED + probe


@pytest.mark.parametrize(("period", "probe"), [(100, 50), (1.5, 1), (0.75, 0.75)])
def test_halving_probes_at_half_the_period_but_not_under_a_second(period, probe):
    assert confirmed(halving=True, period=period).next_probe(OPENED) == OPENED + probe


def test_bisection_follows_a_refusal_at_half_the_period():
    assert confirmed(halving=True).next_probe(OPENED + 50) == OPENED + 75


def test_with_no_amount_a_refusal_is_followed_by_the_usual_gap():
    assert refusal(suspected(amount=0), at=20) == 2


@pytest.mark.parametrize(("used", "wait"), [(49, 2), (50, 40)])
def test_a_refusal_is_due_to_the_window_once_half_of_the_amount_is_used(used, wait):
    assert refusal(confirmed(), at=20, used=used) == wait


@pytest.mark.parametrize(("at", "wait"), [(100, 1.5), (101, 1), (150, 1)])
def test_once_a_window_is_overdue_no_wait_is_over_the_usual_gap(at, wait):
    assert refusal(confirmed(), at, usual_gap=1) == wait


@pytest.mark.parametrize(("at", "wait"), [(13, 2), (14, 6), (150, 2)])
def test_a_suspected_window_triples_the_gap_from_3_percent_of_its_period_until_its_end(at, wait):
    assert refusal(suspected(), at, since=10) == wait


@pytest.mark.parametrize("window", [suspected, confirmed])
def test_a_probe_that_the_window_plans_comes_before_a_longer_usual_gap(window):
    assert refusal(window(), at=110, usual_gap=60) == 10


def test_a_probe_that_is_admitted_early_shortens_the_period():
    window = burst(confirmed(too_short=90), reopens=50)
    assert (window.period, window.too_short) == (50, 50)


def test_a_burst_that_starts_late_leaves_the_period_alone():
    window = burst(confirmed(too_short=90), reopens=300)
    assert (window.period, window.too_short, window.confirmed) == (100, 90, True)


def test_a_halving_is_taken_back_if_the_early_burst_is_short_of_the_amount():
    window = burst(confirmed(halving=True), reopens=50)
    assert refusal(window, at=10, used=5) == 20  # halfway from 60 s to the first period's end
    assert (window.opened, window.period) == (OPENED, 100)
    assert window.base == BASE + 5  # so that the amount is used up exactly


def test_a_halving_holds_once_the_early_burst_has_had_the_whole_amount():
    window = burst(confirmed(halving=True), reopens=50)
    refusal(window, at=10, used=100)
    refusal(window, at=11, used=99)  # an attempt that was in flight is refused too
    assert (window.opened, window.period) == (OPENED + 50, 50)


@pytest.mark.parametrize(("refused_at", "period"), [(1, 101), (10, 103)])
def test_a_burst_that_began_too_soon_adds_up_to_3_percent_to_the_period(refused_at, period):
    window = confirmed()
    window.began_too_soon(OPENED + refused_at)
    assert (window.period, window.too_short) == (period, period)
    assert window.opened == OPENED + refused_at


@pytest.mark.parametrize(
    ("halving", "reopens", "kept"),
    [(False, 200, True), (False, 201, False), (True, 150, True), (True, 151, False)],
)
def test_a_block_of_over_two_periods_or_one_and_a_half_while_halving_drops_the_window(
    halving, reopens, kept
):
    assert burst(confirmed(halving=halving), refused_at=99, reopens=reopens).confirmed == kept


@pytest.mark.parametrize(("period", "kept"), [(74, True), (75, False)])
def test_a_period_that_has_been_shortened_by_over_a_quarter_survives_a_long_block(period, kept):
    assert burst(confirmed(period=period), refused_at=290, reopens=300).confirmed == kept


def test_a_penalty_ends_the_halving_and_puts_off_the_next_test_for_20_times_its_length():
    window = burst(confirmed(period=10, halving=True), refused_at=95, reopens=100)
    assert (window.period, window.too_short, window.halving) == (10, 10, False)
    assert window.bursts_until_test == 200  # 2000 s


def test_a_long_block_that_no_halving_caused_lengthens_the_period_by_half():
    window = burst(confirmed(period=10), refused_at=95, reopens=100)
    assert (window.period, window.too_short) == (15, 15)


@pytest.mark.parametrize("period", [1, 100])
def test_the_amount_rises_after_one_burst(period):
    window = confirmed(period=period)
    assert burst(window, 150, took=0.1, refused_at=period / 2, reopens=period).amount == 150


def test_the_amount_falls_only_after_two_short_bursts():
    window = confirmed()
    assert [burst(window, used, refused_at=99).amount for used in (70, 60)] == [100, 70]


@pytest.mark.parametrize(("second", "amount"), [(90, 90), (110, 100)])
def test_the_smaller_of_the_first_two_bursts_counts_as_a_short_one(second, amount):
    window = burst(suspected(), second, refused_at=99)
    assert burst(window, used=80, refused_at=99).amount == amount


@pytest.mark.parametrize(("used", "kept"), [(49, False), (50, True)])
def test_two_bursts_of_under_half_the_amount_drop_the_window(used, kept):
    window = confirmed()
    assert burst(window, used, refused_at=99).confirmed
    assert burst(window, used, refused_at=99).confirmed == kept


@pytest.mark.parametrize(
    ("used", "took", "halving"), [(99, 49, True), (100, 49, False), (99, 50, False)]
)
def test_a_refusal_ends_the_halving_unless_it_cut_a_burst_short_before_half_time(
    used, took, halving
):
    assert burst(confirmed(halving=True), used, took, refused_at=50).halving == halving


def test_a_short_burst_does_not_restart_the_halving():
    assert not burst(confirmed(), used=99, refused_at=50).halving


@pytest.mark.parametrize(
    ("refused_at", "reopens", "too_short", "period"),
    [(80, 90, 80, 90), (20, 110, 60, 100), (100, 120, 100, 103), (20, 50, 50, 50)],
    ids=["both narrow", "nothing new", "3% after a late refusal", "sooner than seemed possible"],
)
def test_the_last_refusal_and_the_admitted_probe_bound_the_period(
    refused_at, reopens, too_short, period
):
    window = burst(confirmed(too_short=60), refused_at=refused_at, reopens=reopens)
    assert (window.too_short, window.period) == pytest.approx((too_short, period))


@pytest.mark.parametrize(("amount", "bursts"), [(100, 8), (6, 16)])
def test_the_amount_is_tested_again_after_8_bursts_and_96_attempts(amount, bursts):
    window = burst(confirmed(amount=amount, last_amount=amount), amount, refused_at=99)
    assert window.bursts_until_test == bursts
