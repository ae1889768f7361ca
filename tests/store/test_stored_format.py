"""What earlier releases left in Redis, which this one must go on enforcing.

Each file in stored/ holds the keys that a release wrote, with the clock at `START`, in these cases:

- busy: both slots are held since second 4, the budget is spent, one result of three is a failure,
  and another process waits.
- open breaker: one attempt failed at second 0.
- pause: one attempt was told at second 0 to retry after 120 s.
- spent quota: one attempt took 900 tokens at second 0. Release 0.1.0 had no quotas.
- learned: a batch ran against a service with a hidden limit, which was 50 a second for 0.2.0.
"""

import json
from math import inf
from pathlib import Path

import pytest

from letup import Policy
from letup.core.limits.limit import FIRST, Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT
from letup.store.storage import Grant
from tests.rig.redis import redis_server
from tests.store.clock import ClockedClient
from tests.store.scenes import read_status

NAME = "https://api.example/a {b}"
KEY = "letup:1:{https://api.example/a%20%7Bb%7D}:"
START = 1_800_000_000.0
LEASE = 600

POLICIES = {
    "busy": Policy(
        concurrency=2,
        rate=1,
        budget={"ratio": 0.25, "reserve": 0, "window": 900},
        breaker={"failure_rate": 0.5, "min_calls": 4, "window": 900},
    ),
    "open breaker": Policy(breaker={"failures": 1, "cooldown": 60}),
    "pause": Policy(adaptive=True),
    "spent quota": Policy(quotas={"tokens": "1000/1000s"}),
    "learned": Policy(adaptive=True),
}


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return request.param


@pytest.fixture(scope="module")
def server():
    with redis_server() as server:
        yield server


@pytest.fixture
def client(server):
    server.client.flushall()
    return ClockedClient(server, START)


@pytest.fixture
def join(client, release):
    """Writes the keys of a case, and returns a member of this release."""

    def join(case, **settings):
        samples = json.loads((Path(__file__).parent / "stored" / f"{release}.json").read_bytes())
        for key, content in samples[case].items():
            match content:
                case {"string": packed}:
                    client.set(key, bytes.fromhex(packed))
                case {"hash": fields}:
                    client.hset(key, mapping=fields)
                case {"zset": scores}:
                    client.zadd(key, scores)
                case {"list": items}:
                    client.rpush(key, *items)
        return client.member(NAME, POLICIES[case].replace(**settings), LEASE)

    return join


@pytest.fixture
def ask(client):
    def ask(member, at, demand=FIRST):
        client.now = START + at
        return member.ask(demand)

    return ask


def test_stored_slots_are_held_until_their_lease_ends(join, ask):
    member = join("busy")
    assert isinstance(ask(member, LEASE), float)
    assert isinstance(ask(member, LEASE + 5), Grant)


def test_the_stored_settings_are_seen_to_be_the_same(join, ask):
    member = join("busy")
    ask(member, 5)
    assert (member.last.members, member.last.other_settings) == (3, None)


def test_a_stored_waiter_is_woken_and_goes_first(client, join, ask):
    member = join("busy")
    holder, waiter = sorted(key.decode() for key in client.hkeys(KEY + "members"))
    client.hset(KEY + "members", holder, f"0 {START + LEASE:.3f} 99")
    assert ask(member, 5) == pytest.approx(1)
    assert client.llen(f"{KEY}bell:{waiter}") == 1


def test_the_stored_budget_and_failure_counts_apply(client, join, ask):
    member, client.now = join("busy"), START + 4
    assert member.allow_retry(0.1) is StopReason.BUDGET
    member.release(ask(member, LEASE + 5), TRANSIENT)
    assert ask(member, LEASE + 6) == Rejected(29)


def test_the_stored_rate_delays_the_next_start(client, join, ask):
    member = join("busy", concurrency=3)
    client.delete(KEY + "line")
    assert ask(member, 4.25) == pytest.approx(0.75)


def test_a_stored_open_breaker_rejects(join, ask):
    assert ask(join("open breaker"), 15) == Rejected(45)


def test_a_stored_pause_delays_every_start(join, ask):
    member = join("pause")
    assert isinstance(ask(member, 15), float)
    assert member.last.paused == pytest.approx(105)
    assert isinstance(ask(member, 120.1), Grant)


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_stored_quota_stays_spent(join, ask):
    member, demand = join("spent quota"), Demand(amounts={"tokens": 200})
    assert isinstance(ask(member, 1, Demand(amounts={"tokens": 100})), Grant)
    assert isinstance(ask(member, 1000, demand), float)
    assert isinstance(ask(member, 1004, demand), Grant)


@pytest.mark.parametrize(("release", "rate"), [("0.1.0", inf), ("0.2.0", 50)])
def test_an_adaptive_limit_goes_on_from_what_it_learned_since_0_2(join, ask, rate):
    member = join("learned")
    for at in (15, 16):
        member.release(ask(member, at), SUCCESS)
    ask(member, 17)
    assert max(member.last.next_start, 0) == pytest.approx(1 / rate, rel=0.2)


def test_status_reads_stored_keys(server, join):
    join("busy")
    [guard] = read_status(server.url)
    assert (guard["name"], guard["concurrency"], guard["waiting"]) == (NAME, 2, 1)


@pytest.mark.parametrize("case", ["busy", "pause"])
def test_every_key_that_is_written_expires(client, case):
    for member in [client.member(NAME, POLICIES[case], LEASE) for _ in range(4)]:
        client.now += 1
        member.ask()
        member.allow_retry(0.1)
    assert client.dbsize() >= 3
    assert all(0 < client.ttl(key) < 3600 for key in client.scan_iter())
