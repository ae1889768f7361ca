"""A batch against each kind of limiter, with the guard told nothing, in virtual time."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random
from statistics import median, quantiles

import pytest

from letup.policy import Policy
from letup.simulation.servers.limiters import (
    ConnectionLimit,
    FixedWindow,
    RandomRefusals,
    ServerBucket,
    ServerLimiter,
)
from tests.rig.limiters import BULK, Row, measure, run, server, table
from tests.rig.periods import SECOND

pytestmark = pytest.mark.slow


class Outage(ServerLimiter):
    def __init__(self, start, end):
        self.start, self.end = start, end

    def wait(self, now):
        return self.end - now if now >= self.start else 0


def model(*limiters, latency=0.05, kind="bucket", **figures):
    built = server(kind, latency, **figures).build(Random(0))
    built.limiters = limiters
    return built


@pytest.mark.parametrize("name", table(0))
def test_a_batch_finishes_at_the_limit(name):
    row = table(0)[name]
    result, time = measure(row, 0)
    assert result.lost == 0
    assert time <= row.time
    assert result.refused <= row.refused


@pytest.mark.parametrize(
    ("spec", "calls"),
    [
        (server("window", 0.2, capacity=1000 / 3600, period=3600), 8000),
        (server("window", 0.1, capacity=10, period=10), 3000),
        (server("sliding", 0.1, capacity=10, period=10), 3000),
        (server("window", 3, capacity=10, period=60), 4800),
        (server("bucket", 3, capacity=5, bucket=10), 1000),
        (server("bucket", 0.05, capacity=50, bucket=10, retry_after=1), 3000),
        (server("bucket", 0.001, capacity=1000, bucket=20), 5000),
        (server("connections", 0.5, connections=40), 6000),
        (server("connections", 0.2, connections=8, capacity=20, bucket=10), 1500),
        (server("connections", 0.2, connections=8, capacity=100, bucket=10), 3000),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_other_periods_latencies_and_pairs_of_limits(spec, calls):
    result, time = measure(Row(spec, calls), 0)
    assert result.lost == 0
    assert time <= 1.25
    assert result.refused <= 0.07


def test_a_window_of_a_second_whose_refusals_each_cost_a_second():
    row = Row(server("window-retry-after", 0.05, capacity=60, period=1), 3000)
    assert median(measure(row, seed)[1] for seed in range(5)) < 1.3


@pytest.mark.parametrize(("name", "most"), [("window, ban", 2), ("no limit, 10% get 503", 1.08)])
def test_where_chance_matters_most_batches_are_on_time(name, most):
    """A ban may come early in a burst, and a lucky run may make random failures look like load."""
    times = [measure(table(seed)[name], seed)[1] for seed in range(2, 13)]
    assert median(times) <= most


def test_a_rate_of_three_a_minute():
    result, time = measure(Row(server("bucket", 0.3, capacity=0.05, bucket=2), 300), 0)
    assert (result.lost, result.guards[0].rate) == (0, pytest.approx(0.05, rel=0.15))
    assert time < 1.1
    assert result.refused < 0.15


def test_the_search_for_a_slow_bucket_is_not_taken_for_random_failures():
    refused = [measure(table(seed)["bucket, 20 a minute"], seed)[0].refused for seed in range(12)]
    assert median(refused) < 0.12
    assert max(refused) < 0.3


def test_a_rate_under_a_quota_per_minute():
    result = run(model(ServerBucket(30, 5), FixedWindow(600, 60, 45), latency=0.2), 4750)
    assert result.lost == 0
    assert result.seconds < 45 + 6 * 60 + 35
    assert result.refused < 0.05


def test_a_server_that_queues_until_the_timeout_loses_nothing():
    queue = server("queue", 0.25, connections=5).build(Random(0))
    queue.gateway_timeout = float("inf")
    result = run(queue, 2000, policy=BULK.replace(timeout=2))
    assert result.lost == 0
    assert result.seconds < 1.1 * 100
    assert result.refused < 0.05


def test_a_server_that_only_slows_down_is_not_sent_more_than_it_can_use():
    queue = server("queue", 0.5, connections=8).build(Random(0))
    queue.gateway_timeout = float("inf")
    result = run(queue, 3000)
    assert result.seconds < 1.05 * 3000 / 16
    assert result.guards[0].limit <= 24
    assert result.guards[0].adaptive.estimator.learned().slots in (7, 8, 9)


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        (server("bucket-503", 0.05, capacity=50, bucket=10), "about 50 a second"),
        (server("connections-503", 0.2, connections=8), "8 at once"),
        (server("sliding", 0.2, capacity=10, period=60), "about 600 a minute"),
        (server("sliding", 0.2, capacity=10, period=10), "about 100 every 10 s"),
        (
            server("window-headers", 0.2, capacity=10, period=60),
            "about 600 a minute, as its headers say",
        ),
        (server("random-429", 0.2), None),
        (server("random-503", 0.2), None),
        (server("uneven", 1), None),
        (server("slower", 0.2), None),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_it_says_what_it_found_and_no_more(spec, found):
    assert run(spec.build(Random(0)), 3000).guards[0].found_limit == found


@pytest.mark.parametrize(("calls", "found"), [(900, None), (4800, "about 600 a minute")])
def test_a_fixed_window_is_named_only_once_it_has_repeated(calls, found):
    result = run(model(FixedWindow(600, 60, 20)), calls)
    assert result.guards[0].found_limit == found


@pytest.mark.parametrize("kind", ["bucket", "bucket-503"])
@pytest.mark.parametrize(
    ("limiter", "capacity"),
    [
        (lambda: ServerBucket(1e9), 1280),
        (lambda: ServerBucket(50, 10), 50),
        (lambda: ConnectionLimit(8), 160),
    ],
    ids=["no limit", "rate", "connections"],
)
def test_an_outage_loses_nothing_and_leaves_the_limit_as_it_was(limiter, capacity, kind):
    result = run(model(Outage(3, 33), limiter(), kind=kind), 15 * capacity)
    assert result.lost == 0
    assert sum(4 < start < 33 for start in result.starts) < 20
    assert result.seconds < 15 + 30 * 1.5 + 2  # a probe may be half the wait late


@pytest.mark.parametrize("share", [0.005, 0.05, 0.25])
def test_random_refusals_hardly_slow_a_batch(share):
    times = [
        run(model(RandomRefusals(share, Random(seed)), latency=0.2), 3000).seconds
        for seed in range(3)
    ]
    assert median(times) < (1.2 + share) * 3000 * 0.2 / 64


def test_a_short_batch_soon_returns_to_full_speed_when_a_fifth_of_its_attempts_fail():
    def seconds(seed):
        flaky = model(RandomRefusals(0.2, Random(seed)), latency=0.001, kind="bucket-503")
        return run(flaky, 500, seed=seed).seconds

    assert median(map(seconds, range(20))) < 0.85


def test_a_limit_beneath_random_refusals_is_still_found():
    result = run(model(RandomRefusals(0.1, Random(1)), ServerBucket(50, 10)), 3000)
    assert result.lost == 0
    assert result.seconds < 1.15 * 60
    assert result.refused < 0.15


def test_clients_that_share_a_rate_each_get_a_part():
    def least_share(seed):
        shared = table(seed)["bucket, three clients"].spec.build(Random(seed))
        result = run(shared, 30_000, clients=3, seed=seed, until=60)
        starts = [guard.adaptive.estimator.starts for guard in result.guards]
        return min(starts) / sum(starts)

    lower_quartile, middle, _ = quantiles(map(least_share, range(16)))
    assert lower_quartile > 0.15
    assert middle > 0.2  # an even share is a third


def test_slow_clients_that_share_a_rate_do_not_leave_it_unused():
    specs = [server("bucket", 0.1, capacity=3 + seed / 10, bucket=5) for seed in range(30)]
    times = [measure(Row(spec, 600, clients=3), seed)[1] for seed, spec in enumerate(specs)]
    assert median(times) < 1.5


def test_a_rate_that_falls_to_a_tenth_is_followed():
    falling = ServerBucket(3, 3)
    limiters = model(falling, latency=0.3)
    serve = limiters.serve

    def serve_more_slowly(request, now):
        falling.rate = 3 if now < 60 else 0.3
        return serve(request, now)

    limiters.serve = serve_more_slowly
    result = run(limiters, 600)
    assert result.lost == 0
    assert result.seconds < 1.1 * (60 + 420 / 0.3)
    assert result.refused < 0.16


@pytest.mark.parametrize("latency", [0.002, 0.3])
def test_a_counter_that_counts_refusals_is_not_tested_again_and_again(latency):
    spec = server("sliding-counter", latency, capacity=20, period=10, round_trip=0.002)
    result, time = measure(Row(spec, 1000), 0)
    assert result.lost == 0
    assert time < 1.25
    assert result.refused < 0.12


def test_refusals_on_new_connections_are_not_taken_for_chance():
    limited, seen = model(ConnectionLimit(8), latency=0.1, kind="bucket-503"), Counter()
    serve = limited.serve

    def serve_slowly_at_once(request, now):
        seen[now] += 1
        limited.round_trip = 0.01 if seen[now] > 1 else 0.0005
        return serve(request, now)

    limited.serve = serve_slowly_at_once
    assert run(limited, 1000).refused < 0.05


def test_it_needs_no_ceiling():
    result = run(
        model(ConnectionLimit(300), latency=1), 6000, policy=Policy(adaptive=True), in_hand=999
    )
    assert result.lost == 0
    assert result.seconds < 1.2 * 20


def test_a_rate_in_the_policy_is_never_passed():
    starts = run(model(), 300, policy=BULK.replace(rate=50)).starts
    assert min(later - start for start, later in pairwise(starts)) == pytest.approx(SECOND / 50)


def test_a_rate_in_the_policy_is_only_a_ceiling():
    result = run(model(ServerBucket(100, 10)), 2000, policy=BULK.replace(rate=2000))
    assert result.seconds < 1.1 * 20
    assert result.refused < 0.05


@pytest.mark.parametrize("name", ["bucket, 503", "connections, 503", "queue, 504"])
def test_overload_uses_no_retries_and_opens_no_breaker(name):
    row = table(0)[name]
    result, _ = measure(
        row._replace(calls=1500), 0, BULK.replace(retries=2, breaker=True, budget=True)
    )
    assert result.lost == 0


def test_a_batch_within_its_advertised_quota_is_not_slowed():
    spec = replace(server("window-headers", 0.001, capacity=5000 / 300, period=300))
    assert run(spec.build(Random(0)), 500).seconds < 0.5
