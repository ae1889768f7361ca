"""The four guarantees, on drawn services and on servers that answer anything at all."""

from dataclasses import replace
from math import log
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from letup.core.verdict import NOT_A_LIMIT, SUCCESS, THROTTLED, TRANSIENT, Success, Throttled
from tests.rig.services import TUNING_SEEDS
from tests.rig.services.quick import Batch, run_quickly
from tests.rig.services.scores import summarize
from tests.rig.services.server import BULK, Server
from tests.rig.services.service import Service, draw_service

pytestmark = pytest.mark.slow

HOUR = 3600
WINDOWS = ["fixed window", "window from the first request", "sliding window"]
round_trips = st.sampled_from([0.002, 0.03, 0.12, 0.2])
latencies = st.sampled_from([0.01, 0.1, 2, 10])
seeds = st.integers(0, 1000)
quickly = settings(max_examples=30, deadline=None)


class Scripted(Server):
    """Answers each request with what `answer` gives for its number and its time."""

    def __init__(self, answer, calls, seed=0):
        super().__init__(Service("no limit", calls), seed)
        self.answer, self.requests = answer, 0

    def respond(self, now):
        self.requests += 1
        verdict = self.answer(self.requests, now)
        return now + self.service.latency * (verdict is SUCCESS), verdict


class OneBrokenCall(Batch):
    """A batch in which every attempt of one call fails as the server's refusals do."""

    def __init__(self, server, number):
        self.number, self.broken = number, None
        super().__init__(server)

    def _begin_call(self, client):
        super()._begin_call(client)
        if self.server.service.calls - self._left == self.number:
            self.broken = client.waiting[-1]

    def _return(self, client, call, permit, verdict):
        failure = THROTTLED if self.server.service.status == 429 else TRANSIENT
        super()._return(client, call, permit, failure if call is self.broken else verdict)


def starts(batch):
    return sorted(start for _, start, _, _ in batch.attempts)


@quickly
@given(st.integers(1, 300), round_trips, latencies, st.sampled_from([429, 503]), seeds)
def test_the_first_overshoot_is_a_share_of_what_was_served(amount, trip, latency, status, seed):
    service = Service("sliding window", 1000, amount, HOUR, round_trip=trip, latency=latency)
    server = Server(replace(service, status=status), seed)
    Batch(server).run(until=HOUR / 2)
    overshoot = [it for it in server.refusals if it < server.refusals[0] + 3 * trip]
    assert len(overshoot) <= 14 + 0.35 * amount


@quickly
@given(st.integers(2, 30), round_trips, latencies, seeds)
def test_a_quick_refusal_among_slow_answers_starts_no_rush(slots, trip, latency, seed):
    service = Service("connections", 300, slots=slots, round_trip=trip, latency=latency, status=503)
    batch = Batch(server := Server(service, seed)).run()
    first = min(server.refusals, default=0)
    overshoot = [it for it in server.refusals if it < first + 3 * trip]
    assert len(overshoot) <= 10 + 0.35 * sum(start < first for start in starts(batch))


@quickly
@given(st.integers(1, 8), st.integers(8, 100), st.sampled_from([0.01, 0.05, 0.2]), seeds)
def test_quick_first_answers_start_no_rush_when_the_next_are_late(quick, amount, late, seed):
    class SlowingDown(Server):
        requests = 0

        def respond(self, now):
            self.requests += 1
            ends, verdict = super().respond(now)
            return ends + late * (self.requests > quick), verdict

    service = Service("sliding window", 1000, amount, HOUR, round_trip=0.0005, latency=0.0002)
    Batch(server := SlowingDown(service, seed)).run(until=HOUR / 2)
    overshoot = [it for it in server.refusals if it < server.refusals[0] + late]
    assert len(overshoot) <= 14 + 0.5 * amount


@quickly
@given(round_trips, latencies, seeds)
def test_a_server_with_no_limit_gets_full_speed_in_about_fifteen_round_trips(trip, latency, seed):
    batch = Batch(Server(Service("no limit", 500, round_trip=trip, latency=latency), seed)).run()
    full_at = min(
        start
        for start in starts(batch)
        if sum(began <= start < ended for _, began, ended, _ in batch.attempts) == BULK.concurrency
    )
    assert full_at <= 19 * min(trip + latency, 0.2)


FAILURES = [THROTTLED, TRANSIENT, NOT_A_LIMIT, Throttled(1), Throttled(0.01), Throttled(1e6)]


@quickly
@given(st.lists(st.tuples(st.integers(1, 200), st.floats(0, 1)), min_size=1), seeds)
def test_failures_are_bounded_by_successes_and_time_whatever_the_server_answers(phases, seed):
    random = Random(seed)
    shares = [share for length, share in phases for _ in range(length)]
    verdicts = random.sample(FAILURES, 2)

    def answer(number, _now):
        return (
            random.choice(verdicts) if random.random() < shares[number % len(shares)] else SUCCESS
        )

    batch = Batch(Scripted(answer, 400, seed)).run(until=10 * HOUR)
    successes = failures = 0
    for _, start, _, verdict in sorted(batch.attempts, key=lambda it: it[1]):
        successes += isinstance(verdict, Success)
        failures += not isinstance(verdict, Success)
        assert failures <= 40 + BULK.concurrency + successes + start / 0.1


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT, Throttled(1), Throttled(5)])
@pytest.mark.parametrize("served", [20, 1000])
def test_an_hour_of_refusals_costs_few_requests(verdict, served):
    server = Scripted(lambda number, _: SUCCESS if number <= served else verdict, 5000)
    Batch(server).run(until=HOUR)
    assert server.requests - served <= min(served, BULK.concurrency) + 10 * log(HOUR)


@quickly
@given(
    st.sampled_from([*WINDOWS, "sliding window that counts refusals", "window over a bucket"]),
    st.integers(10, 150),
    st.floats(5, HOUR),
    st.sampled_from([(429, "true"), (429, "one"), (429, "none"), (503, "none")]),
    st.sampled_from([1, 80]),
    latencies,
)
def test_a_window_of_up_to_an_hour_loses_no_call(kind, amount, period, refusal, in_hand, latency):
    status, retry_after = refusal
    if kind not in WINDOWS:
        period = min(period, HOUR / 2)  # refusals or a second limit can lengthen the wait
    service = Service(kind, 3 * amount, amount, period, status=status, retry_after=retry_after)
    server = Server(replace(service, latency=latency))
    assert Batch(server, in_hand=in_hand).run().done == service.calls


def test_a_503_window_is_waited_for_when_its_refusals_come_before_the_first_success():
    service = Service("sliding window", 200, 50, 200, latency=2, round_trip=0.25, status=503)
    assert Batch(Server(service)).run().done == service.calls


def test_a_client_waits_for_as_long_as_another_uses_up_their_window():
    service = Service("window from the first request", 2500, 11, 60, clients=2)
    assert [Batch(Server(service, seed)).run().done for seed in range(3)] == 3 * [service.calls]


@pytest.mark.parametrize(
    ("verdict", "served", "wait"),
    [
        (NOT_A_LIMIT, 500, 60),
        (TRANSIENT, 0, 60),
        (TRANSIENT, 500, HOUR + 60),
        (THROTTLED, 0, HOUR + 60),
    ],
)
def test_a_service_that_is_down_ends_a_batch_in_the_stated_time(verdict, served, wait):
    server = Scripted(lambda number, _: SUCCESS if number <= served else verdict, 20_000)
    batch = Batch(server).run()
    assert batch.done == served
    assert wait <= batch.ended <= wait + 15
    assert server.requests - served < 120


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("number", [5, 500, 950])
@pytest.mark.parametrize(("kind", "period"), [("bucket", 1), ("fixed window", 10)])
def test_one_broken_call_is_not_waited_for_as_a_window(kind, period, number, status):
    service = Service(kind, period=period, status=status)
    batch = OneBrokenCall(Server(service), number).run()
    assert batch.done == service.calls - 1
    assert batch.ended <= Batch(Server(service)).run().ended + 90


def test_a_limit_that_is_named_is_right():
    alone = [it for it in map(draw_service, TUNING_SEEDS[:200]) if it.clients == 1]
    summary = summarize([run_quickly(it) for it in alone if it.calls < 1500])
    assert summary.named > 0.3
    assert summary.named_rightly >= 0.9


@quickly
@given(st.floats(0, 0.25), st.sampled_from([429, 503]), round_trips, seeds)
def test_no_limit_is_named_for_random_failures(share, status, trip, seed):
    service = Service("no limit", 600, failures=share, failure_status=status, round_trip=trip)
    score = run_quickly(service, seed)
    assert (score.lost, score.found) == (0, (None,))
