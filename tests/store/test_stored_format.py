"""Version 1 of the keys, which processes of different releases share during a deploy.

stored/format-1.json holds the keys that release 0.1.0 wrote for each of `HISTORIES`. This release
must enforce what they say, and write the same for the same history. "learned" is its state after a
batch against a service with a rate and a connection limit.
"""

import json
from pathlib import Path

import pytest

from letup import Policy
from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT, Throttled
from letup.store.protocol import SharedPermit
from letup.store.status import read_status
from tests.store.clock import ClockedClient

STORED = json.loads((Path(__file__).parent / "stored" / "format-1.json").read_text("utf-8"))
NAME = "https://api.example/a {b}"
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
    "learned": Policy(adaptive=True),
}

READ_SEARCH = """
local search = cmsgpack.unpack(redis.call('GET', KEYS[1])).search
return { tostring(search.rate), tostring(search.limit) }
"""
# The fields of `state` that enforce a limit. What the adaptive limit has learned is not among them.
FLATTEN_STATE = """
local state, lines = cmsgpack.unpack(ARGV[1]), {}
local function add(path, value)
  if type(value) == 'table' then
    for key, inner in pairs(value) do add(path .. '.' .. key, inner) end
  elseif value ~= nil then
    local text = type(value) == 'number' and string.format('%.17g', value) or tostring(value)
    table.insert(lines, path .. '=' .. text)
  end
end
for field in string.gmatch([[
  clock limits limits_until in_flight members count_at waited_for paid_until behind paused_until
  breaker shut_until era streak seen failed calls]], '%S+') do
  add(field, state[field])
end
return lines
"""


class Fleet:
    """Processes of this release, at a time in seconds from the start of a history."""

    def __init__(self, server, history):
        self.client, self.policy = ClockedClient(server, START), POLICIES[history]

    def member(self):
        return self.client.member(NAME, self.policy, LEASE)

    def acquire(self, member, at):
        self.client.now = START + at
        return member.try_acquire(float(at))

    def attempt(self, member, at, verdict):
        member.release(self.acquire(member, at), verdict, at)


def busy(fleet):
    """Leaves both slots held, the budget spent, one failure of three, and a process waiting."""
    one, other = fleet.member(), fleet.member()
    for at, verdict in enumerate([SUCCESS, SUCCESS, TRANSIENT]):
        fleet.attempt(one, at, verdict)
    permits = [fleet.acquire(one, 3), fleet.acquire(one, 4)]
    one.allow_retry(4, 0.1)
    fleet.acquire(other, 4)
    return permits


HISTORIES = {
    "busy": busy,
    "open breaker": lambda fleet: fleet.attempt(fleet.member(), 0, TRANSIENT),
    "pause": lambda fleet: fleet.attempt(fleet.member(), 0, Throttled(120)),
}


@pytest.fixture
def restored(own_server):
    def restored(history):
        client = own_server.client
        for key, content in STORED[history].items():
            match content:
                case {"string": packed}:
                    client.set(key, bytes.fromhex(packed))
                case {"hash": fields}:
                    client.hset(key, mapping=fields)
                case {"zset": scores}:
                    client.zadd(key, scores)
                case {"list": items}:
                    client.rpush(key, *items)
        return Fleet(own_server, history)

    return restored


def key_named(part):
    return f"letup:1:{{https://api.example/a%20%7Bb%7D}}:{part}"


def free_the_slots(server):
    """What the earlier release does to its lease when its attempts end."""
    server.client.hset(key_named("members"), f"{3:016x}", f"0 {START + LEASE:.3f} 99")


def test_stored_slots_are_held_until_their_lease_ends(restored):
    fleet = restored("busy")
    member = fleet.member()
    assert isinstance(fleet.acquire(member, LEASE), float)
    assert isinstance(fleet.acquire(member, LEASE + 5), SharedPermit)


def test_a_stored_waiter_is_woken_and_goes_first(own_server, restored):
    fleet = restored("busy")
    free_the_slots(own_server)
    assert fleet.acquire(fleet.member(), 5) == pytest.approx(6)
    assert own_server.client.llen(key_named(f"bell:{4:016x}")) == 1


def test_the_stored_budget_and_failure_counts_apply(restored):
    fleet = restored("busy")
    member = fleet.member()
    fleet.client.now = START + 4
    assert member.allow_retry(4, 0.1) is StopReason.BUDGET
    fleet.attempt(member, LEASE + 5, TRANSIENT)
    assert fleet.acquire(member, LEASE + 6) == Rejected(29)


def test_the_stored_rate_delays_the_next_start(own_server, restored):
    fleet = restored("busy")
    own_server.client.delete(key_named("line"))
    fleet.policy = fleet.policy.replace(concurrency=3)
    assert fleet.acquire(fleet.member(), 4.25) == pytest.approx(5)


def test_a_stored_open_breaker_rejects(restored):
    fleet = restored("open breaker")
    assert fleet.acquire(fleet.member(), 15) == Rejected(45)


def test_a_stored_pause_delays_every_start(restored):
    fleet = restored("pause")
    member = fleet.member()
    assert isinstance(fleet.acquire(member, 15), float)
    assert member.paused_until == pytest.approx(120)


def test_status_reads_stored_keys(own_server, restored):
    restored("busy")
    [guard] = read_status(own_server.url)
    assert (guard["name"], guard["concurrency"], guard["waiting"]) == (NAME, 2, 1)


def without_serials(entries):
    """A member's serial counts its own requests, and no other process compares it."""
    return sorted(entry.split()[:2] for entry in entries)


def test_the_limits_that_the_first_release_learned_are_where_the_estimator_starts(restored):
    fleet = restored("learned")
    rate, concurrency = map(float, fleet.client.eval(READ_SEARCH, 1, key_named("state")))
    assert rate < 100
    member = fleet.member()
    for at in (15, 16):
        fleet.attempt(member, at, SUCCESS)
        assert (member.rate, member.limit) == (pytest.approx(rate), int(concurrency))


@pytest.mark.parametrize("history", HISTORIES)
def test_the_same_history_writes_the_same_keys(own_server, history):
    fleet, client = Fleet(own_server, history), own_server.client
    held = HISTORIES[history](fleet)

    def flatten(packed):
        return sorted(client.eval(FLATTEN_STATE, 0, packed))

    for key, content in STORED[history].items():
        match content:  # the members' ids are random, so only the values can be compared
            case {"string": packed}:
                assert flatten(fleet.client.get(key)) == flatten(bytes.fromhex(packed))
            case {"hash": fields}:
                assert without_serials(client.hvals(key)) == without_serials(fields.values())
            case {"zset": scores}:
                written = client.zrange(key, 0, -1, withscores=True)
                assert [score for _, score in written] == list(scores.values())
            case {"list": items}:
                assert client.lrange(key, 0, -1) == items
    assert all(0 < client.ttl(key) < 3600 for key in client.scan_iter())
    del held
