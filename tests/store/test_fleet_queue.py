"""The order in which processes get permits, at times that the test sets."""

from collections import Counter
from heapq import heapreplace
from random import Random

import pytest

from letup import Policy
from letup.core.limits.limit import FIRST, Demand
from letup.core.verdict import SUCCESS
from letup.store.storage import Grant
from tests.rig.periods import TEN_A_SECOND
from tests.store.clock import clocked
from tests.store.kinds import both_kinds

NESTED = Demand(needs_slot=False)


@pytest.fixture
def client(server):
    return clocked(server, 100.0)


@pytest.fixture
def members(client, name):
    return lambda count, **limits: [client.member(name, Policy(**limits)) for _ in range(count)]


@pytest.fixture
def ask(client):
    """Returns a permit, or the seconds to wait."""

    def ask(member, at, demand=FIRST):
        client.now = at
        return member.ask(demand)

    return ask


def granted(answer):
    return isinstance(answer, Grant)


@both_kinds
def test_a_server_clock_that_steps_back_stalls_nobody(members, ask):
    [member] = members(1, rate=TEN_A_SECOND)
    assert granted(ask(member, 5000.0))
    assert ask(member, 1400.0) == pytest.approx(0.1)
    assert granted(ask(member, 1400.11))


@both_kinds
def test_members_get_permits_in_order_of_arrival(members, ask):
    fleet = members(4, rate=TEN_A_SECOND)
    assert granted(ask(fleet[0], 100.0))
    for position, member in enumerate(fleet, 1):
        assert ask(member, 100 + position / 1000) == pytest.approx(position * 0.099)
    assert [granted(ask(member, 100.101)) for member in fleet[::-1]] == [False, False, False, True]


@both_kinds
def test_a_member_that_misses_its_turn_delays_nobody_and_stays_first(members, ask):
    late, prompt = members(2, rate=TEN_A_SECOND)
    assert [granted(ask(late, 100.0)) for _ in range(2)] == [True, False]
    assert [granted(ask(prompt, 100.19)) for _ in range(2)] == [True, False]
    assert not granted(ask(late, 100.19))
    assert [granted(ask(prompt, 100.291)) for _ in range(2)] == [True, False]  # its promised turn
    assert not granted(ask(prompt, 100.392))
    assert granted(ask(late, 100.392))


@both_kinds
def test_a_large_fleet_whose_members_are_often_late_still_uses_its_rate(members, ask):
    fleet, draw = members(100, rate=500), Random(0)
    arrivals, starts = [(100.0, number) for number in range(100)], Counter()
    while (now := arrivals[0][0]) < 101:
        number = arrivals[0][1]
        answer = ask(fleet[number], now)
        starts[number] += granted(answer)
        wait = 0 if granted(answer) else answer
        heapreplace(arrivals, (now + wait + draw.expovariate(1 / 0.02), number))
    assert 400 < starts.total() <= 503
    assert min(starts.values()) >= 3


@both_kinds
def test_a_nested_call_pays_the_rate_but_does_not_wait_behind_those_that_need_a_slot(members, ask):
    holder, *others = members(3, concurrency=1, rate=TEN_A_SECOND)
    outer = ask(holder, 100.0)
    assert not any(granted(ask(other, 100.0)) for other in others)
    assert ask(holder, 100.0, NESTED) == pytest.approx(0.1)
    inner = ask(holder, 100.101, NESTED)
    holder.release(inner, SUCCESS)
    assert not granted(ask(others[0], 100.3))
    holder.release(outer, SUCCESS)
    assert granted(ask(others[0], 100.3))


@both_kinds
def test_a_freed_slot_wakes_the_first_member_that_waits_for_it(members, ask):
    holder, first, second = members(3, concurrency=1)
    permit = ask(holder, 100.0)
    assert not any(granted(ask(member, 100.0 + n / 10)) for n, member in enumerate([first, second]))
    holder.release(permit, SUCCESS)
    assert [member.membership.wait_for_release(0.01) for member in (first, second)] == [True, False]


@both_kinds
def test_a_member_that_stops_renewing_loses_its_slots_when_its_lease_ends(client, name, ask):
    dead, other = (client.member(name, Policy(concurrency=1), lease=10) for _ in range(2))
    ask(dead, 100.0)
    assert [granted(ask(other, at)) for at in (109.99, 110.0)] == [False, True]


@both_kinds
def test_a_permit_that_is_released_twice_frees_one_slot(members, ask):
    one, other = members(2, concurrency=2)
    permits = [ask(one, 100.0) for _ in range(2)]
    for _ in range(2):
        one.release(permits[0], SUCCESS)
    answers = [ask(other, 100.0) for _ in range(2)]
    assert list(map(granted, answers)) == [True, False]


def test_a_request_that_a_later_one_has_overtaken_changes_nothing(client, members, ask):
    one, other = members(2, concurrency=1)
    permit = ask(one, 100.0)
    acquiring = client.calls[-1]
    one.release(permit, SUCCESS)
    assert client.evalsha(*acquiring) is None
    assert granted(ask(other, 100.0))
