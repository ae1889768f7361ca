from math import inf

import pytest

from letup.core.adaptive.background import Background, ProbeBurst


def failures_until_overload(background, every=1, limited=True):
    """Fails one attempt in `every`. Returns how many failures that took, or None after 200."""
    for count in range(1, 201):
        if background.exceeded(background.last_serial + every, limited):
            return count
    return None


def burst_with(failures, refilled=0):
    return ProbeBurst(0, throttled=True, decide_at=0, refilled=refilled, failures=failures)


@pytest.mark.parametrize(("share", "run"), [(0, 2.94), (0.01, 2.94), (0.1, 5)])
def test_a_run_may_be_chance_until_its_odds_are_1_in_100_000(share, run):
    assert Background(share).longest_run == pytest.approx(run, abs=0.01)


# A failure multiplies the odds of overload by 6.4 with no background, by 4.15 with a background of
# 10%, and by 1.35 with one of 50%. Overload takes odds of 33 under a known limit. With no limit it
# takes 245, or 60,000 if there is a background.
@pytest.mark.parametrize(
    ("share", "limited", "failures"),
    [(0, True, 2), (0, False, 3), (0.1, True, 3), (0.1, False, 8), (0.5, True, 12)],
)
def test_more_failures_in_a_row_are_needed_with_a_background_or_with_no_known_limit(
    share, limited, failures
):
    assert failures_until_overload(Background(share), limited=limited) == failures


@pytest.mark.parametrize(
    ("share", "every", "overload"),
    [
        (0, 16, True),
        (0, 17, False),
        (0.1, 4, True),
        (0.1, 5, False),
        (0.5, 1, True),
        (0.5, 2, False),
    ],
)
def test_steady_failures_are_overload_only_well_above_the_background(share, every, overload):
    assert bool(failures_until_overload(Background(share), every)) == overload


def test_a_long_time_without_failures_does_not_delay_the_detection_of_overload():
    background = Background()
    assert [background.exceeded(serial, True) for serial in (1000, 1001)] == [False, True]


def test_failures_that_arrive_late_restore_the_background_and_are_no_overload():
    background = Background(0.2)
    background.exceeded(50, True)  # the first response of 50 in flight
    assert background.share == 0.1
    assert not any(background.exceeded(serial, True) for serial in range(5, 50, 5))
    assert (background.share, background.failures) == (0.2, 10)


def test_failures_that_arrive_out_of_order_count_each_attempt_once():
    background = Background()
    for serial in (10, 9, 11):
        background.exceeded(serial, limited=True)
    in_order = Background()
    for serial in (10, 11, 12):
        in_order.exceeded(serial, limited=True)
    assert background.last_serial == 11
    assert (background.attempts, background.score) == (in_order.attempts, in_order.score)


def test_the_counts_settle_at_the_last_40_failures():
    background = Background(share=0.1)
    failures_until_overload(background, every=10)
    assert (background.failures, background.attempts) == pytest.approx((40, 400), rel=0.01)


@pytest.mark.parametrize(
    ("share", "successes", "after"),
    [(0.25, 24, 0.25), (0.25, 25, 0.125), (0.02, 301, 0)],
)
def test_the_share_halves_after_over_6_missing_failures_and_ends_at_2_percent(
    share, successes, after
):
    background = Background(share)
    background.exceeded(successes + 1, limited=True)
    assert background.share == after


@pytest.mark.parametrize(("attempts", "after"), [(200, 0.1), (440, 0.092), (2000, 0.05)])
def test_a_long_run_of_successes_lowers_the_share_no_further_than_the_counts_show(attempts, after):
    background = Background(0.1, attempts, failures=40)
    background.exceeded(70, limited=True)
    assert background.share == pytest.approx(after, abs=0.0005)


def test_a_cut_discards_the_evidence_of_overload():
    background = Background(share=0.5)
    assert failures_until_overload(background) == 12
    background.needs_burst(50, unexpected=False, measured=False)
    assert failures_until_overload(background) == 12


@pytest.mark.parametrize("unexpected", [False, True])
def test_with_no_proven_limit_only_an_unexpected_cut_needs_a_burst(unexpected):
    assert Background().needs_burst(50, unexpected, measured=True) == unexpected


@pytest.mark.parametrize("unexpected", [False, True])
@pytest.mark.parametrize(("rate", "needed"), [(69, True), (70, False)])
def test_a_cut_to_under_70_percent_of_a_proven_limit_needs_a_burst(rate, needed, unexpected):
    assert Background(limited_at=100).needs_burst(rate, unexpected, measured=True) == needed


def test_the_first_measured_cut_proves_a_limit_and_later_ones_do_not_move_it():
    background = Background()
    limits = []
    for rate, measured in [(200, False), (100, True), (80, True)]:
        background.needs_burst(rate, unexpected=False, measured=measured)
        limits.append(background.limited_at)
    assert limits == [inf, 100, 100]


@pytest.mark.parametrize(
    ("share", "unexpected", "counts"),
    [(0, False, (0, 0)), (0, True, (50, 5)), (0.1, False, (50, 5))],
)
def test_failures_that_a_limit_explains_are_forgotten_unless_there_is_a_background(
    share, unexpected, counts
):
    background = Background(share, attempts=50, failures=5, limited_at=100)
    background.needs_burst(100, unexpected, measured=True)
    assert (background.attempts, background.failures) == counts


@pytest.mark.parametrize(("refilled", "most"), [(0, 4), (2, 2), (10, 0)])
def test_a_burst_passes_if_half_of_it_is_admitted_beyond_what_a_bucket_refilled(refilled, most):
    assert Background().explains_burst(50, burst_with(most, refilled))
    assert not Background().explains_burst(50, burst_with(most + 1, refilled))


@pytest.mark.parametrize(
    ("of_100", "of_8", "share"),
    [(20, 2, 0.23), (50, 1, 3 / 8), (90, 4, 0.6)],
    ids=["15% over the observed share", "at most 2 more than the burst had", "at most 60%"],
)
def test_a_burst_that_passes_sets_the_share_and_drops_the_limit(of_100, of_8, share):
    background = Background(attempts=99, failures=of_100, limited_at=100)
    background.explains_burst(50, burst_with(of_8))
    assert (background.share, background.limited_at) == (pytest.approx(share), inf)


@pytest.mark.parametrize(("failures", "limited_at"), [(6, 100), (7, 50), (8, 50)])
def test_a_burst_with_one_success_at_most_proves_the_limit(failures, limited_at):
    background = Background(limited_at=100)
    background.explains_burst(50, burst_with(failures))
    assert (background.share, background.limited_at) == (0, limited_at)
