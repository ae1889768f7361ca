"""How a limit that was found is described, and which of its changes are worth an event."""

from math import inf

import pytest

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.report import Announcer, describe
from letup.core.adaptive.sample import LimitChange, Sample
from letup.core.adaptive.search import Search
from letup.core.adaptive.window import WindowModel
from letup.core.verdict import Bucket, Success
from letup.policy import Policy


def estimator(rate=None, slots=None, confirmed=False, **settings):
    """An estimator that has cut its rate or its concurrency to these estimates."""
    it = LimitEstimator.for_policy(Policy(adaptive=True, **settings))
    for model, estimate in (it.capacity.rate, rate), (it.capacity.concurrency, slots):
        if estimate:
            model.search, model.confirmed = Search(estimate, estimate), confirmed
            it.capacity.last_cut = 1
    return it


def respond(it, *verdicts):
    for verdict in verdicts:
        sample = Sample(it.starts + 1, 0, 1, True, False)
        it.started(sample)
        it.ended(sample, verdict, 0, 0)
    return it


def announced(it):
    """An announcer that has seen `it` at the time 10."""
    announcer = Announcer()
    announcer.update(it, 10)
    return announcer


EMPTY_BUCKET = Success(buckets=(Bucket("tokens", 6000, 0, 60),))


def test_the_opening_rate_is_not_reported():
    assert describe(estimator()) == LimitChange(None, None, None)
    assert describe(estimator(concurrency=8)) == LimitChange(8, None, None)


def test_a_limit_is_in_force_before_it_is_named():
    assert describe(estimator(rate=50, slots=8)) == LimitChange(8, 50, None)


def test_a_rate_that_has_reached_the_policys_ceiling_is_not_reported():
    it = estimator(rate=50)
    it.capacity.max_rate = 50
    assert describe(it).rate is None


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (1234, "about 1,200 a second"),
        (1, "about 1 a second"),
        (0.5, "about 30 a minute"),
        (0.01, "about 36 an hour"),
        (0.0001, "about 0.36 an hour"),
    ],
)
def test_a_rate_is_named_with_two_digits_for_the_shortest_period_that_has_a_call(rate, text):
    assert describe(estimator(rate, confirmed=True)) == LimitChange(None, rate, text)


def test_a_connection_limit_is_named_rather_than_a_rate():
    assert describe(estimator(rate=50, slots=8, confirmed=True)).found_limit == "8 at once"


def test_a_queue_is_named_rather_than_a_connection_limit():
    it = estimator(slots=30, confirmed=True)
    it.queueing.limit, it.queueing.workers = 20.5, 11.7
    assert describe(it) == LimitChange(20, None, "slows down above 12 at once")


@pytest.mark.parametrize(
    ("period", "fixed", "text"),
    [
        (1.1, False, "about 600 a second"),
        (60, True, "about 600 a minute, in fixed windows"),
        (53, False, "about 600 a minute"),
        (52.3, False, "about 600 every 52 s"),
        (3600, False, "about 600 an hour"),
    ],
)
def test_a_window_is_named_by_its_amount_and_period(period, fixed, text):
    it = estimator()
    it.window = WindowModel(amount=600, period=period, confirmed=True, fixed=fixed)
    assert describe(it) == LimitChange(None, 600 / period, text)


def test_an_advertised_quota_is_named_once_it_has_been_renewed():
    it = respond(estimator(), Success(0, 20))
    assert describe(it).found_limit is None
    respond(it, Success(599, 60))
    assert describe(it).found_limit == "about 600 a minute, as its headers say"


def test_a_quota_that_is_no_longer_advertised_is_no_longer_named():
    it = respond(estimator(), Success(0, 20), Success(599, 60), Success(598, 0), Success())
    assert describe(it).found_limit is None


@pytest.mark.parametrize(("inferred", "rate"), [(None, 100), (150, 100), (50, 50)])
def test_an_advertised_bucket_gives_the_rate_unless_a_lower_one_was_found(inferred, rate):
    change = describe(respond(estimator(inferred), EMPTY_BUCKET))
    assert change == LimitChange(None, rate, "about 6,000 tokens a minute, as its headers say")


def test_two_limits_are_both_named():
    change = describe(respond(estimator(slots=8, confirmed=True), EMPTY_BUCKET))
    assert change.found_limit == "about 6,000 tokens a minute, as its headers say; 8 at once"


def test_nothing_is_announced_or_delayed_before_a_limit_is_met():
    announcer = Announcer()
    assert not announcer.update(estimator(concurrency=8), 10)
    assert announcer.update(estimator(rate=50), 10)
    assert announcer.last == LimitChange(None, 50, None)


def test_a_limit_that_came_without_a_refusal_is_announced():
    queueing = estimator()
    queueing.queueing.limit = 10
    assert announced(queueing).last.concurrency == 10
    assert announced(respond(estimator(), EMPTY_BUCKET)).last.rate == 100
    renewed = respond(estimator(), Success(0, 20), Success(599, 60))
    assert announced(renewed).last.found_limit == "about 600 a minute, as its headers say"


def test_the_end_of_a_limit_that_came_without_a_refusal_is_announced():
    it = estimator()
    it.queueing.limit = 10
    announcer = announced(it)
    it.queueing.limit = inf
    assert announcer.update(it, 20)
    assert announcer.last == LimitChange(None, None, None)


@pytest.mark.parametrize(("now", "event"), [(10.9, False), (11, True)])
def test_events_are_at_least_a_second_apart(now, event):
    assert announced(estimator(rate=60)).update(estimator(rate=10), now) == event


@pytest.mark.parametrize(
    ("rate", "event"), [(39, True), (40, False), (90, False), (91, True), (inf, True)]
)
def test_a_rate_is_announced_again_when_it_moves_by_more_than_half(rate, event):
    assert announced(estimator(rate=60)).update(estimator(rate), 20) == event


@pytest.mark.parametrize(
    ("before", "after", "event"), [(12, 7, True), (12, 8, False), (1, 2, False), (1, 3, True)]
)
def test_a_concurrency_that_moves_is_announced_unless_one_more_is_being_tested(
    before, after, event
):
    assert announced(estimator(slots=before)).update(estimator(slots=after), 20) == event


@pytest.mark.parametrize(("slots", "event"), [(7, True), (8, False)])
def test_the_first_cut_of_the_concurrency_is_compared_with_the_policys(slots, event):
    assert Announcer().update(estimator(slots=slots, concurrency=12), 0) == event


def test_a_limit_is_announced_when_it_is_first_named():
    announcer = announced(estimator(rate=50))
    assert announcer.update(estimator(rate=50, confirmed=True), 20)
    assert not announcer.update(estimator(rate=55, confirmed=True), 30)
    assert announcer.last.found_limit == "about 50 a second"
