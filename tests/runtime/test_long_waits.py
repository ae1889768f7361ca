"""A batch waits for a service that is only limiting it, and ends when the service is down."""

import asyncio
from functools import partial

import pytest

import letup
from letup.batch.progress import PROBE
from letup.http import classify
from letup.jobs import Queue
from tests.rig.long_waits import (
    BULK,
    Outage,
    Window,
    caller,
    mapped,
    respond,
    through_client,
    through_command,
    through_guard,
    through_guarded_client,
)

HOUR = 3600
WAYS = [through_guard, through_client, through_guarded_client, through_command]
without_adaptive = partial(through_command, adaptive=False)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hint", ["true", "headers"])
@pytest.mark.parametrize("status", [429, 503])
def test_an_hour_that_the_server_states_loses_no_call(way, status, hint):
    window = Window(HOUR, status, hint)
    served, seconds = way(window, 120)
    assert served == 120
    assert seconds < 1.05 * window.ideal(120)


@pytest.mark.parametrize("hint", ["true", "false", "none"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_command_with_no_adaptive_limit_waits_for_a_window_too(status, hint):
    window = Window(HOUR, status, hint)
    served, seconds = without_adaptive(window, 120)
    assert served == 120
    assert seconds < window.ideal(120) + 20
    assert len(window.requests) < 250 + seconds / 5


@pytest.mark.parametrize(
    ("status", "served", "patience"), [(502, 20, 60), (503, 0, 60), (503, 20, 3660), (429, 0, 3660)]
)
def test_and_gives_up_after_an_hour_if_it_may_be_a_limit_or_else_a_minute(status, served, patience):
    assert without_adaptive(Outage(status, served), 200) == (served, pytest.approx(patience, abs=2))


@pytest.mark.parametrize("adaptive", [True, False])
@pytest.mark.parametrize("hint", ["true", "false", "none"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_stated_patience_bounds_the_wait_for_a_window(status, hint, adaptive):
    served, seconds = through_command(Window(HOUR, status, hint), 120, 40, adaptive=adaptive)
    assert served == 50
    assert seconds < 2 * 40
    assert seconds > 40 or hint == "true"


def test_a_stated_patience_outlasts_the_adaptive_limits_own():
    service = Outage(until=500)
    served, seconds = through_command(service, 200, patience=600)
    assert served == 200
    assert seconds < 530
    assert len(service.requests) < 400


@pytest.mark.parametrize("way", [through_guard, through_command])
def test_a_large_batch_ends_soon_after_its_service_goes_down(way):
    service = Outage()
    served, seconds = way(service, 2000)
    assert served == 20
    assert 60 <= seconds < 130
    assert len(service.requests) < 200


@pytest.mark.parametrize("options", [{}, {"key": str}, {"ceiling": {"concurrency": 9}}], ids=str)
def test_a_call_that_has_failed_raises_its_own_error_and_the_others_say_why(clock, options):
    guard = letup.Guard(BULK, on=classify, **options)
    call = caller(Outage(), clock)

    async def main():
        calls = (guard.acall(call, "one key") for _ in range(300))
        return await asyncio.gather(*calls, return_exceptions=True)

    errors = [it for it in asyncio.run(main()) if it != 200]
    assert {type(it).__name__ for it in errors} == {"CircuitOpen", "HTTPStatusError"}
    for error in errors:
        if isinstance(error, letup.CircuitOpen):
            assert (error.attempts, 0 < error.retry_after <= 5.01) == (0, True)
            assert "the service is down, and is tried again in " in str(error)


def test_the_next_run_of_a_journal_makes_the_rest_of_the_calls(clock, tmp_path):
    """Its first call is a probe, and the others must wait for that and not be rejected."""
    guard, service = letup.Guard(BULK, on=classify), Outage(until=200)
    run = partial(mapped, guard, caller(service, clock), 200, journal=tmp_path / "run.db")
    assert sum(it.value == 200 for it in asyncio.run(run())) == 20
    clock.sleep(200)
    before = len(service.requests)
    assert [it.value for it in asyncio.run(run())] == [200] * 200
    assert len(service.requests) - before == 180


@pytest.mark.parametrize(
    "make", [partial(Outage, served=5, until=300), partial(Window, HOUR, hint="true", amount=40)]
)
def test_jobs_wait_and_none_fails(clock, tmp_path, make):
    service, guard = make(), letup.Guard(BULK, on=classify, concurrency=1)
    with Queue(tmp_path / "jobs.db", fsync=False) as queue:
        for number in range(60):
            queue.put(number)
        queue.work(lambda job: respond(service, clock.now), guard, until_empty=True)
        assert queue.counts()["done"] == 60
    assert len(service.requests) < 200


def longest_wait(service, **settings):
    """When the longest wait of a batch was shown, and the origin's progress then."""
    shown = []
    through_command(service, 120, watch=lambda *it: shown.append(it), **settings)
    return max(shown, key=lambda it: it[1].wait)


@pytest.mark.parametrize("hint", ["true", "headers"])
def test_the_progress_has_the_end_of_a_wait_that_the_server_states(hint):
    window = Window(900, hint=hint)
    now, origin = longest_wait(window)
    assert origin.waits_for == "server's limit"
    assert now + origin.wait == pytest.approx(min(it for it in window.requests if it > now), abs=1)


@pytest.mark.parametrize("adaptive", [True, False])
def test_the_progress_has_the_next_probe_and_the_end_of_the_patience(adaptive):
    service = Outage(429)
    now, origin = longest_wait(service, adaptive=adaptive, patience=200)
    assert (origin.waits_for, origin.limited) == (PROBE, True)
    assert now + origin.wait == pytest.approx(min(it for it in service.requests if it > now))
    assert now + origin.gives_up_in == pytest.approx(200, abs=3)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hint", ["false", "none"])
@pytest.mark.parametrize(("status", "period"), [(429, 47), (503, 900), (429, 2222), (503, HOUR)])
def test_a_window_that_the_server_does_not_state_loses_no_call(way, status, hint, period):
    window = Window(period, status, hint)
    served, seconds = way(window, 120)
    assert served == 120
    assert seconds < 1.5 * window.ideal(120)
    assert len(window.requests) < 240


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hint", ["false", "none"])
def test_a_lone_call_that_makes_every_probe_outlasts_an_hour(way, hint):
    assert way(Window(HOUR, 429, hint), 51)[0] == 51


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("status", "served", "wait"), [(502, 0, 60), (503, 0, 60), (503, 20, HOUR), (429, 0, HOUR)]
)
def test_a_service_that_is_down_ends_a_batch_in_the_stated_time(way, status, served, wait):
    service = Outage(status, served)
    succeeded, seconds = way(service, 300)
    assert succeeded == served
    assert wait <= seconds < 1.1 * wait + 10
    assert len(service.requests) < 120


@pytest.mark.parametrize("way", [through_guard, through_command])
def test_a_wait_of_a_day_ends_a_large_batch_with_no_storm(way):
    window = Window(24 * HOUR, hint="true")
    served, seconds = way(window, 2000)
    assert served == 50
    assert seconds < 1.2 * HOUR
    assert len(window.requests) < 250


@pytest.mark.parametrize("way", [through_guard, through_command])
@pytest.mark.parametrize("served", [0, 2])
def test_a_batch_that_begins_in_a_spent_window_runs_at_full_speed_after_it(way, served):
    succeeded, seconds = way(Outage(429, served, until=59), 200)
    assert succeeded == 200
    assert seconds < 65
