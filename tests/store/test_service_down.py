"""A fleet waits for a service together, and finds together that it is down."""

import re
import subprocess
import sys

import pytest

from letup.core.limits.limit import Rejected
from letup.core.verdict import NOT_A_LIMIT, SUCCESS, TRANSIENT, Success, may_be_limit
from letup.fetch import download
from letup.store.redis.learning import _read_verdict, sample_text
from letup.store.storage import Grant
from tests.fetch.servers import causes, echo
from tests.rig.limiters import BULK
from tests.rig.scripted import reply, scripted
from tests.store.clock import clocked
from tests.store.kinds import both_kinds

START = 1_800_000_000.0


def fail_until_rejected(client, member):
    while not isinstance(answer := member.ask(), Rejected):
        client.now += 0.05 if isinstance(answer, Grant) else max(answer, 0.001)
        if isinstance(answer, Grant):
            member.release(answer, NOT_A_LIMIT)


@both_kinds
def test_every_member_is_rejected_until_a_probe_succeeds(own_server, name):
    client = clocked(own_server, START)
    first, second = client.member(name, BULK), client.member(name, BULK)
    fail_until_rejected(client, first)
    assert 60 <= client.now - START < 70
    rejected = second.ask()
    assert rejected == Rejected(pytest.approx(5, abs=0.1), outage=True)
    client.now += rejected.retry_after + 0.1
    second.release(second.ask(), SUCCESS)
    second.send()
    client.now += 6
    assert isinstance(first.ask(), Grant)
    assert not first.last.outage


@both_kinds
def test_the_wait_for_a_window_outlasts_the_time_for_which_idle_limits_are_kept(own_server, name):
    client = clocked(own_server, START)
    member = client.member(name, BULK, lease=10)
    member.release(member.ask(), Success(remaining=0, reset=3000))
    member.send()
    if hasattr(client, "ttl"):
        assert min(map(client.ttl, client.keys("*:estimator") + client.keys("*:state"))) > 3000
    client.now += 2000
    assert isinstance(member.ask(), float)
    assert member.last.held == pytest.approx(1000, abs=35)


@pytest.mark.parametrize("verdict", [TRANSIENT, NOT_A_LIMIT])
def test_the_log_of_samples_says_whether_a_failure_may_be_a_limit(verdict):
    assert may_be_limit(_read_verdict(*sample_text(verdict).split())) == may_be_limit(verdict)


@both_kinds
def test_a_command_that_finds_the_service_down_waits_for_its_own_patience(own_server, tmp_path):
    client = clocked(own_server, START * 2)  # ahead of the real clock, which then goes on from it
    with scripted(echo) as site:
        fail_until_rejected(client, client.member(site.url, BULK.replace(timeout=None), lease=0))
        if not hasattr(client, "ttl"):
            own_server.patch.undo()
        summary = download([f"{site.url}/a"], tmp_path, store=own_server.url, patience=0)
    assert causes(summary) == ["gave up on its origin: the service is down"]
    assert not site.seen


@both_kinds
def test_a_command_shows_the_wait_for_a_window_that_the_store_knows_of(own_server, tmp_path):
    spent = reply(200, {"RateLimit-Remaining": 0, "RateLimit-Reset": 900}, b"a file")
    with scripted(spent) as site:
        urls = [f"{site.url}/{number}" for number in range(100)]
        command = [sys.executable, "-m", "letup", "fetch", *urls, "-o", tmp_path]
        command += ["--store", own_server.url]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
            try:
                line = next(line for line in waiting.stderr if "waits for" in line)
            finally:
                waiting.kill()
    assert re.search(r"waits for the server's limit until [-\d :]+, in 1\d min", line)
