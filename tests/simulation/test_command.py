import io
import json
import os
import subprocess
import sys

import pytest
from rich.console import Console

import letup
from letup.cli.main import main
from letup.cli.views.progress_bar import progress_bar
from letup.simulation.conditions import Conditions
from letup.simulation.run import Comparison
from letup.simulation.scenarios import SCENARIOS
from tests.simulation.results import by_name

SMALL = ("herd", "--clients", "50")


@pytest.fixture
def simulate(monkeypatch, capsys):
    def call(*arguments, status=0):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setattr(sys, "argv", ["letup", "simulate", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        assert (exit.value.code or 0) == status
        return capsys.readouterr()

    return call


def in_a_process(*arguments, **environment):
    line = [sys.executable, "-m", "letup", "simulate", *arguments]
    return subprocess.run(
        line, env=os.environ | environment, capture_output=True, check=True
    ).stdout


def test_json_is_what_the_function_returns(simulate):
    printed = simulate("limit", "--clients=1 000", "--capacity=6000/min", "--seed=3", "--json").out
    assert json.loads(printed) == letup.simulate("limit", clients=1000, capacity=100, seed=3)


def test_the_conditions_of_a_result_repeat_it(usual):
    assert letup.simulate("limit", **usual("limit")["conditions"]) == usual("limit")


def test_the_same_seed_gives_the_same_bytes_in_another_process(tmp_path):
    def output(seed, hashing):
        path = tmp_path / "report.html"
        flags = ("limit", "--clients", "80", "--seed", seed, "--json", "-o", path)
        return in_a_process(*flags, PYTHONHASHSEED=hashing), path.read_bytes()

    first = output("7", hashing="1")
    assert output("7", hashing="2") == first
    assert json.loads(output("8", hashing="1")[0])["results"] != json.loads(first[0])["results"]


def test_the_terminal_has_the_figures_the_charts_and_the_conclusion(simulate, usual):
    out, err = simulate("herd")
    assert ["no", "jitter", "1,000", "21.1", "s", "8,500", "100%"] in map(
        str.split, out.splitlines()
    )
    assert ("full jitter (best)" in out, "▸" in out, "your" in out) == (True, False, False)
    assert "▸ full" in simulate(*SMALL, "--jitter", "full").out
    assert "█" in out
    assert " ".join(out.split()).endswith(usual("herd")["conclusion"])
    assert err == ""


def test_a_terminal_without_unicode_gets_charts_in_plain_characters():
    out = in_a_process(*SMALL, PYTHONIOENCODING="ascii").decode("ascii")
    assert "#" in out
    assert "?" not in out


def test_flags_are_laid_over_the_scenario_s_policy(simulate):
    equal = by_name(json.loads(simulate(*SMALL, "--jitter", "equal", "--json").out))["equal"]
    assert equal["yours"]
    assert equal["policy"] == letup.Policy(**SCENARIOS["herd"].starting_policy).as_dict() | {
        "jitter": "equal"
    }


def test_a_policy_file_means_what_it_means_to_a_guard(simulate, tmp_path):
    (path := tmp_path / "policy.toml").write_text('initial = "3s"')
    full = by_name(json.loads(simulate(*SMALL, "--policy", path, "--json").out))["full"]
    assert full["policy"] == letup.Policy.load(path).as_dict()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["heard"], "did you mean 'herd'?"),
        (["herd", "--latency", "soon"], "latency is 'soon'"),
        (["herd", "--round-trip", "1"], "herd has no round_trip"),
        (["layers", "--retries", "none"], "could never end"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(simulate, arguments, reason):
    out, err = simulate(*arguments, status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert reason in err


def test_a_report_that_cannot_be_written_does_not_lose_the_figures(simulate, tmp_path):
    out, err = simulate(*SMALL, "--json", "-o", tmp_path / "absent" / "report.html", status=2)
    assert json.loads(out)["scenario"] == "herd"
    assert "cannot write" in err


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0, True), (True, 1000, False), (False, 0, False)]
)
def test_only_a_long_run_on_a_terminal_shows_progress(monkeypatch, terminal, delay, shown):
    monkeypatch.setenv("TERM", "xterm")
    screen = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal)
    with progress_bar("Simulating", screen, delay) as progress:
        Comparison("herd", None, 0, {"clients": 50}).run(progress)
    assert ("Simulating" in screen.file.getvalue()) == shown


def test_the_help_names_every_scenario_and_condition(simulate):
    out = simulate("--help").out
    flags = [f"--{name.replace('_', '-')}" for name in Conditions.__annotations__]
    assert all(word in out for word in (*SCENARIOS, *flags, "Example: letup simulate"))


def test_quotas_hold_only_your_policy_back(simulate):
    flags = ("limit", "--clients=60", "--quota=requests=5/s")
    printed = " ".join(simulate(*flags).out.split())
    assert "quota requests 5/s" in printed
    results = by_name(json.loads(simulate(*flags, "--json").out))
    assert results["all-at-once"]["seconds"] < 5 < 10 < results["adaptive"]["seconds"]
