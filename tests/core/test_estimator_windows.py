"""How the estimator finds a quota per period that the service does not state, and keeps to it."""

import pytest

from letup.core.adaptive.window import WindowModel
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT, Success, Throttled
from tests.rig.estimator import Driver, blocked


def windowed(used, confirmed=True, **fields):
    """A driver that has `used` some of a window of 20 in 10 s, which opened at 100 s.

    An error and 5 successes came earlier, so the window's first attempt has serial 7.
    """
    driver = Driver()
    driver.attempt(TRANSIENT, at=50)
    driver.attempt(SUCCESS, times=5)
    driver.estimator.window = WindowModel(
        amount=20, last_amount=20, period=10, too_short=10, confirmed=confirmed, **fields
    )
    driver.attempt(SUCCESS, at=100, times=used)
    return driver


def refuse_until(driver, last_refusal, admitted_at):
    """Refuses three attempts now and a probe later, and then admits a probe."""
    driver.attempt(THROTTLED, times=3)
    driver.attempt(THROTTLED, at=last_refusal)
    driver.attempt(SUCCESS, at=admitted_at)
    return driver.estimator.window


def test_a_window_is_confirmed_when_the_same_amount_is_admitted_twice():
    driver = Driver()
    driver.attempt(SUCCESS, at=100, times=20)
    driver.now = 101
    window = refuse_until(driver, 109, admitted_at=110)
    assert (window.amount, window.period, window.confirmed) == (20, 10, False)
    driver.attempt(SUCCESS, times=19)
    driver.now = 112
    refuse_until(driver, 119, admitted_at=120)
    assert (window.amount, window.period, window.confirmed) == (20, 10, True)
    assert window.burst_rate == 10  # 20 attempts in 2 s


def test_a_burst_stops_at_the_amount_and_waits_for_the_next_period():
    driver = windowed(used=19, bursts_until_test=5)
    assert (driver.held_until, driver.params.last_serial) == (None, 26)
    assert not driver.estimator.block
    driver.attempt(SUCCESS, at=101)
    assert driver.held_until == 110
    driver.attempt(SUCCESS, at=110)
    assert (driver.held_until, driver.params.last_serial, driver.params.resets_at) == (
        None,
        46,
        120,
    )


def test_an_unconfirmed_window_holds_nothing_back():
    assert windowed(used=20, confirmed=False, bursts_until_test=5).held_until is None


def test_an_advertised_quota_overrides_the_window():
    driver = windowed(used=1, bursts_until_test=5)
    driver.attempt(Success(remaining=100, reset=60))
    assert (driver.params.last_serial, driver.params.resets_at) == (108, 160)


def test_a_failure_of_a_bursts_last_attempt_makes_room_for_one_more():
    driver = windowed(used=19, bursts_until_test=5)
    driver.attempt(TRANSIENT)
    assert driver.held_until is None
    driver.attempt(SUCCESS)
    assert driver.held_until == 110


def test_a_refused_probe_after_a_planned_wait_keeps_the_block():
    driver = windowed(used=20, bursts_until_test=5)
    driver.attempt(THROTTLED, at=110)
    driver.attempt(THROTTLED, at=111)
    assert driver.held_until == 112  # as long again as the period is overdue
    assert driver.estimator.block.since == 100


@pytest.mark.parametrize(
    ("confirmed", "at", "opened"), [(True, 110, 100), (True, 110.5, 110.5), (False, 105, 105)]
)
def test_an_attempt_after_idle_time_opens_a_window_unless_one_is_open(confirmed, at, opened):
    driver = windowed(used=5, confirmed=confirmed)
    driver.start(at=at)
    assert driver.estimator.window.opened == opened


@pytest.mark.parametrize(
    ("verdict", "times", "confirmed", "blocks"),
    [
        (THROTTLED, 1, True, True),
        (THROTTLED, 1, False, False),
        (THROTTLED, 2, False, True),
        (TRANSIENT, 1, True, False),
        (TRANSIENT, 2, True, True),
    ],
)
def test_at_the_amount_two_failures_block_or_one_429_if_the_window_is_confirmed(
    verdict, times, confirmed, blocks
):
    driver = windowed(used=20, confirmed=confirmed)
    driver.attempt(verdict, times=times)
    assert (bool(driver.held_until), driver.estimate) == (blocks, 0)


def test_one_429_at_the_amount_cuts_the_rate_if_a_rate_limit_is_known_too():
    driver = windowed(used=20)
    driver.set_rate(12, estimate=10)
    driver.attempt(THROTTLED, at=102)
    assert driver.params.rate < 10
    assert not driver.estimator.block


@pytest.mark.parametrize(("verdict", "held_until"), [(THROTTLED, None), (Throttled(5), 105)])
def test_a_429_at_the_amount_may_be_chance_unless_it_has_retry_after(verdict, held_until):
    driver = windowed(used=20)
    driver.capacity.throttles.share = 0.1
    driver.attempt(verdict)
    assert driver.held_until == held_until


@pytest.mark.parametrize(("confirmed", "cuts"), [(True, False), (False, True)])
def test_a_confirmed_window_explains_a_block_before_its_amount(confirmed, cuts):
    driver = windowed(used=10, confirmed=confirmed)
    driver.attempt(THROTTLED, at=101, times=3)
    assert driver.held_until
    assert bool(driver.estimate) == cuts


@pytest.mark.parametrize(("used", "held_until"), [(10, 110), (9, 100.005)])
def test_a_block_after_half_the_amount_waits_for_the_next_period(used, held_until):
    driver = windowed(used)
    driver.attempt(THROTTLED, times=3)
    assert driver.held_until == pytest.approx(held_until)


def test_a_block_that_a_window_explains_keeps_the_rate_limit_and_restarts_its_count():
    driver = windowed(used=20)
    driver.set_rate(12, estimate=10)
    driver.attempt(Throttled(9), at=101)
    driver.attempt(SUCCESS, at=110)
    rate = driver.capacity.rate
    assert (driver.estimate, rate.since, rate.admitted) == (10, 110, 25)


@pytest.mark.parametrize(
    ("used", "admitted_at", "reopens"), [(10, 103.5, True), (9, 103.5, False), (10, 103, False)]
)
def test_a_short_block_ends_a_window_after_half_its_amount_and_30_percent_of_its_period(
    used, admitted_at, reopens
):
    driver = windowed(used)
    window = refuse_until(driver, 100, admitted_at)
    assert window.opened == (admitted_at if reopens else 100)
    assert window.confirmed


@pytest.mark.parametrize(
    ("admitted_at", "opened", "period"),
    [(100.25, 100.25, 10.25), (102.25, 102.25, 10.3), (102.5, 100, 10)],
)
def test_a_short_block_in_the_first_quarter_of_a_period_means_that_the_burst_began_too_soon(
    admitted_at, opened, period
):
    window = refuse_until(windowed(used=2), 100, admitted_at)
    assert (window.opened, window.period, window.confirmed) == (opened, pytest.approx(period), True)


@pytest.mark.parametrize(("admitted_at", "opened"), [(109, 100), (109.5, 109.5)])
def test_a_long_block_after_a_few_attempts_ends_a_window_only_near_its_period(admitted_at, opened):
    window = refuse_until(windowed(used=8), 108.5, admitted_at)
    assert (window.opened, window.confirmed) == (opened, True)


@pytest.mark.parametrize(("last_refusal", "period"), [(110, 10), (110.5, 15)])
def test_a_block_that_outlasts_the_period_lengthens_it_however_few_were_admitted(
    last_refusal, period
):
    assert refuse_until(windowed(used=2), last_refusal, admitted_at=170).period == period


@pytest.mark.parametrize(("admitted_at", "amount"), [(100.5, 10), (101, 0)])
def test_a_short_block_within_2_s_of_the_first_attempt_may_end_a_short_window(admitted_at, amount):
    driver = blocked()
    driver.attempt(SUCCESS, at=admitted_at)
    window = driver.estimator.window
    assert (window.amount, window.confirmed) == (amount, False)


def test_the_same_amount_twice_confirms_no_window_if_the_block_was_short():
    window = refuse_until(windowed(used=20, confirmed=False), 100, admitted_at=105)
    assert (window.opened, window.confirmed) == (105, False)
