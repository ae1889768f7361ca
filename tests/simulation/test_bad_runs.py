import pytest

import letup
from letup.errors import InputError
from letup.simulation.run import Comparison
from tests.simulation.results import run

NO_WAIT = {"initial": 0, "retries": None}


@pytest.mark.parametrize(
    ("scenario", "settings", "conditions", "reason"),
    [
        ("herd", {}, {"clients": 1_000_001}, "clients is 1000001: .* at most 1,000,000"),
        ("herd", {}, {"clients": 0}, "clients is 0"),
        ("herd", {}, {"clients": "many"}, "clients is 'many'"),
        ("herd", {}, {"latency": 0}, "latency is 0"),
        ("herd", {}, {"outage": "31d"}, "30 days"),
        ("herd", {}, {"capacity": "1e12/s"}, "a billion a second"),
        ("herd", {}, {"seed": -1}, "seed is -1"),
        ("herd", {}, {"client": 5}, "did you mean 'clients'"),
        ("herd", {}, {"runs": 5}, "herd has no runs: it takes clients, capacity"),
        ("herd", {}, {"outage": "30d"}, "past the limit of 50,000,000 attempts"),
        ("herd", {}, {"clients": 100_000, "capacity": 10}, "past the limit"),
        ("herd", {"timeout": 0.05}, {}, "never end: a response takes 100 ms, the timeout is 50 ms"),
        ("layers", {"retries": None}, {}, "never end: the database stays down"),
        ("herd", {"breaker": {"wait": True}}, {"outage": "30d"}, "past the limit"),
        ("herd", {"timeout": 1e-300, "initial": 0, "deadline": 1}, {}, "past the limit"),
        ("layers", {}, {"layers": 20}, "past the limit"),
        ("layers", {}, {"capacity": 5}, "give an outage as well"),
        ("limit", NO_WAIT, {"clients": 100_000}, "past the limit"),
        ("limit", {"retries": None, "timeout": 0.1}, {}, "never end: a response takes 170 ms"),
        ("limit", {}, {"connections": 5, "bucket": 5}, "give a capacity as well"),
        ("outage", {}, {"outage": 0}, "this scenario needs one"),
        ("outage", {}, {"duration": 6}, "no time to see a recovery"),
        ("outage", {}, {"capacity": 1e6}, "36,000,000 calls"),
        ("contention", {}, {"clients": 10_000}, "past the limit"),
        ("contention", {"retries": 0}, {"runs": 100_000}, "10,000,000 calls"),
        ("contention", {"timeout": 0.01}, {}, "never end"),
    ],
)
def test_a_bad_run_is_rejected_before_it_starts(
    monkeypatch, scenario, settings, conditions, reason
):
    monkeypatch.delattr(Comparison, "run")
    with pytest.raises(InputError, match=reason):
        run(scenario, settings, **conditions)


def test_a_misspelt_scenario_gets_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'herd'"):
        letup.simulate("heard")


def test_settings_in_place_of_a_policy_are_a_type_error():
    with pytest.raises(TypeError, match=r"letup\.Policy, not dict"):
        letup.simulate("herd", {"retries": 3})


def test_a_run_that_outgrows_its_estimate_is_stopped_at_the_limit():
    policy = letup.Policy(**NO_WAIT, budget={"reserve": 10**9})
    comparison = Comparison("limit", policy, 0, {"clients": 10, "outage": "1d"}, 20_000)
    with pytest.raises(InputError, match="went past the limit of 20,000"):
        comparison.run()


@pytest.mark.parametrize(("setting", "value"), [("deadline", 3), ("breaker", True)])
def test_a_hopeless_run_is_run_if_the_policy_has_a_way_to_give_up(setting, value):
    full = run("herd", {"timeout": 0.05, setting: value}, clients=10)["full"]
    assert full["gave_up"] == {setting: 10}
