"""How much of a limit a fleet uses, on a real Redis, with the network's delay in virtual time."""

from collections import Counter
from heapq import heappop, heappush
from itertools import count, pairwise

import pytest

from letup import Policy
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import FIRST, Demand
from letup.store.limiter.remote import MAX_DEMANDS, RemoteAdmission
from letup.store.redis.storage import RedisStorage
from letup.store.storage import Grant, StoreReply, StoreRequest
from tests.rig.periods import SECOND
from tests.store.clock import ClockedClient

START = 1_800_000_000.0


def process(membership, policy, callers, round_trip, on_start):
    """A process whose callers always want more. It yields each time to wait for, and gets `now`."""
    remote, now = RemoteAdmission(policy, 60, lambda: [FIRST] * callers, pytest.fail), (yield 0.0)
    remote.horizon = 2 * round_trip

    def take_permits(until):
        """Returns early if a request is to be sent."""
        nonlocal now
        while True:
            if not isinstance(answer := remote.try_acquire(now, FIRST), float):
                on_start(now)
            elif remote.asking or now >= until:
                return
            else:
                now = yield min(answer, until)

    while True:
        yield from take_permits(float("inf"))
        if not (demands := remote.take_demands(now)):
            now = yield remote.granted[0].started
            continue
        yield from take_permits(now + round_trip / 2)
        reply = membership.exchange(StoreRequest(None, 60, demands=demands, horizon=remote.horizon))
        yield from take_permits(now + round_trip / 2)
        remote.record(reply, now)


def starts_of(client, name, policy, size, callers, round_trip, seconds):
    """Returns the time and the process of each start."""
    starts, timers, order = [], [], count()
    for number in range(size):
        membership = RedisStorage(client).join(name, policy)

        def on_start(now, number=number):
            starts.append((now, number))

        steps = process(membership, policy, callers, round_trip, on_start)
        heappush(timers, (next(steps) + number / 1000, next(order), steps))
    while (timer := heappop(timers))[0] < seconds:
        now, _, steps = timer
        client.now = START + now
        heappush(timers, (max(steps.send(now), now + 1e-6), next(order), steps))
    return starts


@pytest.mark.parametrize(
    ("rate", "size", "callers", "round_trip"),
    [
        (100, 4, 1, 0.001),
        (100, 4, 1, 0.01),
        (100, 1, MAX_DEMANDS, 0.1),
        (1000, 1, MAX_DEMANDS, 0.01),
        (1000, 4, MAX_DEMANDS, 0.01),
    ],
)
def test_a_fleet_uses_93_percent_of_its_rate_evenly(server, name, rate, size, callers, round_trip):
    client, seconds = ClockedClient(server, START), 400 / rate
    starts = starts_of(client, name, Policy(rate=rate), size, callers, round_trip, seconds)
    assert 0.93 * rate * (seconds - round_trip) <= len(starts) <= 400 / SECOND + 1
    assert min(b - a for (a, _), (b, _) in pairwise(starts)) >= 1 / rate - LATENESS - 1e-5
    assert min(Counter(number for _, number in starts).values()) > 0.7 * 400 / size


@pytest.mark.parametrize("burst", [1, 5])
def test_permits_that_a_blocked_process_missed_do_not_start_together(server, name, burst):
    policy, returned = Policy(rate=100, burst=burst, quotas={"tokens": "1000000/s"}), []
    callers = [Demand(amounts={"tokens": tokens}) for tokens in range(MAX_DEMANDS)]
    membership = RedisStorage(ClockedClient(server, START)).join(name, policy)
    remote = RemoteAdmission(policy, 60, lambda: callers, returned.append)
    remote.try_acquire(0.0, callers[0])
    request = StoreRequest(None, 60, demands=remote.take_demands(0.0), horizon=0.205 * SECOND)
    remote.record(membership.exchange(request), 0.0)
    started = 0
    while not isinstance(remote.try_acquire(0.5, callers[0]), float):
        started, _ = started + 1, callers.pop(0)
    assert (started, len(returned) >= 15) == (burst, True)


@pytest.mark.parametrize("news", [{"paused": 60}, {"breaker": "open", "cooldown": 60}])
def test_a_pause_or_an_open_breaker_voids_the_permits_that_were_granted_ahead(news):
    returned = []
    remote = RemoteAdmission(Policy(rate=10), 60, lambda: [FIRST] * 3, returned.append)
    remote.try_acquire(0.0, FIRST)
    remote.take_demands(0.0)
    remote.record(StoreReply(grants=[Grant(None, delay) for delay in (0.1, 0.2, 0.3)]), 0.0)
    remote.record(StoreReply(**news), 0.05)
    assert (type(remote.try_acquire(0.1, FIRST)), len(returned)) == (float, 3)


def test_a_fleet_uses_all_of_a_quota_in_each_period(server, name):
    policy = Policy(quotas={"requests": "100/s"})
    starts = starts_of(ClockedClient(server, START), name, policy, 4, 8, 0.01, seconds=3)
    assert len(starts) == 300


def test_permits_that_were_left_for_most_of_a_period_are_asked_for_again_but_not_for_ever():
    returned, answers = [], []
    policy = Policy(quotas={"requests": "100/s"})
    remote = RemoteAdmission(policy, 60, lambda: [FIRST] * 3, returned.append)
    remote.try_acquire(0.0, FIRST)
    for now in (0.0, 0.9):
        remote.take_demands(now)
        remote.record(StoreReply(grants=[Grant(None)] * 3), now)
        answers.append((isinstance(remote.try_acquire(now + 0.9, FIRST), float), len(returned)))
    assert answers == [(True, 3), (False, 5)]
