import json
import os
import re

import pytest

import letup
from letup.cli.views.plan import show_plan
from letup.planning.assumptions import Assumptions
from tests.rig.programs import letup as command

USUAL = "--initial 1s --cap 30s --retries 6"


def run(line, **variables):
    return command(*line.split(), env=os.environ | {"PYTHONUTF8": "1"} | variables)


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(columns=80, assumptions=None, **settings):
        monkeypatch.setenv("COLUMNS", str(columns))
        assumptions = assumptions or {}
        show_plan(letup.plan(letup.Policy(**settings), **assumptions), Assumptions(**assumptions))
        return capsys.readouterr().out

    return show


def test_json_is_what_the_function_returns():
    flags = "--outage 30s --confidence 90% --latency 2s --retry-after 1,5 --layers 2 --method put"
    printed = run(f"plan {USUAL} {flags} --status 404 --status 503 --breaker --json").stdout
    assert json.loads(printed) == letup.plan(
        letup.Policy(initial=1, cap=30, retries=6, breaker=True),
        outage=30,
        confidence=0.9,
        latency=2,
        retry_after=1.5,
        layers=2,
        method="PUT",
        statuses=[404, 503],
    )


def test_strict_fails_on_a_finding_that_is_not_ignored():
    lines = [USUAL, f"{USUAL} --strict", f"{USUAL} --strict --ignore no-timeout"]
    assert [run(f"plan {line}").returncode for line in lines] == [0, 1, 0]


def test_code_is_alone_on_stdout_even_for_a_policy_with_no_end():
    endless, strict = run("plan --retries none --code toml"), run("plan --code python --strict")
    assert 'retries = "none"' in endless.stdout
    assert strict.stdout == letup.plan(letup.Policy(), code="python")["code"]
    assert (strict.returncode, strict.stderr[:18]) == (1, "letup: no-timeout:")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan --retries none", "never ends"),
        ("plan --outage -5s", "outage is '-5s'"),
        ("plan --like stripe --preset bulk", "choose one"),
        ("plan --retry-after-jitter 50", "at most 1"),
        ("plan --breaker-failures 0", "breaker.failures is '0'"),
        ("tune --outage 60s --within 30s", "raise --within"),
        ("tune --outage 60s --timeout 1s --latency 2s", "raise --timeout"),
        ("tune --outage 60s --within 2min --first 0", "first is '0'"),
    ],
)
def test_a_mistake_gets_one_line(line, cause):
    done = run(line)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_the_flags_that_tune_prints_give_the_plan_that_it_chose():
    goal = "tune --outage 30s --within 2min --latency 800ms --timeout 7s"
    flags = run(goal).stdout.splitlines()[1]
    chosen = json.loads(run(f"{goal} --json").stdout)
    assert [row["outage"] for row in chosen.pop("recovery")] == [2, 7.5, 30]
    assert chosen == json.loads(run(f"plan {flags} --outage 30s --latency 800ms --json").stdout)
    assert (chosen["findings"], chosen["policy"]["timeout"]) == ([], 7)


def test_strict_fails_on_a_chance_that_holds_only_for_fewer_callers_than_stated():
    line = f"plan {USUAL} --timeout 2s --budget --outage 2s --strict"
    shared, alone = run(line), run(f"{line} --callers 1")
    assert (shared.returncode, alone.returncode) == (1, 0)
    assert "These chances hold only for one call at a time." in shared.stdout
    assert "  --no-budget\n" in shared.stdout


def test_a_value_that_looks_like_another_unit_gets_a_question():
    asked = run("plan --timeout 5000 --deadline 9000s --retries 1.000").stderr.splitlines()
    assert len(asked) == 2
    assert "write 5000ms" in "".join(asked)
    assert "if you mean 1000" in "".join(asked)
    assert "write 800ms" in run("tune --outage 2m --latency 800").stderr


def test_a_terminal_without_unicode_gets_plain_bars():
    printed = run(f"plan {USUAL}", PYTHONIOENCODING="ascii").stdout
    assert "---o---" in printed
    assert "?" not in printed


def test_the_total_is_on_top_and_each_retry_has_a_bar(shown):
    lines = shown(initial=1, cap=30, retries=6).splitlines()
    assert lines[0] == "Time to final failure: 30.5 s on average, from 0 s to 1 min 1 s"
    rows = [line for line in lines if "●" in line]
    assert len(rows) == 6
    assert re.fullmatch(" +6 +0 s +15 s +30 s +0 s +30.5 s +1 min 1 s +━+●━+", rows[-1])


def test_long_waits_are_in_units_that_people_use_and_in_seconds(shown):
    text = shown(initial=1, cap=None, retries=20, jitter="none")
    assert re.search("11 +17 min 4 s +1,024 ", text)
    assert re.search("20 +6 days 2 h +524,288 ", text)


@pytest.mark.parametrize("columns", [36, 60, 80])
@pytest.mark.parametrize(
    "settings",
    [
        {"retries": 0},
        {"initial": 0, "cap": 0},
        {"initial": 1e-300, "multiplier": 1e100, "cap": None, "retries": 9},
        {"retries": 70, "timeout": 60, "deadline": "1h", "cap": 300, "jitter": "equal"},
        {"retries": None, "deadline": 20, "jitter": "decorrelated", "breaker": True},
        {"retries": 70, "jitter": "none", "cap": None},
    ],
)
def test_any_plan_fits_the_terminal(shown, columns, settings):
    text = shown(columns, {"outage": 5, "layers": 3}, **settings)
    assert max(map(len, text.splitlines())) <= columns
    assert not re.search(r"\b(inf|nan|None)\b", text)


def test_the_notes_say_how_long_each_figure_takes_an_attempt_to_last(shown):
    text = shown(assumptions={"outage": 5}, timeout=2, deadline=10)
    assert "Rows and totals count each attempt as lasting its whole timeout." in text
    assert "% if attempts fail at once" in text
    assert "% if attempts hang until their timeout of 2 s" in text


def test_advice_does_not_fail_strict():
    done = run(f"plan {USUAL} --timeout 10s --retry-after 10s --strict")
    assert (done.returncode, "[retry-after-no-jitter, advice]" in done.stdout) == (0, True)


def test_the_flags_of_the_fixes_leave_no_findings():
    line = "plan --preset interactive --multiplier 2x --outage 2min --retry-after 2s"
    fixes = re.findall("^  (--.*)", run(line, COLUMNS="100").stdout.partition("[")[2], re.MULTILINE)
    assert "No findings." in run(" ".join([line, *fixes])).stdout


def test_like_prints_the_client_and_the_nearest_policy():
    lines = run("plan --like google-api-core").stdout.splitlines()
    assert lines[0].startswith("Like google-api-core")
    nearest = json.loads(run(f"plan {lines[-1]} --json").stdout)
    assert nearest["retries"] == letup.plan(like="google-api-core")["retries"]


def test_what_the_code_leaves_out_is_said_beside_it_and_in_it():
    done = run("plan --preset interactive --rate 5 --method POST --code javascript")
    comments = " ".join(re.findall("^// (.*)", done.stdout, re.MULTILINE))
    for text in (comments, done.stderr):
        assert "leaves out: the circuit breaker, the retry budget, the rate limit." in text
        assert "through letup proxy" in text
        assert "A POST with no Idempotency-Key header gets one attempt" in text
    assert run("plan --preset interactive --code letup").stderr == ""


def test_limits_and_quotas_are_shown_and_named_as_not_counted(shown):
    limits = {"concurrency": 4, "rate": 50, "quotas": {"tokens": "9000/min"}, "max_waiting": 20}
    printed = " ".join(shown(**limits).split())
    assert "concurrency 4, rate 50/s, quota tokens 9000/min." in printed
    assert "waiting for a limit or a quota is not counted" in printed
    for language in ("python", "javascript"):
        code = letup.plan(letup.Policy(**limits), code=language)["code"]
        assert "the quotas, the limit on waiting calls." in re.sub(r"\n(#|//)", "", code)


@pytest.mark.parametrize("more", ["", "--code toml", "--code letup"])
def test_a_rate_is_shown_with_the_period_that_it_was_given(more):
    assert "600/min" in run(f"plan --rate 600/min {more}").stdout
