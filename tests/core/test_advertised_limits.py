"""Token buckets and quotas that a service states in its response headers."""

from math import inf

import pytest

from letup.core.adaptive.models.advertised_bucket import AdvertisedBuckets
from letup.core.adaptive.models.advertised_quota import AdvertisedQuota
from letup.core.adaptive.sample import LimitParams, Sample
from letup.core.verdict import SUCCESS, Bucket, Success


def bucket(remaining, limit=1000, unit="tokens"):
    """A bucket that refills at 100 a second."""
    return Bucket(unit, limit, remaining, (limit - remaining) / 100)


def respond(buckets, serial, *states, at=0, failures=0):
    """Gives `buckets` the response to attempt `serial`, which started at the time `at`."""
    buckets.last_start = at
    buckets.update(states, Sample(serial, at, 1, True, False), failures)
    return buckets


def with_levels(*levels):
    """The buckets after one response for each level, with no time to refill between them."""
    buckets = AdvertisedBuckets()
    for serial, level in enumerate(levels, 1):
        respond(buckets, serial, bucket(level))
    return buckets


def cost(buckets):
    return buckets.models[0].cost


def test_an_attempt_is_taken_to_cost_one_token_until_the_second_response():
    assert with_levels(500).models[0].steady_rate == 100
    assert with_levels(500, 480).models[0].steady_rate == pytest.approx(5)


def test_the_cost_is_the_fall_in_the_level_plus_the_refill_for_each_attempt():
    buckets = respond(AdvertisedBuckets(), 1, bucket(500), at=10)
    respond(buckets, 11, bucket(400), at=12)
    assert cost(buckets) == pytest.approx(30)  # 10 attempts used 100, and the 200 of the refill


def test_a_bucket_does_not_refill_beyond_its_limit():
    assert cost(respond(with_levels(900), 2, bucket(980), at=60)) == pytest.approx(20)


def test_failed_attempts_cost_nothing():
    buckets = respond(AdvertisedBuckets(), 3, bucket(500), failures=2)
    respond(buckets, 13, bucket(400), failures=7)
    assert cost(buckets) == pytest.approx(20)  # 5 of these 10 attempts failed


def test_the_cost_is_an_average_over_attempts_and_not_over_responses():
    buckets = respond(with_levels(500, 490), 5, bucket(410))
    assert cost(buckets) == pytest.approx(22.5)  # 90 tokens for 4 attempts


@pytest.mark.parametrize(("attempts", "expected"), [(32, 3), (64, 4), (100, 4)])
def test_the_cost_is_averaged_over_the_last_64_attempts(attempts, expected):
    buckets = respond(with_levels(900), 101, bucket(700))  # 100 attempts that cost 2
    respond(buckets, 101 + attempts, bucket(700 - 4 * attempts))
    assert cost(buckets) == pytest.approx(expected)


def test_a_late_response_does_not_replace_that_of_a_later_attempt():
    buckets = respond(with_levels(900), 3, bucket(880))
    respond(buckets, 2, bucket(890))
    assert (buckets.models[0].last, cost(buckets)) == (bucket(880), 10)


@pytest.mark.parametrize(("at", "remaining"), [(14.9, 500), (15, 300)])
def test_a_response_that_shows_no_cost_is_read_only_once_the_bucket_had_time_to_fill(at, remaining):
    buckets = respond(AdvertisedBuckets(), 1, bucket(500), at=10)
    respond(buckets, 2, bucket(300), at=at, failures=1)  # so no more attempts count as admitted
    assert (buckets.models[0].last.remaining, cost(buckets)) == (remaining, 1)


def test_a_refund_gives_a_high_rate_and_not_a_negative_one():
    assert with_levels(500, 600).models[0].steady_rate == pytest.approx(100_000)


def test_an_attempt_never_costs_more_than_the_whole_bucket():
    buckets = with_levels(500)
    buckets.models[0].cost = 5000
    assert buckets.models[0].steady_rate == pytest.approx(0.1)


def test_with_no_buckets_there_is_no_limit():
    buckets = AdvertisedBuckets()
    assert (buckets.rate(0), buckets.binding(), buckets.full_at()) == (inf, None, -inf)


@pytest.mark.parametrize(
    ("level", "started_since", "rate"),
    [
        (500, 0, 42),  # the refill, and 10 spare attempts in a quarter of a second
        (500, 5, 22),
        (50, 0, 6),
        (25, 0, 4),  # the 25 tokens that are missing take a quarter of a second
        (0, 0, 2),
        (0, 3, 0.5),  # the refill must first pay for those three
        (500, -1, 42),  # an earlier attempt has failed, which gives nothing back
    ],
)
def test_the_rate_follows_the_predicted_level(level, started_since, rate):
    buckets = with_levels(level + 50, level)  # the refill pays for 2 attempts a second
    assert buckets.rate(2 + started_since) == pytest.approx(rate)


def test_a_nearly_empty_bucket_allows_little_more_than_its_refill_rate():
    assert with_levels(0.5).rate(1) == pytest.approx(104)


def test_the_predicted_level_includes_the_refill_until_the_last_start():
    buckets = with_levels(50, 0)
    buckets.last_start = 5
    assert buckets.rate(2) == pytest.approx(with_levels(550, 500).rate(2))


@pytest.mark.parametrize(("started_since", "reserve"), [(0, 80), (5, 120)])
def test_uneven_costs_keep_a_reserve_that_grows_with_the_attempts_in_flight(started_since, reserve):
    # Costs of 10 and 30 deviate by 10, so those of 4 attempts by 20, and those of 9 by 30.
    uneven = with_levels(540, 530, 500)
    even = with_levels(540 - reserve, 520 - reserve, 500 - reserve)
    assert uneven.rate(3 + started_since) == pytest.approx(even.rate(3 + started_since))


def test_an_error_in_the_average_of_many_attempts_means_a_larger_variance():
    buckets = respond(with_levels(900), 5, bucket(860))  # 4 attempts that average 10
    respond(buckets, 9, bucket(740))  # and 4 that average 30
    assert buckets.models[0].variance == pytest.approx(400)  # an average of 4 deviates half as much


def test_the_variance_is_that_of_all_the_costs():
    assert with_levels(900, 890, 860, 850, 820).models[0].variance == pytest.approx(100)


def test_the_reserve_is_at_most_half_the_bucket():
    buckets = with_levels(900, 900, 700)  # costs of 0 and 200 would need a reserve of 800
    assert buckets.rate(3) == pytest.approx(
        9
    )  # a refill of 1 attempt a second, and 2 spare attempts


def test_the_reserve_is_built_up_at_half_the_steady_rate():
    assert with_levels(60, 50, 20).rate(3) == pytest.approx(2.5)


def test_an_overdrawn_bucket_is_waited_for_but_not_its_reserve():
    # Four more attempts of 20 leave -60 tokens, so the next one needs 0.8 s of refill.
    assert with_levels(60, 50, 20).rate(3 + 4) == pytest.approx(1 / 0.8)


def test_the_emptiest_bucket_sets_the_rate():
    requests, tokens = bucket(40, limit=100, unit="requests"), bucket(100)
    buckets = respond(AdvertisedBuckets(), 1, requests, tokens)
    assert buckets.binding().last == tokens
    assert buckets.rate(1) == pytest.approx(260)  # 100 a second, and 40 spare requests


@pytest.mark.parametrize(("level", "binds"), [(500, True), (501, False)])
def test_a_bucket_is_binding_once_it_is_half_empty(level, binds):
    assert bool(with_levels(level).binding()) == binds


def test_the_buckets_are_full_when_the_last_one_is():
    buckets = respond(AdvertisedBuckets(), 1, bucket(0, limit=100), bucket(500), at=10)
    assert buckets.full_at() == 15


@pytest.mark.parametrize("other", [bucket(500, limit=2000), bucket(500, unit="requests")])
def test_a_bucket_with_another_limit_or_unit_is_another_bucket(other):
    buckets = respond(with_levels(600), 2, other)
    assert [model.last for model in buckets.models] == [bucket(600), other]


@pytest.mark.parametrize(("at", "kept"), [(5, 1), (5.1, 0)])
def test_a_bucket_that_is_no_longer_stated_is_dropped_once_it_is_full(at, kept):
    assert len(respond(with_levels(500), 2, at=at).models) == kept


def test_only_the_16_newest_buckets_are_kept():
    buckets = respond(AdvertisedBuckets(), 1, *(bucket(0, limit) for limit in range(1, 21)))
    assert [model.last.limit for model in buckets.models] == list(range(5, 21))


def quota_after(*responses):
    """The quota after some responses, each of them a serial, a verdict and a time."""
    quota = AdvertisedQuota()
    for response in responses:
        quota.update(*response)
    return quota


def applied(quota, starts, **params):
    params = LimitParams(**params)
    quota.apply(params, starts)
    return params


def test_what_remains_of_a_quota_may_be_spent_at_any_rate():
    quota = quota_after((5, Success(3, 60), 10))
    assert applied(quota, starts=7) == LimitParams(last_serial=8, resets_at=70)


def test_a_spent_quota_pauses_until_its_reset_and_then_allows_one_periods_amount_at_once():
    params = applied(quota_after((5, Success(3, 60), 10), (6, Success(2, 59), 11)), starts=8)
    assert (params.paused_until, params.concurrency) == (70, 4)


def test_a_spent_quota_keeps_a_longer_pause_and_a_lower_concurrency():
    quota = quota_after((5, Success(3, 60), 10))
    params = applied(quota, starts=8, paused_until=100, concurrency=2)
    assert (params.paused_until, params.concurrency) == (100, 2)


@pytest.mark.parametrize(("serial", "last_serial"), [(4, 8), (6, 16)])
def test_only_a_later_attempt_changes_a_quota(serial, last_serial):
    quota = quota_after((5, Success(3, 60), 10), (serial, Success(10, 60), 11))
    assert quota.last_serial == last_serial


@pytest.mark.parametrize(("serial", "period"), [(4, 0), (5, 60)])
def test_the_period_is_known_once_a_quota_has_been_spent_and_renewed(serial, period):
    assert quota_after((1, Success(3, 20), 0), (serial, Success(9, 60), 20)).period == period


def test_the_period_is_the_longest_time_to_a_reset_after_a_renewal():
    quota = quota_after((1, Success(0, 20), 0), (2, Success(0, 60), 20), (3, Success(0, 45), 95))
    assert quota.period == 60


@pytest.mark.parametrize("verdict", [SUCCESS, Success(5), Success(None, 5)])
@pytest.mark.parametrize(("now", "last_serial"), [(59, 4), (60, inf)])
def test_a_response_without_figures_ends_a_quota_at_its_reset(verdict, now, last_serial):
    assert quota_after((1, Success(3, 60), 0), (2, verdict, now)).last_serial == last_serial
