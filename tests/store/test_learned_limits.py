"""A store keeps the limit that a guard has learned for a month, long after its other state."""

import json
import sqlite3
import time
from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest

from letup import DeadlineExceeded
from letup.core.adaptive.learned import LearnedLimit
from letup.core.verdict import SUCCESS, Transient
from letup.fetch import download
from letup.store.storage import Grant
from tests.cli.test_learned_limits import StatedWindow
from tests.rig.limiters import BULK, server
from tests.rig.programs import letup
from tests.rig.scripted import scripted
from tests.store.clock import clocked
from tests.store.kinds import StoreFile, both_kinds
from tests.store.scenes import read_status
from tests.store.test_adaptive_fleet import START, run_fleet

pytestmark = both_kinds

DAY = 86400
MOST_REFUSED = 2
"""Of the first 80 requests of a second run."""

BUCKET = server("bucket", 0.05, capacity=50, bucket=10)
WINDOW = server("sliding", 0.1, capacity=3, period=10)


class Guard:
    """The one guard of a store, whose clock the test sets."""

    def __init__(self, store):
        self.store, self.client = store, clocked(store, START)
        self.in_file = isinstance(store, StoreFile)

    def member(self, name="api"):
        return self.client.member(name, BULK, 10)

    def run(self, spec, calls):
        """Makes the calls from now on, and returns for each request whether it was refused."""

        def respond(now):
            ends, verdict = model.respond(now)
            refused.append(bool(verdict))
            return ends, verdict

        model, refused = spec.build(Random(0)), []
        service = SimpleNamespace(respond=respond)
        run_fleet(self.client, "api", service, calls, size=1, start=self.client.now, lease=10)
        return refused

    def rest(self, seconds):
        """Lets the time pass. Redis expires its keys by the real clock, so it is done here."""
        self.client.now += seconds
        for key in [] if self.in_file else self.client.keys():
            assert self.client.ttl(key) > 0
            if self.client.ttl(key) < seconds:
                self.client.delete(key)

    @property
    def record(self):
        if not self.in_file:
            return json.loads(self.client.get("letup:1:{api}:learned") or "null")
        query = "SELECT json_extract(replace(state, 'Infinity', '0'), '$.learned') FROM guards"
        with closing(sqlite3.connect(self.store.url)) as db:
            texts = [text for (text,) in db.execute(query) if text]
        return json.loads(texts[0]) if texts else None

    def plant(self, text):
        """Leaves this record, and no other state."""
        self.member().send()
        self.rest(DAY)
        if not self.in_file:
            self.client.set("letup:1:{api}:learned", text.encode("latin-1"), ex=31 * DAY)
            return
        with closing(sqlite3.connect(self.store.url)) as db, db:
            db.execute("UPDATE guards SET state = ?", [json.dumps({"learned": text})])


@pytest.fixture
def guard(own_server):
    return Guard(own_server)


def spent_window(period, when):
    return LearnedLimit("window", 30, period, None, 30, when).to_json()


@pytest.mark.parametrize(
    ("spec", "calls"), [(BUCKET, 400), (WINDOW, 150)], ids=["bucket", "window"]
)
def test_a_second_run_weeks_later_is_hardly_refused(guard, spec, calls):
    assert sum(guard.run(spec, calls)) > MOST_REFUSED
    guard.rest(30 * DAY)
    assert read_status(guard.store.url) == []
    assert sum(guard.run(spec, 80)[:80]) <= MOST_REFUSED


def test_a_window_that_is_spent_holds_back_the_first_attempt_of_every_member(guard):
    guard.plant(spent_window(2 * DAY, START))
    assert not any(isinstance(guard.member().ask(), Grant) for _ in range(2))
    assert guard.record["when"] == START


def test_a_real_guard_makes_no_call_in_a_window_that_is_spent(guard, member):
    guard.plant(spent_window(2 * DAY, START if guard.in_file else time.time()))
    calls = []
    with pytest.raises(DeadlineExceeded):
        member(guard.store, name="api", adaptive=True, deadline=60).call(calls.append, 1)
    assert calls == []


def test_a_short_run_keeps_the_limit_and_renews_its_record(guard):
    guard.plant(spent_window(10, START))
    guard.run(WINDOW, 3)
    assert (guard.record["amount"], guard.record["period"]) == (30, 10)
    assert guard.record["when"] == pytest.approx(START + DAY, abs=5)


def test_a_limit_that_has_gone_is_dropped(guard):
    guard.plant(LearnedLimit("bucket", 1, 0.1, when=START).to_json())
    guard.run(server("bucket", 0.05, capacity=10**6, bucket=10**6), 600)
    assert guard.record is None


def test_a_record_that_is_old_or_damaged_holds_nothing_up(guard):
    for text in (spent_window(90 * DAY, START - 32 * DAY), '{"version": 2}', "\xff\x00{"):
        guard.plant(text)
        assert isinstance(guard.member().ask(), Grant)


def test_a_record_outlasts_the_sweeps_for_a_month_and_no_longer(guard):
    guard.plant(spent_window(10, START))
    for days, kept in [(29, True), (33, False)]:
        guard.rest(days * DAY)
        for number in range(30):
            guard.member(f"{days} {number}").send()
        assert bool(guard.record) == kept


def test_a_pause_holds_when_the_estimator_cannot_be_read(guard):
    first = guard.member()
    for verdict in (SUCCESS, Transient(100), Transient(100), Transient(100)):
        guard.client.now += 101
        first.release(first.ask(), verdict)
    assert first.last.paused == pytest.approx(100)
    guard.client.swap_estimator("of a later release")
    assert guard.member().send().paused == pytest.approx(100)


def test_the_status_and_a_batch_give_the_flag_that_would_state_the_limit(own_server, tmp_path):
    with scripted(StatedWindow(1)) as site:
        urls = [f"{site.url}/{number}" for number in range(13)]
        summary = download(urls, tmp_path, store=own_server.url)
    [guard] = read_status(own_server.url)
    assert summary.limit_flags == {site.url: guard["limit_flags"]}
    assert guard["limit_flags"].startswith("--quota requests=5/")
    shown = letup("status", "--store", own_server.url).stdout
    assert shown.endswith(f". To state it: {guard['limit_flags']}\n")
