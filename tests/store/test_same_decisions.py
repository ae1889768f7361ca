"""The Lua and the Python limits get the same random events, and must make the same decisions."""

from collections import Counter
from math import inf
from random import Random

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT
from letup.store.protocol import SharedPermit
from letup.store.redis.scripts import RECHECK
from tests.store.clock import ClockedClient

BUDGET = {"ratio": 0.29, "reserve": 1, "window": 0.8}
IN_A_ROW = {"failures": 3, "cooldown": 0.2}
BY_SHARE = {"failure_rate": 0.4, "min_calls": 4, "window": 0.6, "cooldown": 0.25}
STEPS = 1200

CASES = {
    "rate": ({"rate": 40}, {"wait"}),
    "fast rate": ({"rate": 700, "burst": 2}, {"wait"}),
    "concurrency": ({"concurrency": 3}, {"full"}),
    "budget": ({"budget": BUDGET, "concurrency": 50}, {"BUDGET"}),
    "breaker": ({"breaker": IN_A_ROW}, {"rejected", "BREAKER", "half-open"}),
    "breaker by share": ({"breaker": BY_SHARE}, {"rejected", "BREAKER", "half-open"}),
    "waiting breaker": ({"breaker": {**IN_A_ROW, "wait": True}, "rate": 90}, {"wait", "half-open"}),
    "all": (
        {"rate": 60, "burst": 3, "concurrency": 4, "budget": BUDGET, "breaker": BY_SHARE},
        {"wait", "full", "rejected", "BUDGET", "BREAKER"},
    ),
}


class Pair:
    """Sends each event to both limiters. `seen` counts the kinds of answer."""

    def __init__(self, client, name, policy):
        self.client = client
        self.local_events, self.shared_events = [], []
        self.local = AdmissionController(policy, self.local_events.append)
        self.shared = client.member(name, policy, on_change=self.shared_events.append)
        self.running = []
        self.waiting = False
        self.seen = Counter()

    def acquire(self, now, demand):
        calls = len(self.client.calls)
        shared = self.shared.try_acquire(now, demand)
        if len(self.client.calls) == calls:  # it knew from its last reply that it had to wait
            assert self.local.ready_at(now, demand) > now or self.local.rejection(now)
            return
        local = self.local.try_acquire(now, demand)
        self.waiting = isinstance(local, float)
        if isinstance(local, Permit):
            assert isinstance(shared, SharedPermit)
            self.running.append((local, shared))
        elif isinstance(local, Rejected):
            assert shared.retry_after == pytest.approx(local.retry_after)
            self.seen["rejected"] += 1
        elif local == inf or (self.local.breaker and self.local.breaker.state == "half-open"):
            assert now < shared <= min(local, now + RECHECK) + 1e-6
            self.seen["full"] += 1
        else:
            assert shared - now == pytest.approx(min(local - now, RECHECK), abs=1e-6)
            self.seen["wait"] += 1

    def release(self, now, index, verdict, keep_slot=False):
        local, shared = self.running[index] if keep_slot else self.running.pop(index)
        free_retry = self.local.release(local, verdict, now, keep_slot)
        assert self.shared.release(shared, verdict, now, keep_slot) == free_retry

    def retry(self, now, wait, free):
        stop = self.local.allow_retry(now, wait, free)
        assert self.shared.allow_retry(now, wait, free) == stop
        self.seen[stop and stop.name] += 1

    def stop_waiting(self):
        if self.waiting:
            self.waiting = False
            self.local.stop_waiting()
            self.shared.stop_waiting()


@pytest.mark.parametrize("case", CASES)
def test_lua_and_python_make_the_same_decisions(server, name, case):
    settings, must_see = CASES[case]
    client, draw = ClockedClient(server, 1_800_000_000.0), Random(case)
    pair = Pair(client, name, Policy(**settings))
    for step in range(STEPS):
        if step % 100 == 0:
            failure_rate = (0, 0.9, 0.1, 1, 0.03, 0.5)[step // 100 % 6]
            acquire_rate = draw.choice([0.35, 0.6])
        client.now += draw.choices([0, 0.001, 0.02, 1.5], [30, 40, 30, 1])[0] * draw.random()
        now, action = client.now, draw.random()
        if action < acquire_rate or not pair.running:
            pair.acquire(now, Demand(first=draw.random() < 0.7, needs_slot=draw.random() < 0.9))
        elif action < 0.85:
            failure = draw.choice([TRANSIENT, TRANSIENT, TRANSIENT, THROTTLED, None])
            verdict = failure if draw.random() < failure_rate else SUCCESS
            pair.release(now, draw.randrange(len(pair.running)), verdict, draw.random() < 0.1)
        elif action < 0.97:
            pair.retry(now, draw.random() ** 3 * 0.3, draw.random() < 0.2)
        else:
            pair.stop_waiting()
        assert pair.shared_events == pair.local_events
    assert must_see <= {*pair.seen, *pair.local_events}
