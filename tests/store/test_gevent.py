"""A store under gevent's monkey patching. Patching is for good, so each test has a process."""

import subprocess
import sys
from textwrap import dedent
from types import SimpleNamespace

import pytest

from tests.rig.redis import distant
from tests.store.kinds import both_kinds

PATCH = "from gevent import monkey; monkey.patch_all()\n"
IMPORTS = "import asyncio, os, sys, time, gevent, letup, redis\nurl, name = sys.argv[1:]\n"
GUARD = """
guard = letup.Guard(
    on=KeyError, name=name, store={store}, concurrency=2, breaker=True, lease=0.6, initial=0.001,
    on_store_error="raise", on_event=lambda event: listener(event),
)
listener = id
"""
URL, CLIENT = GUARD.format(store="url"), GUARD.format(store="redis.Redis.from_url(url)")
SETUPS = {
    "url": PATCH + IMPORTS + URL,
    "client": PATCH + IMPORTS + CLIENT,
    "patched after the guard is made": IMPORTS + URL + PATCH,
    "patched after the first call": IMPORTS + URL + "guard.call(int)\n" + PATCH,
}


@pytest.fixture
def run(server, name):
    def run(setup, code, at=server):
        url = at.url.replace("127.0.0.1", "localhost")  # a name needs the resolver
        command = [sys.executable, "-W", "ignore", "-c", setup + dedent(code), url, name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


@pytest.mark.parametrize("setup", SETUPS)
def test_greenlets_and_asyncio_share_the_limit_and_see_no_other_loop(run, setup):
    code = """
        running, most = set(), 0

        def attempt(number):
            global most
            running.add(number)
            most = max(most, len(running))
            time.sleep(0.05 if number == 0 else 0.001)
            running.remove(number)
            return 1

        print(asyncio.run(guard.acall(asyncio.sleep, 0, "awaited")))
        calls = [gevent.spawn(guard.call, attempt, number) for number in range(100)]
        print(sum(call.get() for call in calls), most)
        print(guard.call(lambda: asyncio.run(asyncio.sleep(0, "nested"))))
    """
    assert run(SETUPS[setup], code) == ["awaited", "100", "2", "nested"]


def test_a_greenlet_that_is_killed_or_times_out_frees_its_slot(run):
    code = """
        holders = [gevent.spawn(guard.call, time.sleep, 60) for _ in range(4)]
        while guard.stats().in_flight < 2:
            time.sleep(0.01)
        with gevent.Timeout(0.05, False):
            print(guard.call(str, "too early"))
        gevent.killall(holders)
        print(guard.call(guard.stats).in_flight)
        gevent.wait()
    """
    assert run(SETUPS["url"], code) == ["1"]


def test_a_greenlet_that_does_not_yield_for_a_while_is_no_outage(run, server):
    code = """
        listener = print
        guard.call(int)
        time.sleep(0.02)  # the release is then under way
        monkey.get_original("time", "sleep")(1.3)
        print(guard.call(int))
    """
    with distant(server, 0.04) as url:
        assert run(SETUPS["url"], code, SimpleNamespace(url=url)) == ["0"]


def test_a_listener_runs_among_the_greenlets_when_the_store_is_lost(run, own_server):
    code = f"""
        hub, events = gevent.get_hub(), gevent.queue.Queue()
        listener = lambda event: events.put((event.kind, gevent.get_hub() is hub))

        def attempt():
            os.kill({own_server.process.pid}, 9)
            print(*events.get(timeout=30))

        guard.call(attempt)
    """
    assert run(SETUPS["url"], code, own_server) == ["store", "True"]


def test_settling_hedging_and_the_breaker_by_hand(run):
    code = """
        guard = letup.Guard(
            on=KeyError, name=name, store=url, concurrency=2, breaker=True,
            quotas={"tokens": "1000/day"}, on_store_error="raise",
        )
        gevent.spawn(guard.using(cost={"tokens": 900}).call, letup.settle, tokens=100).get()
        print(guard.using(cost={"tokens": 800}, deadline=20).call(str, "refunded"))
        gevent.spawn(guard.open_breaker).get()
        print(guard.using(fallback=type).call(int).__name__)
        guard.close_breaker()
        latencies = iter([1, 0])

        async def lookup():
            await asyncio.sleep(next(latencies))

        asyncio.run(guard.using(hedge=0.01).acall(lookup))
        print(guard.stats().in_flight)
    """
    assert run(SETUPS["url"], code) == ["refunded", "CircuitOpen", "0"]


@both_kinds
def test_a_forked_child_and_its_parent_both_go_on(run):
    code = """
        guard.call(int)
        child = os.fork()
        total = sum(guard.call(int, 1) for _ in range(100))
        if child == 0:
            os._exit(total)
        print(total, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(SETUPS["url"], code) == ["100", "100"]
