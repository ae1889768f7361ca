import os
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_a_quota_holds_over_parent_children_and_grandchildren(script):
    assert script("""
        guard = hourly(20)
        before = spend(guard, 3)
        child = forked(spend, guard, 4)()
        after = spend(guard, 5)
        grandchildren = forked(lambda: [it() for it in [forked(spend, guard) for _ in range(3)]])()
        report(before, child, after, sum(grandchildren), spend(guard))
    """) == [3, 4, 5, 8, 0]
    assert script.left() == []


def test_keys_a_ceiling_and_a_rate_limiter_are_shared(script):
    assert script("""
        import dataclasses
        Tenant = dataclasses.make_dataclass("Tenant", ["name"], frozen=True)
        guard = hourly(4, ceiling={"quotas": {"requests": "10/h"}})
        limiter = letup.RateLimiter("1/h")
        old, new, other = (guard.using(key=it) for it in ("old", Tenant("new"), 3))
        def wait():
            with letup.deadline(60):
                limiter.wait()
        spend(old, 1)
        child = forked(lambda: [spend(old), spend(new), failure(wait)])()
        report(child, spend(old), spend(new), spend(other), failure(wait)[:16])
    """) == [[3, 4, None], 0, 0, 2, "DeadlineExceeded"]


def test_a_servers_pause_holds_back_the_other_processes(script):
    assert script("""
        guard = letup.Guard(
            on=lambda _: letup.Throttled(after=500), rate=1000, retries=0, max_retry_after=None
        )
        forked(failure, guard.call, int, "refused")()
        report(spend(guard.using(deadline=60)), guard.stats().paused > 400)
    """) == [0, True]


def test_slots_and_the_breaker_stay_with_each_process(script):
    assert script("""
        guard = hourly(concurrency=1, breaker=True)
        def child():
            made = spend(guard, 2)
            guard.open_breaker()
            return made
        report(guard.call(lambda: forked(child)()), spend(guard))
    """) == [2, 7]


def test_a_call_that_runs_at_the_fork_is_settled_once_even_if_the_child_finishes_it_too(script):
    assert script("""
        guard = letup.Guard(on=OSError, quotas={"tokens": "100/h"}, deadline=60)
        guard = guard.using(cost={"tokens": 10})
        def fork():
            if child := os.fork():
                os.waitpid(child, 0)
            letup.settle(tokens=30)
            return child
        spend(guard, 1)
        if not guard.using(cost={"tokens": 50}).call(fork):
            os._exit(0)
        report(forked(lambda: spend(guard, 1) and round(guard.stats().quotas["tokens"]))())
    """) == [50]


def test_a_call_with_a_deadline_waits_for_what_another_process_may_refund(script):
    assert script("""
        guard = letup.Guard(on=OSError, quotas={"tokens": "100/h"}, deadline=60)
        guard = guard.using(cost={"tokens": 80})
        def child():
            threading.Timer(0.1, open, ["asked", "w"]).start()
            return spend(guard, 1)
        def overestimated():
            result = forked(child)
            while not os.path.exists("asked") and time.monotonic() < give_up:
                time.sleep(0.01)
            letup.settle(tokens=5)
            return result
        give_up = time.monotonic() + 5
        report(guard.call(overestimated)())
    """) == [1]


def test_calls_that_wait_at_the_fork_start_in_turn_with_the_childs(script):
    (starts,) = script("""
        from concurrent.futures import ThreadPoolExecutor
        guard = letup.Guard(on=OSError, quotas={"requests": "4/0.2s"})
        def call(_):
            asked = time.perf_counter()
            return asked, guard.call(time.perf_counter)
        with ThreadPoolExecutor(12) as threads:
            results = threads.map(call, range(12))
            while not guard.stats().waiting and guard.stats().attempts < 12:
                time.sleep(0.001)
            child = forked(lambda: [call(it) for it in range(8)])
            report([*results, *child()])
    """)
    assert len(starts) == 20
    assert max(ended for _, ended in starts) - min(asked for asked, _ in starts) >= 4 * 0.2


def test_forks_among_busy_threads_lose_and_double_nothing(script):
    assert script("""
        from concurrent.futures import ThreadPoolExecutor
        guards = [hourly(150).using(key="tenant") for _ in range(4)]
        def work():
            return sum(spend(it, 150) for it in guards)
        with ThreadPoolExecutor(3) as threads:
            results = [threads.submit(work).result for _ in range(3)]
            results += [forked(work) for _ in range(6)]
            report(sum(it() for it in results))
    """) == [600]


def test_a_fork_writes_nothing_for_thousands_of_guards_and_keys(script):
    assert script("""
        import glob
        guards, keyed = [hourly(2) for _ in range(1500)], hourly(2)
        guards += [keyed.using(key=it) for it in range(1500)]
        for guard in guards:
            spend(guard, 1)
        files = forked(glob.glob, os.environ["TMPDIR"] + "/*/*.db")()
        report(files, forked(lambda: [spend(it) for it in guards[::1000]])())
    """) == [[], [1, 1, 1]]


@pytest.mark.skipif(sys.platform != "linux", reason="the fork comes before letup is loaded")
def test_guards_that_one_line_makes_after_a_fork_are_not_copies(script):
    assert script("""
        import multiprocessing
        child = os.fork()
        guard = hourly()
        if child:
            os.waitpid(child, 0)
        pickle.dumps(guard)
        made = spend(guard)
        if child:
            report(made)
    """) == [10]


def test_a_process_with_large_costs_is_not_starved_by_those_with_small_ones(script):
    assert script("""
        guard = letup.Guard(on=OSError, quotas={"tokens": "10/0.1s"}, deadline=60)
        def small():
            while not os.path.exists("done"):
                guard.using(cost={"tokens": 1}).call(lambda: open("busy", "w").close())
        others = [forked(small) for _ in range(3)]
        while not os.path.exists("busy"):
            time.sleep(0.01)
        made = spend(guard.using(cost={"tokens": 10}), 3)
        open("done", "w").close()
        report(made, [it() for it in others])
    """) == [3, [None] * 3]


def test_interrupts_in_transactions_leave_no_slot_or_lock_held(script):
    assert script("""
        import random, signal
        from concurrent.futures import ThreadPoolExecutor
        guard, draw = hourly(10**9, concurrency=1), random.Random(0).uniform
        forked(int)()
        spend(guard, 1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = lambda _: None
        for _ in range(1500 if sys.version_info[:2] != (3, 14) else 0):  # see docs/concurrency.md
            try:
                signal.setitimer(signal.ITIMER_REAL, draw(1e-5, 3e-4))
                spend(guard)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
        report(ThreadPoolExecutor().submit(spend, guard, 2).result(), forked(spend, guard, 2)())
    """) == [2, 2]


def test_with_no_folder_to_write_in_the_parent_goes_on_and_the_child_says_why_it_cannot(script):
    message, made = script("""
        os.access = lambda *_: False  # root may write anywhere
        guard = hourly()
        spend(guard, 3)
        report(forked(failure, guard.call, int)(), spend(guard))
    """)
    assert message.startswith("StoreError")
    assert "set TMPDIR" in message
    assert made == 7


def test_a_key_that_other_processes_cannot_recognise_stays_with_the_parent(script):
    message, made = script("""
        guard = hourly().using(key=object())
        spend(guard, 3)
        report(forked(failure, guard.call, int)(), spend(guard))
    """)
    assert message.startswith("TypeError: a key of type object")
    assert made == 7


def test_each_origin_of_a_client_is_shared_even_if_it_is_first_used_after_the_fork(script):
    assert script("""
        client = letup.http.requests.Session(hourly().policy)
        def spend_on(*hosts):
            return [spend(client.guard_for(f"https://{it}.test"), 6) for it in hosts]
        report(spend_on("a"), forked(spend_on, "a", "b")(), spend_on("b", "c"))
    """) == [[6], [4, 6], [4, 6]]


def test_a_warm_process_does_not_overtake_the_slow_connections_of_another(script):
    (waited,) = script("""
        import letup.core.limits.charge
        letup.core.limits.charge.LONGEST_CONNECT = 0.6
        guard = letup.Guard(on=OSError, quotas={"requests": "2/0.05s"})
        def connect(started):
            started.set()
            threading.Event().wait()
        def cold():
            for _ in range(2):  # the second is past the first period of its process
                threading.Thread(target=guard.call, args=[connect, it := threading.Event()]).start()
                it.wait()
                time.sleep(0.15)
        guard.call(int)
        began = time.perf_counter()
        forked(cold)()
        report(guard.call(time.perf_counter) - began)
    """)
    assert waited >= 0.6


def test_a_call_that_a_slow_disk_holds_up_counts_from_when_it_starts(script):
    (gap,) = script("""
        from letup.store.file import saved_guard
        guard = letup.Guard(on=OSError, quotas={"requests": "1/0.1s"})
        forked(int)()
        guard.call(int)
        write, delays = saved_guard.write_row, iter([0.3])
        saved_guard.write_row = lambda *it: (time.sleep(next(delays, 0)), write(*it))
        time.sleep(0.2)
        began = time.perf_counter()
        guard.call(int)
        report(guard.call(time.perf_counter) - began)
    """)
    assert gap >= 0.3 + 0.1


def test_a_file_that_stays_locked_is_an_error_until_it_is_free(script):
    message, made = script("""
        import glob, sqlite3, letup.copies.admission
        letup.copies.admission._MOST_LOCKED_TRIES = 5
        guard = hourly()
        forked(spend, guard, 1)()
        db = sqlite3.connect(*glob.glob(os.environ["TMPDIR"] + "/*/*.db"))
        db.execute("BEGIN IMMEDIATE")
        error = failure(guard.call, int)
        db.close()
        report(error, spend(guard))
    """)
    assert message.endswith("is locked by another process")
    assert made == 9
