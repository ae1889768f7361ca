"""A throttled answer's wait holds back all calls, also of a guard that has no limits."""

import asyncio
from contextlib import suppress
from functools import partial

import pytest

import letup
from letup import Guard, Throttled, Transient
from tests.rig.redis import redis_server
from tests.runtime.modes import Script, as_async, in_loop, together

LIMITS = [{}, {"timeout": 99}, {"concurrency": 9}, {"ceiling": {"concurrency": 9}}]


class Refused(Exception):
    """Carries its own verdict."""


def make(**settings):
    return Guard(on=lambda error: error.args[0], **{"retries": 0, **settings})


def refuse(guard, verdict):
    with suppress(Refused):
        guard.call(Script(Refused(verdict)))


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_one_calls_wait_pauses_the_next(run, clock, limits):
    guard = make(**limits)
    with pytest.raises(Refused):
        run(guard, Script(Refused(Throttled(after=30))))
    assert guard.stats().paused == 30
    assert run(guard, lambda: clock.now) == 30
    assert guard.stats().paused == 0


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_a_pause_is_for_one_key(clock, limits):
    guard = make(**limits)
    views = [guard, guard.using(key="b"), guard.using(key="a")]
    refuse(views[-1], Throttled(after=30))
    assert [view.stats().paused for view in views] == [0, 0, 30]
    assert [view.call(lambda: clock.now) for view in views] == [0, 0, 30]


@pytest.mark.parametrize(
    "verdict",
    [Throttled(), Throttled(after=301), Throttled(after=30, isolated=True), Transient(after=30)],
)
def test_other_verdicts_pause_nothing(clock, verdict):
    refuse(guard := make(), verdict)
    assert guard.call(lambda: clock.now) == 0


def test_a_call_whose_deadline_is_within_the_pause_fails_at_once(clock):
    refuse(guard := make(), Throttled(after=30))
    with letup.deadline(29), pytest.raises(letup.DeadlineExceeded):
        guard.call(int)
    assert clock.now == 0


@in_loop
async def test_calls_that_began_before_the_pause_obey_it_and_lengthen_it(clock):
    guard, starts = make(retries=1, initial=2, jitter="none"), []

    async def ask(seconds, verdicts):
        starts.append(clock.now)
        await clock.asleep(seconds)
        if verdicts:
            raise Refused(verdicts.pop())

    async def count_waiting():
        await clock.asleep(20)
        return guard.stats().waiting

    plans = [(0, Transient()), (1, Throttled(after=10)), (5, Throttled(after=30))]
    calls = [partial(guard.acall, ask, seconds, [verdict]) for seconds, verdict in plans]
    assert await together(*calls, count_waiting) == [None, None, None, 2]
    assert min(starts[3:]) == 35


@in_loop
async def test_a_map_sends_nothing_into_a_ban(clock):
    starts = []

    async def ask(item):
        starts.append(now := clock.now)
        await clock.asleep(1 + item % 7 / 10)
        if 3 <= now < 13:
            raise Refused(Throttled(after=13 - now))

    async with make(retries=5).amap(ask, range(200)) as outcomes:
        assert not any([outcome.error async for outcome in outcomes])
    assert not [at for at in starts if 4.6 < at < 13]  # 4.6 is when the first refusal is heard


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_an_attempt_that_has_made_nested_calls_can_still_pause_the_guard(clock, limits):
    @(guard := make(**limits))
    def outer():
        guard.call(int)
        refuse(guard, Transient())
        raise Refused(Throttled(after=30))

    with pytest.raises(Refused):
        outer()
    assert guard.stats().paused == 30


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@in_loop
async def test_the_copy_that_loses_a_hedge_can_pause_the_guard(clock, limits):
    guard = make(hedge=1, **limits)
    copies = iter([partial(clock.asleep, 2), as_async(Script(Refused(Throttled(after=30))))])
    await guard.acall(lambda: next(copies)())
    assert guard.stats().paused == 29


def test_guards_with_a_store_and_no_limits_share_their_pauses():
    with redis_server() as server:
        mine, other = (make(name="api", store=server.url, lease=lease) for lease in (8, 9))
        refuse(other.using(key="a"), Throttled(after=200))
        assert asyncio.run(mine.acall(as_async(int))) == 0
        with pytest.raises(letup.DeadlineExceeded):
            mine.using(key="a", deadline=100).call(int)
