import asyncio

import pytest

import letup
from letup.core.limits.charge import Charge
from letup.core.limits.limit import Demand
from letup.core.limits.quota import windows_of
from letup.store.limiter import limiter
from letup.store.storage import Adjustment, Grant
from tests.store.clock import ClockedClient, clocked
from tests.store.kinds import both_kinds

DAILY = {"tokens": "1000/1000d"}


def left(guard):
    guard.using(cost={}).call(int)
    return round(guard.stats().quotas["tokens"])


@both_kinds
def test_a_quota_and_its_refunds_hold_across_the_fleet(member):
    first, second = member(quotas=DAILY), member(quotas=DAILY)
    first.using(cost={"tokens": 900}).call(lambda: [letup.settle(tokens=300) for _ in "12"])
    assert (left(first), left(second)) == (700, 700)
    second.using(cost={"tokens": 700}).call(int)
    with pytest.raises(letup.DeadlineExceeded):
        first.using(cost={"tokens": 5}, deadline=0.1).call(int)


@both_kinds
def test_a_call_does_not_wait_for_requests_that_cannot_come_back_before_its_deadline(member):
    first, second = (member(quotas={"requests": "1/d"}, deadline=3600) for _ in "12")
    first.call(int)
    for guard in (first, second):
        with pytest.raises(letup.DeadlineExceeded):
            guard.call(int)


def test_a_request_that_runs_twice_refunds_once(server, name):
    client = ClockedClient(server, 0)
    member = client.member(name, letup.Policy(quotas=DAILY))
    member.ask(Demand(amounts={"tokens": 900}))
    charge = Charge(windows_of(letup.Policy(quotas=DAILY)), {"tokens": 900}, member.last.time)
    member.send(adjustments=[Adjustment(charge.settle({"tokens": 600}, 0))])
    client.evalsha(*client.calls[-1])
    assert member.send().quotas == {"tokens": 400}


@both_kinds
def test_cheap_demands_of_one_process_cannot_starve_anothers_large_one(server, name):
    client, policy = clocked(server, 0), letup.Policy(quotas={"tokens": "100/10s"})
    small, large = client.member(name, policy), client.member(name, policy)
    for step in range(1, 1200):
        now = client.now = step / 100
        small.try_acquire(Demand(amounts={"tokens": 50 if step == 1 else 1}))
        if isinstance(large.try_acquire(Demand(amounts={"tokens": 100})), Grant):
            break
    assert now == pytest.approx(10.15, abs=0.1)


@both_kinds
def test_a_process_with_an_urgent_call_goes_before_those_that_wait(server, name):
    client, policy = clocked(server, 0), letup.Policy(rate="2/s")
    batch, urgent, granted = client.member(name, policy), client.member(name, policy), []
    for step in range(70):
        client.now = step / 100
        for priority, each in enumerate([batch, urgent] if step > 10 else [batch]):
            if isinstance(each.try_acquire(Demand(priority=priority)), Grant):
                granted.append(priority)
    assert granted == [0, 1]


def test_keys_are_shared_under_one_ceiling_and_stored_only_as_digests(member, server):
    first, second = (
        member(quotas={"requests": "1/d"}, ceiling={"quotas": {"requests": "2/d"}}) for _ in "12"
    )

    for guard, key, other in ((first, "secret-a", second), (second, "secret-b", first)):
        assert guard.using(key=key, deadline=30).call(int) == 0
        with pytest.raises(letup.DeadlineExceeded):
            other.using(key=key, deadline=0.1).call(int)
    with pytest.raises(letup.DeadlineExceeded):
        first.using(key="secret-c", deadline=0.1).call(int)
    assert "secret" not in str(server.client.keys())
    with pytest.raises(TypeError, match="cannot be shared through a store"):
        first.using(key=object()).call(int)


@both_kinds
def test_a_breaker_opened_by_hand_is_open_for_the_fleet(member):
    first, second = member(breaker=True), member(breaker=True)
    first.open_breaker()
    with pytest.raises(letup.CircuitOpen, match="until it is closed"):
        second.call(int)
    second.reset_breaker()
    assert first.call(int) == 0


@both_kinds
def test_priorities_and_shedding_apply_to_the_calls_that_really_wait(member):
    guard, order = member(concurrency=1, max_waiting=2), []

    async def work(priority):
        order.append(priority)
        while priority == 9 and guard.stats().gave_up < 1:
            await asyncio.sleep(0.005)

    async def main():
        calls = [guard.using(priority=n).acall(work, n) for n in (9, 1, 0, 2)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert isinstance(asyncio.run(main())[2], letup.QueueFull)
    assert order == [9, 2, 1]


@both_kinds
@pytest.mark.parametrize(("slots", "latency", "winner"), [(2, 60, 2), (1, 0.3, 1)])
def test_a_hedge_takes_a_shared_slot_only_if_one_is_free(
    member, monkeypatch, slots, latency, winner
):
    monkeypatch.setattr(limiter, "_ROUND_TRIP", latency / 3)  # for a slow machine
    delays = [latency, 0]

    async def ask():
        number = 3 - len(delays)
        return await asyncio.sleep(delays.pop(0), number)

    assert asyncio.run(member(concurrency=slots, hedge="10ms").acall(ask)) == winner


def test_in_an_outage_the_quota_goes_on_from_its_last_level(member, own_server):
    guard = member(own_server, quotas=DAILY, on_store_error="local")
    guard.using(cost={"tokens": 600}).call(int)
    own_server.kill()
    with pytest.warns(RuntimeWarning):
        guard.using(cost={"tokens": 300}).call(letup.settle, tokens=100)
    assert left(guard) == 300


@both_kinds
def test_a_quota_with_a_new_period_counts_what_was_spent_for_that_period(server, name):
    client, left = clocked(server, 1_800_000_000.0), []
    hourly = client.member(name, letup.Policy(quotas={"tokens": "1000/h"}))
    hourly.ask(Demand(amounts={"tokens": 900}))
    for seconds, quota in ((30, "950/min"), (40, "950/min"), (0, "1000/d"), (7200, "1000/d")):
        client.now += seconds
        left.append(client.member(name, letup.Policy(quotas={"tokens": quota})).send().quotas)
    assert [it["tokens"] for it in left] == [50, 950, 100, 100]
