"""The Lua and the Python limits get the same random events, and must make the same decisions."""

from collections import Counter
from math import inf
from random import Random

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.charge import Charge
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.limits.quota import windows_of
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT
from letup.store.storage import RECHECK, Adjustment, Grant
from tests.store.clock import clocked
from tests.store.kinds import both_kinds

BUDGET = {"ratio": 0.29, "reserve": 1, "window": 0.8}
IN_A_ROW = {"failures": 3, "cooldown": 0.2}
BY_SHARE = {"failure_rate": 0.4, "min_calls": 4, "window": 0.6, "cooldown": 0.25}
STEPS = 1200

CASES = {
    "rate": ({"rate": 40}, {"wait"}),
    "fast rate": ({"rate": 700, "burst": 2}, {"wait"}),
    "quota": ({"quotas": {"requests": "5/200ms"}}, {"wait"}),
    "large quota": ({"quotas": {"requests": "150/5s"}}, {"wait"}),
    "burst above the rate": ({"rate": 20, "burst": 25}, {"wait"}),
    "concurrency": ({"concurrency": 3}, {"full"}),
    "budget": ({"budget": BUDGET, "concurrency": 50}, {"BUDGET"}),
    "breaker": ({"breaker": IN_A_ROW}, {"rejected", "BREAKER", "half-open"}),
    "breaker by share": ({"breaker": BY_SHARE}, {"rejected", "BREAKER", "half-open"}),
    "waiting breaker": ({"breaker": {**IN_A_ROW, "wait": True}, "rate": 90}, {"wait", "half-open"}),
    "together": (
        {"rate": 60, "burst": 3, "concurrency": 4, "budget": BUDGET, "breaker": BY_SHARE},
        {"wait", "full", "rejected", "BUDGET", "BREAKER"},
    ),
}


class Pair:
    """Sends each event to both limiters. `seen` counts the kinds of answer."""

    def __init__(self, client, name, policy):
        self.events, self.running, self.seen = [], [], Counter()
        self.local = AdmissionController(policy, self.events.append, in_store=True)
        self.shared = client.member(name, policy)

    def acquire(self, now, demand):
        self.compare(now, demand, self.shared.ask(demand))

    def release(self, now, index, verdict, keep_slot=False):
        local, shared = self.running[index] if keep_slot else self.running.pop(index)
        waiting, free_retry = (
            self.shared.waiting,
            self.local.release(local, verdict, now, keep_slot),
        )
        assert self.shared.release(shared, verdict, keep_slot) == free_retry
        self.compare(now, waiting, self.shared.answer)

    def retry(self, now, wait, free):
        waiting, stop = self.shared.waiting, self.local.allow_retry(now, wait, free)
        assert self.shared.allow_retry(wait, free) == stop
        self.seen[stop and stop.name] += 1
        self.compare(now, waiting, self.shared.answer)

    def stop_waiting(self):
        if self.shared.waiting:
            self.local.stop_waiting()
            self.shared.stop_waiting()

    def compare(self, now, demand, shared):
        """Checks the store's answer to a demand, if the last request had one."""
        if demand is None:
            return
        local = self.local.try_acquire(now, demand)
        if isinstance(local, Permit):
            assert isinstance(shared, Grant)
            self.running.append((local, shared))
        elif isinstance(local, Rejected):
            assert shared.retry_after == pytest.approx(local.retry_after)
            self.local.stop_waiting()
            self.seen["rejected"] += 1
        elif local == inf or (self.local.breaker and self.local.breaker.state == "half-open"):
            assert 0 < shared <= min(local - now, RECHECK) + 1e-6
            self.seen["full"] += 1
        else:
            assert shared == pytest.approx(min(local - now, RECHECK), abs=1e-6)
            self.seen["wait"] += 1


@both_kinds
@pytest.mark.parametrize("case", CASES)
def test_lua_and_python_make_the_same_decisions(server, name, case):
    settings, must_see = CASES[case]
    client, draw = clocked(server, 1_800_000_000.0), Random(case)
    pair = Pair(client, name, Policy(**settings))
    for step in range(STEPS):
        if step % 100 == 0:
            failure_rate = (0, 0.9, 0.1, 1, 0.03, 0.5)[step // 100 % 6]
            acquire_rate = draw.choice([0.35, 0.6])
        client.now += draw.choices([0, 0.001, 0.02, 1.5], [30, 40, 30, 1])[0] * draw.random()
        now, action = client.now, draw.random()
        if action < acquire_rate or not pair.running:
            first, needs_slot = draw.random() < 0.7, draw.random() < 0.9
            cost = 2 if "rate" in case and step % 7 == 0 else 1
            pair.acquire(now, Demand(first, cost, needs_slot))
        elif action < 0.85:
            failure = draw.choice([TRANSIENT, TRANSIENT, TRANSIENT, THROTTLED, None])
            verdict = failure if draw.random() < failure_rate else SUCCESS
            pair.release(now, draw.randrange(len(pair.running)), verdict, draw.random() < 0.1)
        elif action < 0.97:
            pair.retry(now, draw.random() ** 3 * 0.3, draw.random() < 0.2)
        else:
            pair.stop_waiting()
        assert pair.shared.last.breaker == (pair.local.breaker and pair.local.breaker.state)
    assert must_see <= {*pair.seen, *pair.events}


@both_kinds
def test_a_store_and_a_process_correct_their_windows_alike(server, name):
    policy, draw = Policy(quotas={"tokens": "5000/s"}), Random(0)
    client = clocked(server, 1_800_000_000.0)
    pair, charges = Pair(client, name, policy), []
    for _ in range(STEPS):
        client.now += draw.choice([0, 0.002, 0.01]) * draw.random()
        now, amounts = client.now, {"tokens": draw.uniform(0, 60)}
        if draw.random() < 0.6 or not charges:
            pair.acquire(now, Demand(amounts=amounts))
            if pair.running:
                charges.append(Charge(windows_of(policy), amounts, pair.running.pop()[0].started))
            pair.stop_waiting()
        else:
            charge = draw.choice(charges[-300:])
            late = draw.random() < 0.3
            entries = charge.delay(draw.random()) if late else charge.settle(amounts, now)
            pair.local.quotas.apply(entries, now)
            pair.shared.send(adjustments=[Adjustment(entries)])
        assert pair.shared.last.quotas == pytest.approx(pair.local.quotas.levels(now), abs=1e-6)
    assert pair.seen["wait"]
