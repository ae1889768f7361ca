import gc
import logging
from functools import partial
from itertools import pairwise

import pytest

import letup
from letup.core.limits.gcra import LATENESS
from letup.runtime.limiters.keyed import KeyLimiter
from letup.runtime.registry import KEPT_ANYWAY
from tests.rig.periods import MINUTE
from tests.runtime.modes import Script, together


def test_each_key_has_its_own_rate(run, clock):
    guard, fn = letup.Guard(on=OSError, rate="1/min"), Script(1, clock=clock)
    for key in ("a", "b", None, "a", "b"):
        run(guard.using(key=key), fn)
    assert fn.times == [0, 0, 0, MINUTE, MINUTE]


def test_each_key_has_its_own_breaker_and_no_key_is_logged(run, clock, caplog):
    events = []
    guard = letup.Guard(on=OSError, breaker={"failures": 2}, on_event=events.append)
    bad = guard.using(key="sk-secret")
    with caplog.at_level(logging.INFO), pytest.raises(OSError, match="breaker is open"):
        run(bad, Script(OSError))
    with pytest.raises(letup.CircuitOpen) as rejected:
        run(bad, int)
    assert run(guard.using(key="good"), int) == 0
    assert (bad.stats().breaker, guard.stats().breaker) == ("open", "closed")
    assert "secret" not in f"{events} {caplog.text} {bad!r} {bad.stats()} {rejected.value}"


def test_a_pause_holds_back_only_its_own_key(clock):
    guard = letup.Guard(on=lambda _: letup.Throttled(after=30), adaptive=True, retries=0)
    with pytest.raises(OSError, match="no retries left"):
        guard.using(key="a").call(Script(OSError))
    assert [guard.using(key=key).call(lambda: round(clock.now)) for key in "ba"] == [0, 30]


def test_the_ceiling_and_each_keys_limits_hold_together(clock, arun):
    guard = letup.Guard(on=OSError, rate="1/s", key=str, ceiling={"concurrency": 2})
    starts, peak = {key: [] for key in "abc"}, []

    @guard
    async def work(key):
        starts[key].append(clock.now)
        peak.append(guard.stats().in_flight)
        await clock.asleep(5 if len(peak) < 3 else 0.1)

    assert not any(arun(partial(together, *[partial(work, key) for key in "abc" * 5])))
    assert max(peak) == 2
    assert min(b - a for times in starts.values() for a, b in pairwise(times)) >= 1 - LATENESS


def test_a_key_with_a_backlog_does_not_hold_up_another(clock, arun):
    guard = letup.Guard(on=OSError, ceiling={"concurrency": 1})

    async def small():
        await clock.asleep(0.5)
        assert guard.stats().waiting == 49
        return await guard.using(key="small").acall(clock.asleep, 1) or clock.now

    busy = partial(guard.using(key="busy").acall, clock.asleep, 1)
    assert arun(partial(together, small, *[busy] * 50))[0] == 3


def test_the_ceilings_quota_is_settled_too(clock):
    guard = letup.Guard(on=OSError, ceiling={"quotas": {"tokens": "60/min"}}, cost={"tokens": 60})
    guard.using(key="a").call(letup.settle, tokens=10)
    guard.using(key="b", cost={"tokens": 50}).call(int)
    assert clock.now == 0
    guard.using(key="c", cost={"tokens": 1}).call(int)
    assert clock.now == MINUTE


@pytest.mark.parametrize("inner", ["a", "b", None])
def test_a_nested_call_does_not_deadlock_at_the_ceiling(run, clock, inner):
    guard = letup.Guard(on=OSError, concurrency=1, ceiling={"concurrency": 1}, deadline=1)
    assert run(guard.using(key="a"), lambda: [guard.using(key=inner).call(int) for _ in "12"])
    assert run(guard.using(key="c"), int) == 0


def test_idle_keys_are_dropped_and_the_others_kept(clock):
    guard = letup.Guard(on=OSError, breaker=True, key=abs)
    guard.using(key="down").open_breaker()
    for key in range(5 * KEPT_ANYWAY):
        guard.call(int, key)
    gc.collect()
    assert sum(type(it) is KeyLimiter for it in gc.get_objects()) <= KEPT_ANYWAY + 1
    assert guard.using(key="down").stats().breaker == "open"


def test_a_key_that_cannot_be_hashed_is_not_shown():
    with pytest.raises(TypeError, match=r"^a key must be hashable, and a list is not$"):
        letup.Guard(on=OSError).using(key=["secret"])


def test_an_async_key_function_is_refused_and_does_not_skip_the_limits():
    async def tenant():
        return "acme"

    with pytest.raises(TypeError, match="give a plain function"):
        letup.Guard(on=OSError, concurrency=1, key=tenant).call(int)


def test_a_keys_failures_add_up_while_other_keys_come_and_go(clock):
    guard = letup.Guard(on=ValueError, retries=0, breaker={"failures": 2}, fallback=type)
    failing = guard.using(key="failing")
    failing.call(int, "bad")
    for key in range(KEPT_ANYWAY + 1):
        guard.using(key=key).call(int)
    gc.collect()
    failing.call(int, "bad")
    assert failing.stats().breaker == "open"


def test_a_key_nested_in_another_borrows_from_its_own_attempt_further_out(clock):
    guard = letup.Guard(on=(), concurrency=1, ceiling={"concurrency": 1})
    one, other = guard.using(key="one"), guard.using(key="other")
    assert one.call(other.call, one.call, other.call, int, "7") == 7
    assert (clock.now, guard.stats().in_flight) == (0, 0)


def test_a_pause_holds_back_only_its_own_key_under_a_ceiling(clock):
    guard = letup.Guard(on=lambda _: letup.Throttled(30), retries=0, ceiling={"concurrency": 5})
    with pytest.raises(OSError, match="no retries left"):
        guard.using(key="a").call(Script(OSError))
    assert [guard.using(key=key).call(lambda: clock.now) for key in "ba"] == [0, 30]
