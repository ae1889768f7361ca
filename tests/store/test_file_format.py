"""What earlier releases left in a file, which this one must go on enforcing.

stored/file-N.sql is the dump of a file of format N, written with the clock at `START`:

- slots: one process holds both for ten minutes, and another waits.
- rate, quota é: one attempt started, and took 900 tokens.
- pause: one attempt was told to retry after 120 s.
- open breaker: one attempt failed. failing: one of three did.
- budget: eight calls were made, and one retry.
- learned: a batch ran against a hidden limit of 50 a second.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from letup import Policy
from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import TRANSIENT
from letup.store.storage import Grant
from tests.store.clock import ClockedFile
from tests.store.kinds import store_file
from tests.store.scenes import read_status

START = 1_800_000_000.0

POLICIES = {
    "slots": Policy(concurrency=2),
    "rate": Policy(rate="1/min"),
    "quota é": Policy(quotas={"tokens": "1000/d"}),
    "pause": Policy(concurrency=9),
    "open breaker": Policy(breaker={"failures": 1, "cooldown": 60}),
    "failing": Policy(breaker={"failure_rate": 0.5, "min_calls": 4, "window": 900}),
    "budget": Policy(budget={"ratio": 0.25, "reserve": 0, "window": 900}),
    "learned": Policy(adaptive=True),
}


@pytest.fixture(params=[1])
def store(request, tmp_path):
    dump = Path(__file__).with_name("stored") / f"file-{request.param}.sql"
    with store_file(tmp_path) as store:
        with closing(sqlite3.connect(store.url)) as db:
            db.executescript(dump.read_text("utf-8"))
        yield store


@pytest.fixture
def join(store):
    """Makes a member of a guard, twenty seconds after `START`."""
    file = ClockedFile(store, START + 20)
    return lambda name: file.member(name, POLICIES[name])


def test_the_status_is_read(store):
    ClockedFile(store, START)
    guards = {guard["name"]: guard for guard in read_status(store.url)}
    assert set(guards) == set(POLICIES)
    assert [guards["slots"][it] for it in ("processes", "waiting", "in_flight")] == [2, 1, 2]
    assert guards["learned"]["found_limit"] == "about 50 a second"


def test_slots_the_rate_a_quota_and_a_pause_still_hold(join):
    assert not any(isinstance(join(name).ask(), Grant) for name in ("slots", "rate", "pause"))
    assert join("rate").send().next_start == pytest.approx(40, abs=1)
    assert join("pause").send().paused == pytest.approx(100)
    assert join("quota é").send().quotas == {"tokens": 100}


def test_the_breaker_and_the_budget_go_on_counting(join):
    assert join("open breaker").ask() == Rejected(pytest.approx(40))
    failing, budget = join("failing"), join("budget")
    failing.release(failing.ask(), TRANSIENT)
    assert failing.last.breaker == "open"
    assert [budget.allow_retry(0) for _ in range(2)] == [None, StopReason.BUDGET]


def test_a_learned_limit_still_holds(join):
    assert join("learned").send().rate == pytest.approx(50, rel=0.2)
