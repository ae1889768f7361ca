import asyncio
import gc
import pickle
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import letup
from letup.http.httpx import Client
from letup.http.requests import Session
from tests.rig.nginx import nginx
from tests.rig.periods import MINUTE
from tests.rig.redis import distant
from tests.store.kinds import both_kinds
from tests.store.scenes import eventually, fail, holding, most_at_once, status_of


def keys_of(server, name):
    return sorted(server.client.scan_iter(f"*{{{name}}}*"))


def is_full(guard):
    with suppress(letup.DeadlineExceeded), letup.deadline(0.2):
        return guard.call(bool)
    return True


def test_making_a_guard_neither_connects_nor_writes(own_server, member):
    connections = own_server.client.info("stats")["total_connections_received"]
    guard = member(own_server, rate=5, concurrency=2, breaker=True)
    assert guard.stats().concurrency == 2
    assert own_server.client.info("stats")["total_connections_received"] == connections
    assert own_server.client.dbsize() == 0


def test_a_call_under_a_rate_is_one_round_trip(own_server, member):
    guard = member(own_server, rate=100, burst=100)
    for _ in range(50):
        guard.call(int)
    assert 50 <= own_server.scripts_run() < 55  # on a busy machine a call may have to ask again


@both_kinds
def test_slots_are_shared_and_handed_over(member):
    one, other = member(concurrency=2), member(concurrency=2)
    with ThreadPoolExecutor() as pool:
        with holding(one), holding(other):
            waiting = pool.submit(one.call, int)
            eventually(lambda: one.stats().waiting)
            assert is_full(other)
            assert not waiting.done()
        assert waiting.result(30) == 0


def test_a_thousand_waiters_ask_about_once_a_second(own_server, member):
    one, other = member(own_server, concurrency=1), member(own_server, concurrency=1)

    async def main():
        with holding(one):
            calls = asyncio.gather(*(other.acall(asyncio.sleep, 0) for _ in range(1000)))
            await asyncio.sleep(0)
            before, began = own_server.scripts_run(), time.monotonic()
            await asyncio.sleep(0.6)
            assert own_server.scripts_run() - before <= 3 + 3 * (time.monotonic() - began)
        assert len(await calls) == 1000

    asyncio.run(main())


@both_kinds
@pytest.mark.parametrize("limit", [{"rate": 100}, {"concurrency": 1}])
def test_a_greedy_process_does_not_starve_a_modest_one(member, limit):
    greedy, modest = member(**limit), member(**limit)

    async def main():
        crowd = [asyncio.create_task(greedy.acall(asyncio.sleep, 0.01)) for _ in range(3000)]
        for _ in range(10):
            await modest.acall(asyncio.sleep, 0)
        assert greedy.stats().attempts < 500
        for task in crowd:
            task.cancel()
        await asyncio.wait(crowd)

    asyncio.run(main())


@both_kinds
@pytest.mark.parametrize("limit", [{"rate": 2000}, {"concurrency": 1}])
def test_callers_of_one_process_start_in_the_order_they_came(member, limit):
    guard, order = member(**limit), []
    guard.call(int)

    async def note(number):
        order.append(number)

    async def main():
        await asyncio.gather(*(guard.acall(note, number) for number in range(100)))

    asyncio.run(main())
    assert order == list(range(100))


@both_kinds
def test_a_long_attempt_keeps_its_slot_past_the_lease(server, member, name):
    with holding(member(concurrency=1, lease=0.2)):
        time.sleep(0.21)
        eventually(lambda: status_of(server, name)["in_flight"] == 1)


def test_cancelled_callers_leave_no_slot_and_no_queue_entry_behind(server, member, name):
    guard, other = member(concurrency=3), member(concurrency=3)

    async def main():
        for pause in range(30):
            tasks = [asyncio.create_task(guard.acall(asyncio.sleep, 60)) for _ in range(6)]
            await asyncio.sleep(pause / 10_000)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    asyncio.run(main())
    with holding(other, 3):
        eventually(lambda: not server.client.exists(f"letup:1:{{{name}}}:line"))
    assert guard.stats().waiting == guard.stats().in_flight == 0


def test_a_task_cancelled_in_mid_request_does_not_pass_its_reply_to_the_next_call(own_server):
    settings = {"on": OSError, "store": own_server.url, "deadline": 30}
    free = letup.Guard(name="free", rate=1000, burst=1000, **settings)
    spent = letup.Guard(name="spent", rate="1/h", **settings)

    async def main():
        with own_server.frozen():
            call = asyncio.create_task(free.acall(asyncio.sleep, 0))
            await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
        await spent.acall(asyncio.sleep, 0)

    assert free.call(int) == spent.call(int)
    with pytest.raises(letup.DeadlineExceeded):
        asyncio.run(main())


@both_kinds
def test_a_wait_that_cannot_end_before_the_deadline_is_not_started(member):
    member(rate="1/h").call(int)
    began = time.monotonic()
    with pytest.raises(letup.DeadlineExceeded):
        member(rate="1/h", deadline=60).call(int)
    assert time.monotonic() - began < 30


@both_kinds
def test_a_breaker_opened_by_one_is_open_for_a_newcomer_until_the_same_time(member):
    settings, events = {"breaker": {"failures": 2, "cooldown": 60}, "retries": 0}, []
    first = member(**settings, on_event=events.append)
    for _ in range(2):
        with pytest.raises(ConnectionError):
            first.call(fail)
    assert eventually(lambda: [it.breaker for it in events if it.kind == "breaker"]) == ["open"]
    time.sleep(0.2)
    bounds = []
    for guard in (first, member(**settings)):
        asked = time.monotonic()
        with pytest.raises(letup.CircuitOpen) as rejection:
            guard.call(int)
        bounds.append(
            [moment + rejection.value.retry_after for moment in (asked, time.monotonic())]
        )
        assert guard.stats().breaker == "open"
    assert max(low for low, _ in bounds) <= min(high for _, high in bounds) + 0.001


@both_kinds
def test_the_whole_fleet_makes_one_probe(member):
    guards, done = [member(breaker={"cooldown": 600}) for _ in range(8)], threading.Event()
    with pytest.raises(ConnectionError):
        member(breaker={"failures": 1, "cooldown": 0.1}, retries=0, lease=0.1).call(fail)
    time.sleep(0.11)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(guard.call, done.wait, 30) for guard in guards]
        eventually(lambda: sum(call.done() for call in calls) == 7)
        done.set()
    assert sum(isinstance(call.exception(), letup.CircuitOpen) for call in calls) == 7
    # The probe's success reaches the store in the background, after its call has returned.
    eventually(lambda: any(guard.stats().breaker == "closed" for guard in guards))
    assert all(guard.call(bool, 1) for guard in guards)


@both_kinds
def test_callers_that_wait_for_a_probe_go_on_when_it_succeeds(member):
    settings = {"breaker": {"failures": 1, "cooldown": 0.3, "wait": True}, "retries": 0}
    one, other = member(**settings), member(**settings)
    with pytest.raises(ConnectionError):
        one.call(fail)
    with ThreadPoolExecutor() as pool, holding(one):
        waiting = pool.submit(other.call, int)
    assert waiting.result() == 0


@both_kinds
def test_the_retry_budget_is_the_fleets(member):
    settings = {"budget": {"ratio": 0, "reserve": 3, "window": 600}, "initial": 0, "retries": 2}
    guards = [member(**settings) for _ in range(3)]
    for guard in guards:
        with pytest.raises(ConnectionError) as failure:
            guard.call(fail)
    assert [guard.stats().retries for guard in guards] == [2, 1, 0]
    assert "budget is spent" in failure.value.__notes__[0]


@both_kinds
def test_a_retry_after_that_one_process_gets_pauses_all(member):
    settings = {"adaptive": True, "retries": 0, "on": lambda _: letup.Throttled(after=120)}
    with pytest.raises(ConnectionError):
        member(**settings).call(fail)
    other = member(**settings, deadline=60)
    with pytest.raises(letup.DeadlineExceeded):
        other.call(int)
    assert 60 < other.stats().paused <= 120


def test_a_retry_after_also_stops_the_calls_whose_permits_were_granted_ahead(server, name):
    async def refuse():
        raise ConnectionError

    async def main():
        await guard.acall(asyncio.sleep, 0)
        await asyncio.gather(*(guard.acall(refuse) for _ in range(10)), return_exceptions=True)

    with distant(server, 0.03) as url:
        settings = {"adaptive": True, "retries": 0, "deadline": 60, "name": name, "store": url}
        guard = letup.Guard(on=lambda _: letup.Throttled(after=120), **settings)
        asyncio.run(main())
    assert guard.stats().attempts == 2


def test_http_clients_share_an_origins_limit(server):
    with (
        nginx(files=1) as site,
        Client(policy=letup.Policy(rate="1/h", deadline=30), store=server.url) as one,
        Session(policy=letup.Policy(rate="1/h", deadline=30), store=f"{server.url}/0") as other,
    ):
        assert one.get(site.urls("open")[0]).status_code == 200
        with pytest.raises(TimeoutError):
            other.get(site.urls("open")[0])
        assert len(site.requests()) == 1


@both_kinds
def test_different_limits_under_one_name_warn_once(member):
    member(rate=500, concurrency=2).call(int)
    other = member(rate=900, concurrency=2)
    with pytest.warns(RuntimeWarning, match="rate is 900.0 here and 500.0 there. Each") as caught:
        [other.call(int) for _ in range(3)]
    assert len(caught) == 1


@both_kinds
def test_settings_that_are_not_shared_may_differ(member):
    with warnings.catch_warnings(action="error"):
        assert member(rate=500, retries=1).call(int) == member(rate=500, timeout=9).call(int)


@both_kinds
def test_names_are_kept_apart(member):
    names = ["a", "A", "a}", "a%7D", "}{", "a b", "é", "*", "a}:state", "\udc80"]
    assert [member(name=name, rate="1/h", deadline=30).call(int) for name in names] == [0] * 10


def test_the_next_call_works_after_scripts_and_then_keys_are_flushed(own_server, member):
    guard = member(own_server, rate=1000, concurrency=1, breaker=True, budget=True, adaptive=True)
    for flush in (own_server.client.script_flush, own_server.client.flushall):
        guard.call(flush)
        assert guard.call(int) == 0
        flush()
        assert guard.call(int) == 0


def test_running_attempts_count_again_after_a_flush(own_server, member, name):
    with holding(member(own_server, concurrency=1, lease=0.2)):
        own_server.client.flushall()
        eventually(lambda: status_of(own_server, name)["in_flight"] == 1)


def test_virtual_time_leaves_the_store_alone(server, member, name):
    guard = member(rate="1/min")
    with letup.testing.virtual_time() as clock:
        guard.call(int)
        guard.call(int)
        assert clock.now == pytest.approx(MINUTE)
    assert keys_of(server, name) == []


def test_copies_of_a_guard_count_as_one_process(server, member, name):
    pickled = pickle.dumps(member(concurrency=4))
    for _ in range(5):
        pickle.loads(pickled).call(int)
        gc.collect()
    assert server.client.hlen(f"letup:1:{{{name}}}:members") == 1


def test_a_guard_that_is_no_longer_used_leaves_no_connection(own_server, member):
    member(own_server, concurrency=1, lease=0.1).call(int)
    eventually(lambda: gc.collect() >= 0 and len(own_server.client.client_list()) == 1)


@both_kinds
def test_a_waiter_on_a_stopped_event_loop_delays_nobody_for_long(member):
    guard, loop = member(concurrency=1, deadline=20), asyncio.new_event_loop()
    with holding(guard):
        tasks = [loop.create_task(guard.acall(asyncio.sleep, 0, n)) for n in range(100)]
        loop.run_until_complete(asyncio.sleep(0.05))
    assert guard.call(int) == 0
    assert loop.run_until_complete(asyncio.gather(*tasks)) == list(range(100))
    loop.close()


@both_kinds
def test_nested_calls_keep_to_the_limits_while_another_process_waits(member):
    guard, other = (member(concurrency=1, rate=200, deadline=20) for _ in range(2))
    spans = []

    async def inner():
        began = time.monotonic()
        await asyncio.sleep(0.001)
        spans.append((began, time.monotonic()))

    async def outer():
        waiting = pool.submit(other.call, time.monotonic)
        eventually(lambda: other.stats().waiting)
        await asyncio.gather(*(guard.acall(inner) for _ in range(20)))
        return waiting

    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        other_started = asyncio.run(guard.acall(outer)).result()
    assert most_at_once(spans) == 1
    assert began + 18 / 200 < spans[-1][0] < other_started


def test_a_listener_may_use_a_guard_when_called_in_the_background(own_server, member):
    results, other = [], member(name="other", rate=100)
    settings = {"on_store_error": "raise", "on_event": lambda _: results.append(other.call(int))}
    with holding(member(own_server, concurrency=1, lease=0.1, **settings)):
        own_server.kill()
        assert eventually(lambda: results) == [0]


@both_kinds
def test_a_plain_call_will_not_block_the_loop_whose_tasks_hold_the_slots(member):
    guard = member(concurrency=1)

    async def main():
        holder = asyncio.create_task(guard.acall(asyncio.sleep, 60))
        while not guard.stats().in_flight:
            await asyncio.sleep(0.005)
        with pytest.raises(RuntimeError, match="would block the running event loop"):
            guard.call(int)
        holder.cancel()

    asyncio.run(main())
