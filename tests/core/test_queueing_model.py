"""The concurrency limit for a server that queues, and so answers ever more slowly."""

from math import inf

import pytest

from letup.core.adaptive.queueing import QueueingModel
from letup.core.adaptive.sample import Sample


def attempt(serial, in_flight):
    return Sample(serial, 0, in_flight, True, False)


class Client:
    """Reports successes to a model. It starts after the attempts that set the base latency."""

    def __init__(self, base_latency=1, **state):
        self.model, self.starts = QueueingModel(base_latency=base_latency, **state), 1000

    def succeed(self, latency, in_flight, times=24):
        """Reports a round of successes, less the millisecond that the model adds to each."""
        self.starts += 2 * in_flight  # so that the last change is long enough ago
        for _ in range(times):
            self.starts += 1
            self.model.succeeded(attempt(self.starts, in_flight), latency - 0.001, self.starts)
        return self.model

    def time_out(self, in_flight, queued=True):
        self.model.timed_out(attempt(self.starts, in_flight), self.starts, queued)
        return self.model


def halved():
    """A client that has cut 20 in flight to 10, because the latency rose from 1 s to 4 s."""
    client = Client()
    client.succeed(4, in_flight=20)
    return client


@pytest.mark.parametrize(("serial", "base_latency"), [(4, 6), (5, 4)])
def test_the_base_latency_is_the_geometric_mean_of_the_first_attempts(serial, base_latency):
    model = QueueingModel()
    model.succeeded(attempt(1, 1), 4, starts=5)
    model.succeeded(attempt(serial, 1), 9, starts=5)
    assert model.base_latency == base_latency


def test_a_quicker_round_lowers_the_base_latency():
    assert Client().succeed(0.5, in_flight=10).base_latency == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("base_latency", "latency", "limit"),
    [(0.4, 1, inf), (0.4, 1.01, 10), (0.01, 0.25, inf), (0.01, 0.27, 10)],
)
def test_a_latency_over_2_5_times_the_base_halves_the_concurrency_unless_the_wait_is_short(
    base_latency, latency, limit
):
    assert Client(base_latency).succeed(latency, in_flight=20).limit == limit


@pytest.mark.parametrize(("in_flight", "limit"), [(1, inf), (2, 1)])
def test_a_single_attempt_in_flight_is_never_taken_for_a_queue(in_flight, limit):
    assert Client().succeed(4, in_flight).limit == limit


@pytest.mark.parametrize(("in_flight", "length"), [(10, 24), (40, 40)])
def test_a_round_is_24_successes_or_as_many_as_are_in_flight(in_flight, length):
    client = Client()
    client.succeed(1, in_flight, times=length)
    assert client.succeed(4, in_flight, times=length - 1).limit == inf
    assert client.succeed(4, in_flight, times=1).limit == in_flight / 2


def test_one_very_slow_response_does_not_halve_the_concurrency():
    client = Client()
    client.succeed(1, in_flight=20, times=23)
    assert client.succeed(1000, in_flight=20, times=1).limit == inf


@pytest.mark.parametrize(
    ("serial", "starts", "counted"), [(100, 120, 0), (101, 119, 0), (101, 120, 1)]
)
def test_after_a_change_successes_count_once_the_attempts_in_flight_were_twice_replaced(
    serial, starts, counted
):
    model = QueueingModel(changed_at=100)
    model.succeeded(attempt(serial, in_flight=10), 1, starts)
    assert model.count == counted


def test_the_workers_are_not_known_until_the_halving_has_been_tested():
    assert (halved().model.limit, halved().model.workers) == (10, 0)


def test_a_latency_that_falls_with_the_concurrency_gives_the_number_of_workers():
    model = halved().succeed(2, in_flight=10)
    assert model.workers == pytest.approx(5)  # 10 in flight take twice as long as with no queue


@pytest.mark.parametrize(("latency", "lifted"), [(2.6, False), (2.7, True)])
def test_the_limit_is_lifted_unless_the_latency_falls_by_a_third(latency, lifted):
    assert (halved().succeed(latency, in_flight=10).limit == inf) == lifted


def test_a_server_that_is_slow_at_any_load_gets_a_new_base_latency():
    client = halved()
    model = client.succeed(4, in_flight=10)
    assert (model.limit, model.workers, model.base_latency) == (inf, 0, pytest.approx(4))
    assert client.succeed(4, in_flight=20).limit == inf


def test_the_concurrency_is_halved_again_while_the_queue_is_still_long():
    client = Client()
    client.succeed(8, in_flight=20)
    model = client.succeed(4, in_flight=10)
    assert (model.limit, model.workers) == (5, pytest.approx(2.5))


def test_only_the_first_round_after_a_halving_tests_it():
    client = halved()
    client.succeed(2, in_flight=10)
    model = client.succeed(2.4, in_flight=12)
    assert (model.limit, model.workers) == (pytest.approx(10.6, abs=0.01), pytest.approx(5))


@pytest.mark.parametrize(("latency", "limit"), [(2.7, 26), (2.9, 20.6)])
def test_the_limit_grows_quickly_with_no_queue_and_by_3_percent_with_a_short_one(latency, limit):
    model = Client(base_latency=2, limit=20).succeed(latency, in_flight=20)
    assert (model.limit, model.workers) == (pytest.approx(limit), 0)


@pytest.mark.parametrize(("latency", "workers"), [(2.7, 7), (3, 10)])
def test_the_workers_are_measured_again_only_while_there_is_a_queue(latency, workers):
    model = Client(base_latency=2, limit=15, workers=7).succeed(latency, in_flight=15)
    assert model.workers == pytest.approx(workers)


def test_a_server_has_at_least_one_worker():
    assert Client(limit=1, workers=2).succeed(2, in_flight=1).workers == 1


@pytest.mark.parametrize(("limit", "expected"), [(22, (28.5, 5)), (23, (inf, 0))])
def test_a_limit_far_above_the_load_is_lifted(limit, expected):
    model = Client(limit=limit, workers=5).succeed(1, in_flight=10)
    assert (model.limit, model.workers) == expected


@pytest.mark.parametrize(("in_flight", "limit", "workers"), [(21, 10, 5), (6, 3, 1.5), (1, 1, 1)])
def test_a_timeout_halves_the_concurrency_and_guesses_the_workers(in_flight, limit, workers):
    model = Client().time_out(in_flight)
    assert (model.limit, model.workers) == (limit, workers)


def test_a_timeout_among_quick_successes_is_no_sign_of_a_queue():
    model = Client().time_out(20, queued=False)
    assert (model.limit, model.workers) == (10, 0)


def test_a_timeout_keeps_the_workers_that_were_measured():
    assert Client(workers=7).time_out(20).workers == 7


def test_a_timeout_ends_the_test_of_a_halving_and_starts_a_new_round():
    client = halved()
    client.succeed(4, in_flight=10, times=23)
    client.time_out(10)
    assert client.succeed(2, in_flight=5, times=23).limit == 5
    model = client.succeed(2, in_flight=5, times=1)
    assert (model.limit, model.workers) == pytest.approx((5.15, 2.5))
