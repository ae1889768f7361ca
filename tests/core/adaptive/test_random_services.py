"""Whole batches against drawn services. `python -m benchmarks.adaptive` reports the figures."""

from dataclasses import replace

import pytest

from letup.core.verdict import SUCCESS
from tests.rig.services import TUNING_SEEDS
from tests.rig.services.guarded import run_through
from tests.rig.services.quick import BULK, Batch, run_quickly
from tests.rig.services.scores import summarize
from tests.rig.services.server import Server
from tests.rig.services.service import Service, draw_service

pytestmark = pytest.mark.slow


def test_most_batches_finish_at_the_limit_and_none_loses_a_call():
    summary = summarize([run_quickly(draw_service(seed), seed) for seed in TUNING_SEEDS[:120]])
    assert summary.losing == 0
    assert summary.good >= 0.6
    assert summary.time[0] <= 1.08
    assert summary.refused[0] <= 0.035


@pytest.mark.parametrize("kind", ["bucket", "fixed window", "connections"])
def test_the_quick_loop_gives_what_a_guard_gives(kind):
    service = Service(kind, 300, amount=40, period=4, retry_after="true")
    assert run_through(service)[:5] == pytest.approx(run_quickly(service)[:5])


def test_a_guard_loses_no_call_to_a_queue_that_outlasts_the_timeout():
    assert run_through(Service("queue", 200, slots=2, latency=3)).lost == 0


def test_the_refusals_of_a_connection_limit_are_not_taken_for_random_failures():
    near = {"latency": 0.2, "round_trip": 0.0005}
    services = [Service("connections", 1500, slots=slots, **near) for slots in range(5, 15)]
    assert max(run_quickly(it, seed).refused for it in services for seed in range(3)) < 0.06


class Holding(Server):
    """Holds each request beyond its slots for longer than the timeout."""

    ends, hold = (), 80

    def respond(self, now):
        running = [it for it in self.ends if it > now]
        held = len(running) >= self.service.slots
        self.ends = [*running, now + (self.hold if held else self.service.latency)]
        return self.ends[-1], SUCCESS


@pytest.mark.parametrize("slots", [8, 20])
def test_a_load_that_has_timed_out_is_not_soon_tried_again(slots):
    batch = Batch(Holding(Service("no limit", 1000, slots=slots, round_trip=0.002))).run()
    assert batch.done == 1000
    assert batch.ended < 180


@pytest.mark.parametrize("slots", [6, 8, 12])
def test_retries_that_time_out_behind_held_requests_are_not_taken_for_broken_calls(slots):
    server = Holding(Service("no limit", 400, slots=slots, latency=0.1, round_trip=0.002))
    server.hold = 2
    assert Batch(server, BULK.replace(timeout=1.5, retries=3), in_hand=400).run().done == 400


@pytest.mark.parametrize("burst", [10, 25])
@pytest.mark.parametrize("rate", [60, 100, 200])
def test_a_near_bucket_that_asks_for_a_pause_is_found_in_a_few_pauses(rate, burst):
    near = {"latency": 0.0003, "round_trip": 0.0005}
    service = Service("bucket", 5 * rate, rate, burst=burst, retry_after="one", **near)
    score = run_quickly(service)
    assert score.seconds < 5 + 5
    assert score.refused < 0.05


@pytest.mark.parametrize("period", [7.3, 47, 222])
@pytest.mark.parametrize("kind", ["window from the first request", "sliding window"])
def test_a_period_that_is_not_round_is_found(kind, period):
    score = run_quickly(Service(kind, 1500, 150, period))
    assert (score.lost, score.named_rightly) == (0, True)
    assert score.time < 1.25
    assert score.refused < 0.05


def test_a_ban_is_not_taken_for_the_period():
    service = Service("window from the first request", 500, 10, 1, latency=0.01, ban=10)
    assert run_quickly(service).time < 1.3


@pytest.mark.parametrize("period", [10, 60, 900])
def test_a_server_that_delays_by_count_is_not_sent_requests_that_would_time_out(period):
    service = Service("delay by count", 1200, 50, period, latency=0.01)
    batch = Batch(Server(service)).run()
    score = run_quickly(service)
    assert score.lost == 0
    assert score.named_rightly is not False
    assert score.time < 1
    assert len(batch.attempts) < 1.02 * service.calls


def second_run(first, second, after):
    """Runs a batch of `second`, `after` seconds after one of `first`, on the same limiter."""
    before = Batch(server := Server(first)).run()
    limit = before.clients[0].limits.adaptive.estimator.learned()
    if second is not first:
        server = Server(second)
    batch = Batch(server, start=before.ended + after, recalled=limit).run()
    batch.ended -= before.ended + after
    return batch


@pytest.mark.parametrize("after", [0, 3, 86400])
@pytest.mark.parametrize("round_trip", [0.002, 0.12])
@pytest.mark.parametrize(
    "service",
    [
        Service("bucket", 400, 20, 1, burst=5),
        Service("bucket", 300, 1, 2, burst=40, status=503),
        Service("sliding window", 300, 6, 1, retry_after="true"),
        Service("fixed window", 330, 50, 10),
        Service("sliding window", 330, 50, 47),
        Service("window from the first request", 250, 15, 900, retry_after="true"),
    ],
    ids=str,
)
def test_a_second_run_is_hardly_refused(service, round_trip, after):
    service = replace(service, round_trip=round_trip)
    batch = second_run(service, service, after)
    first = sorted(batch.attempts, key=lambda it: it[1])[:80]
    assert sum(bool(verdict) for *_, verdict in first) <= 2
    assert batch.done == service.calls


@pytest.mark.parametrize("factor", [0.25, 4])
@pytest.mark.parametrize(
    "service",
    [
        Service("bucket", 2000, 20, 1),
        Service("window from the first request", 4000, 100, 60),
        Service("connections", 2000, slots=8, latency=0.5, round_trip=0.002),
    ],
    ids=str,
)
def test_a_second_run_finds_a_limit_that_has_changed(service, factor):
    amount, slots = round(service.amount * factor), round(service.slots * factor)
    changed = replace(service, amount=amount, slots=slots)
    batch = second_run(replace(service, calls=600), changed, 86400)
    assert batch.done == service.calls
    assert batch.ended < 1.6 * run_quickly(changed).ideal


@pytest.mark.parametrize("calls", [250, 2000])
def test_a_second_run_does_not_take_a_ban_for_a_window(calls):
    service = Service("window from the first request", 250, 10, 1, latency=0.01, ban=10)
    batch = second_run(service, longer := replace(service, calls=calls), 60)
    assert batch.ended < 1.35 * run_quickly(longer).ideal


def test_a_second_run_uses_the_tokens_that_a_deep_bucket_has_stored():
    service = Service("bucket", 700, 5, 1, burst=400)
    assert second_run(service, replace(service, calls=250), 3600).ended < 5
