"""A store that is used while Python shuts down, or when no thread can start."""

import subprocess
import sys

import pytest

SETUP = """
import asyncio, atexit, gc, sys, threading, letup, redis
from letup import StoreError

def make(store=sys.argv[1], slots=1):
    return letup.Guard(
        on=KeyError, name=sys.argv[2], store=store, on_store_error=sys.argv[3], initial=0.001,
        concurrency=slots, budget=True, breaker=True, quotas={"tokens": "1000/day"},
        cost={"tokens": 0},
    )

def use(guard):
    results = [{}, {0: "done"}]
    try:
        print(guard.call(lambda: results.pop(0)[0]))
    except StoreError as error:
        print(error)

def refuse_threads():
    def start(self):  # as some releases of Python 3.12 do once the main thread has ended
        raise RuntimeError("can't create new thread at interpreter shutdown")

    threading.Thread.start = start

def lose_threads(guard):
    guard.call(int)
    sys.is_finalizing = lambda: True
    atexit.register(setattr, sys, "is_finalizing", lambda: False)
"""
IN_A_FINALIZER = """
class Late:
    def __del__(self):
        use(guard)

gc.disable()
late = Late()
late.cycle = late
del late
"""
NO_THREAD = {
    "refused": "refuse_threads(); use(make())",
    "stopped": "guard = make(); guard.call(int)" + IN_A_FINALIZER,
    "never started": "guard = make(); guard.stats()" + IN_A_FINALIZER,
}


@pytest.fixture
def run(server, name):
    def run(code, on_error="raise"):
        command = [sys.executable, "-c", SETUP + code, server.url, name, on_error]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
        return done.stdout, done.stderr

    return run


def test_without_a_thread_calls_go_on_locally_with_one_warning(run):
    out, err = run(NO_THREAD["stopped"], "local")
    assert (out, err.count("cannot be used (it needs a background thread: ")) == ("done\n", 1)


@pytest.mark.parametrize(
    ("code", "on_error"), [("stopped", "raise"), ("refused", "local"), ("never started", "local")]
)
def test_without_a_thread_calls_raise_if_told_to_or_the_store_was_never_reached(
    run, code, on_error
):
    out, err = run(NO_THREAD[code], on_error)
    assert ("cannot be used (it needs a background thread: " in out, err) == (True, "")


def test_without_a_thread_tasks_keep_to_the_local_limit(run):
    code = """
async def attempt():
    await asyncio.sleep(0.001)
    return guard.stats().in_flight

async def main():
    print(set(await asyncio.gather(*(guard.acall(attempt) for _ in range(5)))))

guard = make(); lose_threads(guard); asyncio.run(main())
"""
    assert run(code, "local")[0] == "{1}\n"


BY_HAND = """
def use(guard):
    try:
        guard.open_breaker()
    except StoreError as error:
        return print(error)
    print(guard.using(fallback=type).call(int).__name__)
    guard.close_breaker()
    print(guard.call(str, "closed"))
"""


def test_without_a_thread_the_breaker_works_by_hand(run):
    assert run(BY_HAND + NO_THREAD["stopped"], "local")[0] == "CircuitOpen\nclosed\n"


def test_without_a_thread_the_breaker_by_hand_can_raise_instead(run):
    assert "it needs a background thread" in run(BY_HAND + NO_THREAD["stopped"], "raise")[0]


def test_without_a_thread_a_quota_goes_on_from_its_last_level_and_is_settled(run):
    code = """
def use(guard):
    guard.using(cost={"tokens": 500}).call(letup.settle, tokens=100)
    for tokens in (610, 600):
        view = guard.using(cost={"tokens": tokens}, deadline=5, fallback=lambda error: "late")
        print(view.call(str, tokens))

guard = make(); guard.using(cost={"tokens": 300}).call(letup.settle)
"""
    out, _ = run(code + IN_A_FINALIZER, "local")
    assert out == "late\n600\n"


@pytest.mark.parametrize(("slots", "copies"), [(1, 1), (2, 2)])
def test_without_a_thread_a_hedge_takes_only_a_free_slot(run, slots, copies):
    code = f"""
guard = make(slots={slots}); lose_threads(guard)
latencies = [0, {0.1 if slots == 1 else 60}]

async def lookup():
    await asyncio.sleep(latencies.pop())

asyncio.run(guard.using(hedge=0.001).acall(lookup))
print(guard.stats().attempts - 1, guard.stats().quotas["tokens"])
"""
    assert run(code, "local")[0] == f"{copies} 1000.0\n"


def test_a_client_that_was_used_before_needs_no_new_thread(run):
    code = "guard = make(redis.Redis.from_url(sys.argv[1])); guard.call(int); "
    assert run(code + "refuse_threads(); use(guard)") == ("done\n", "")


def test_a_guard_that_is_first_made_in_an_atexit_handler_works(run):
    out, _ = run("atexit.register(lambda: use(make()))", "local")
    assert out == "done\n" or (sys.version_info[:2] == (3, 12) and "background thread" in out)
