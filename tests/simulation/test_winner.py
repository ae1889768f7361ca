"""A report names its winner, and its charts agree with its table."""

import pytest

import letup
from letup.simulation.results.charts import per_second
from letup.simulation.scenarios import SCENARIOS
from tests.simulation.results import by_name, page_data, run


def herd(**settings):
    return letup.simulate("herd", letup.Policy(**SCENARIOS["herd"].starting_policy | settings))


@pytest.mark.parametrize(
    ("scenario", "winner", "words"),
    [
        ("herd", "full", "the shortest time"),
        ("outage", "budget", "the most successes: 70%, against 48% for breaker"),
        ("layers", "budget", "the fewest attempts per call"),
        ("limit", "adaptive", "fewer are refused: 51 for adaptive"),
        ("contention", "full", "have the fewest writes: 797 and 810 (within 2% of each other)"),
    ],
)
def test_each_scenario_names_its_winner_and_says_why(usual, scenario, winner, words):
    assert usual(scenario)["winners"] == [winner]
    assert words in usual(scenario)["reason"]


def test_a_flood_of_attempts_leaves_the_capacity_in_sight(usual):
    data = page_data(usual("limit"))
    assert data["load"]["top"] == 10 * data["load"]["capacity"] < data["load"]["peak"]


def test_the_only_policy_that_gets_anyone_through_wins_and_leads_the_bars():
    simulation = herd(retries=2)
    assert simulation["winners"] == ["decorrelated"]
    assert "with decorrelated jitter, 21% succeed" in simulation["conclusion"]
    data = page_data(simulation)
    assert data["columns"][data["leading"][0]]["heading"] == "succeeded"


def test_giving_up_soonest_is_no_win():
    simulation = herd(retries=1)
    assert (simulation["winners"], simulation["reason"]) == ([], "No winner: no call succeeds.")


def test_only_a_policy_that_the_user_gave_is_marked_as_theirs(usual):
    for own in (False, True):
        results = page_data(usual("herd"), own_policy=own)["results"]
        assert sum(result["yours"] for result in results) == own


def test_the_breakers_cooldown_is_shown(usual):
    assert "open for 30 s after 5 failures" in by_name(usual("outage"))["breaker"]["about"]


def test_lines_end_at_the_time_in_the_table_and_one_slow_policy_squeezes_no_other(usual):
    slow, *others = results = usual("contention")["results"]
    chart = per_second(results, "calls", "writes")
    assert chart.seconds < 2 * max(result["seconds"] for result in others) < slow["seconds"]
    for result, line in zip(others, chart.lines[1:], strict=True):
        assert line.index(None) * chart.step == pytest.approx(result["seconds"], abs=chart.step)


def test_a_recovery_that_never_comes_is_drawn_to_the_end_of_the_run(usual):
    recovery = page_data(usual("outage"))["columns"][1]
    assert (recovery["reached"][0], recovery["texts"][0]) == (45, "not in 45 s")


def test_jitter_on_retry_after_lowers_the_peak():
    plain, spread = (run("herd", {"retry_after_jitter": it}, retry_after=5) for it in (0, 0.5))
    assert spread["full"]["peak"] < 100 < plain["full"]["peak"] == 1000


def test_a_line_keeps_what_happens_at_the_last_instant_of_its_run():
    results = herd(retries=2)["results"]
    chart = per_second(results, "failed", "failures")
    drawn = [sum(filter(None, line)) * chart.step for line in chart.lines]
    assert drawn == pytest.approx([result["failed"] for result in results])
