import pytest

import letup
from tests.rig.periods import SECOND
from tests.simulation.results import by_name, run


def test_a_herd_without_jitter_comes_back_in_waves_that_each_fill_the_slots_once(usual):
    none = by_name(usual("herd"))["none"]
    # Calls at 0, 0.35 and 0.95 s meet the outage. From 2.05 s, a wave every 2.1 s loses 100.
    assert none["calls"] == 3 * 1000 + sum(range(100, 1001, 100))
    assert none["seconds"] == pytest.approx(2.05 + 9 * 2.1 + 0.1)
    assert none["peak"] == 1000


def test_every_jitter_flattens_a_herd_and_drains_it_sooner(usual):
    results = by_name(usual("herd"))
    assert list(results) == ["none", "full", "equal", "decorrelated"]
    none = results.pop("none")
    for result in results.values():
        assert result["succeeded"] == 1000
        assert result["peak"] < none["peak"] / 5
        assert result["seconds"] < none["seconds"] / 3
        assert result["calls"] < none["calls"]


def test_a_server_s_retry_after_undoes_the_jitter_of_shorter_waits():
    results = run("herd", clients=200, retry_after=3)
    assert {result["peak"] for result in results.values()} == {200}


def test_a_retry_after_beyond_the_policy_s_limit_ends_each_call():
    full = run("herd", {"max_retry_after": 1}, clients=50, retry_after=3)["full"]
    assert (full["calls"], full["gave_up"]) == (50, {"retry_after": 50})


def test_each_client_of_a_herd_has_its_own_breaker():
    full = run("herd", {"breaker": {"failures": 2}}, clients=50)["full"]
    assert (full["calls"], full["gave_up"]) == (100, {"breaker": 50})


def test_plain_retries_keep_a_server_overloaded_long_after_its_stall(usual):
    plain = by_name(usual("outage"))["plain"]
    timeline = plain["timeline"]
    last_ten_seconds = slice(-round(10 / timeline["step"]), None)
    assert plain["recovery"] is None
    assert sum(timeline["calls"][last_ten_seconds]) == pytest.approx(10 * 300 * 4, rel=0.05)
    assert sum(timeline["succeeded"][last_ten_seconds]) == 0
    assert plain["wasted"] > 0.9 * plain["calls"]


@pytest.mark.parametrize(("name", "soonest", "latest"), [("budget", 5, 20), ("breaker", 25, 28)])
def test_a_budget_or_a_breaker_lets_it_recover(usual, name, soonest, latest):
    results = by_name(usual("outage"))
    assert soonest < results[name]["recovery"] < latest
    assert results[name]["requests"] == results["plain"]["requests"]


def test_a_server_with_room_for_all_the_retries_recovers_under_plain_ones():
    assert run("outage", traffic=50)["plain"]["recovery"] < 5


@pytest.mark.parametrize("seed", [1, 5])
def test_a_few_lucky_calls_at_the_end_are_no_recovery_while_breakers_stay_open(seed):
    breaker = run("outage", {"breaker": {"cooldown": 300}}, traffic=4, seed=seed)["breaker"]
    assert sum(breaker["timeline"]["failed"][-10:]) > 5
    assert breaker["recovery"] is None


def test_a_policy_that_is_none_of_the_alternatives_gets_a_row_of_its_own():
    results = run("outage", {"budget": True, "breaker": True}, capacity=20)
    assert [name for name, result in results.items() if result["yours"]] == ["yours"]
    assert results["plain"]["policy"]["budget"] is None


def test_the_user_s_own_breaker_is_the_one_compared():
    results = run("outage", {"breaker": {"cooldown": 5}}, capacity=100)
    assert results["breaker"]["yours"]
    assert results["breaker"]["recovery"] < 10


def test_three_layers_of_three_attempts_make_27_calls_and_one_layer_makes_3(usual):
    results = by_name(usual("layers"))
    assert [results[name]["calls"] for name in ("every", "one", "in-process")] == [27e3, 3e3, 3e3]
    assert results["budget"]["calls"] == pytest.approx(1000 * 1.2**3, rel=0.05)
    assert results["every"]["attempts"] == 1000 * (3 + 9 + 27)


def test_layers_in_one_process_multiply_when_told_to_retry_what_is_nested():
    assert run("layers", {"nested": "retry"}, clients=10, layers=4)["in-process"]["calls"] == 810


def test_a_layer_works_on_after_its_caller_has_left_unless_they_share_a_process():
    settings = {"initial": 1, "multiplier": 1, "jitter": "none", "deadline": 2.5}
    results = run("layers", settings, clients=1, layers=2, latency=0.1)
    assert results["every"]["calls"] == results["in-process"]["calls"] == 3
    late = run("layers", {**settings, "deadline": None, "timeout": 0.5}, clients=1, layers=2)
    assert (late["every"]["calls"], late["in-process"]["calls"]) == (9, 3)


def test_requests_through_layers_succeed_once_the_database_is_back():
    assert run("layers", clients=300, outage=1)["every"]["succeeded"] == 300


@pytest.mark.parametrize(
    ("limit", "per_second"),
    [
        ({}, 20),
        ({"capacity": "600/min"}, 10),
        ({"connections": 4, "latency": 0.5, "round_trip": 0.01}, 8),
    ],
)
def test_only_the_adaptive_limit_gets_a_batch_through_with_few_429s(limit, per_second):
    results = run("limit", **limit)
    assert list(results) == ["all-at-once", "semaphore", "adaptive"]
    adaptive = results.pop("adaptive")
    assert adaptive["succeeded"] == 500
    assert 489 / per_second <= adaptive["seconds"] < 1.3 * 500 / per_second
    assert all(result["refused"] > 5 * adaptive["refused"] for result in results.values())


def test_a_semaphore_that_matches_the_server_is_never_throttled():
    settings = {"adaptive": False, "concurrency": 5}
    semaphore = run("limit", settings, clients=100, connections=5)["semaphore"]
    assert semaphore["yours"]
    assert semaphore["refused"] == 0
    assert semaphore["seconds"] == pytest.approx(20 * (0.05 + 0.12), rel=0.05)


def test_a_rate_that_matches_a_server_with_no_burst_is_throttled_only_through_jitter():
    def across(round_trip):
        settings = {"adaptive": False, "rate": 100}
        return run("limit", settings, capacity=100, bucket=1, round_trip=round_trip)["yours"]

    near = across(1e-6)
    assert (near["refused"], near["seconds"]) == (0, pytest.approx(4.99 * SECOND + 0.05))
    assert across("120ms")["refused"] > 100


@pytest.mark.parametrize(
    ("conditions", "seconds", "words"),
    [({}, 0.12, "120 ms"), ({"round_trip": "400ms"}, 0.4, "400 ms")],
)
def test_each_attempt_takes_a_round_trip_that_varies(conditions, seconds, words):
    simulation = letup.simulate("limit", clients=300, bucket=300, latency=1, **conditions)
    assert simulation["conditions"]["round_trip"] == seconds
    assert f"round trip of {words}" in simulation["description"]
    latency = by_name(simulation)["all-at-once"]["latency"]
    assert latency["p50"] - 1 == pytest.approx(seconds, rel=0.05)
    assert latency["p99"] - 1 > 1.2 * seconds


def test_a_refusal_takes_a_round_trip_and_none_of_the_latency():
    conditions = {"clients": 100, "capacity": "1/h", "bucket": 1, "latency": 5, "round_trip": 1}
    hasty = run("limit", {"retries": 0, "adaptive": False}, **conditions)["all-at-once"]
    assert (hasty["refused"], hasty["latency"]["p50"]) == (99, pytest.approx(1, rel=0.05))


def test_an_attempt_that_times_out_on_its_way_still_reaches_the_server():
    settings = {"retries": 2, "timeout": 0.01, "adaptive": False}
    hasty = run("limit", settings, clients=1, round_trip=1)["all-at-once"]
    assert (hasty["calls"], hasty["gave_up"]) == (3, {"retries": 1})


def test_a_server_that_slows_down_by_count_refuses_nothing_and_starts_each_window_afresh():
    def batch(settings):
        return run("limit", settings, limiter="window-delay", clients=30, capacity=1)

    hasty = batch({})["all-at-once"]
    assert (hasty["refused"], hasty["seconds"]) == (0, pytest.approx(20.2, abs=0.1))
    paced = batch({"adaptive": False, "rate": 1})["yours"]
    assert paced["seconds"] == pytest.approx(29 * SECOND + 0.17, abs=0.5)


@pytest.mark.slow
def test_contention_comes_within_3_percent_of_the_published_program():
    results = by_name(letup.simulate("contention", clients=100, runs=100))
    assert list(results) == ["none", "full", "equal", "decorrelated", "immediate"]
    for name, published in {"full": (796, 4.92), "none": (1856, 63.4)}.items():
        ours = results[name]["calls"], results[name]["seconds"]
        assert ours == pytest.approx(published, rel=0.03)
    assert results["decorrelated"]["policy"]["initial"] == 0.005


def test_a_lone_writer_wins_at_once_in_four_messages():
    full = run("contention", clients=1, runs=200)["full"]
    assert (full["calls"], full["seconds"]) == (1, pytest.approx(0.04, rel=0.03))


@pytest.mark.parametrize("condition", [{"outage": 3}, {"capacity": "1/s"}])
def test_an_outage_or_a_capacity_holds_writers_back(condition):
    for result in run("contention", clients=4, runs=2, **condition).values():
        assert result["succeeded"] == 4
        assert result["seconds"] > 3


def test_waits_that_outlast_a_year_leave_requests_unfinished():
    simulation = letup.simulate("herd", letup.Policy(initial=1e300, cap=None), clients=5)
    assert by_name(simulation)["none"]["unfinished"] == 5
    assert "none of 5 clients succeeds" in simulation["conclusion"]


def test_a_users_breaker_gets_a_row_of_its_own_and_leaves_the_other_layers_alone():
    policy = letup.Policy(retries=2, breaker=True)
    simulation = letup.simulate("layers", policy, clients=100)
    calls = {name: result["calls"] for name, result in by_name(simulation).items()}
    assert [calls[name] for name in ("every", "one", "in-process", "yours")] == [2700, 300, 300, 5]
    assert simulation["conclusion"].endswith("; with your policy at each, it gets 0.05 attempts.")


def test_requests_that_never_end_count_in_the_latency():
    plain = run("outage", {"retries": None}, capacity=50)["plain"]
    # Nothing succeeds from the stall at 10 s on, so the oldest have waited for nearly 50 s.
    assert plain["failed"] == 0
    assert plain["latency"]["p99"] == pytest.approx(49.4, abs=0.5)
