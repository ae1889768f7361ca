"""Guards that workers make again, by importing the module that makes them."""

import multiprocessing
import subprocess
import sys
from urllib.request import urlopen

import pytest

from tests.rig.programs import await_port, free_port

METHODS = multiprocessing.get_all_start_methods()


@pytest.mark.parametrize("method", METHODS)
def test_each_guard_of_a_script_holds_over_its_parent_and_workers_and_none_is_merged(
    script, method
):
    assert script(
        """
        guards = {"first": hourly(), "second": hourly()}
        guards |= {account: hourly() for account in {"a", "b", "c", "d", "e"}}
        for number in range(2):
            guards[str(number)] = hourly()

        def task(name):
            return spend(guards[name], 5)

        def own_guard(_):
            return spend(hourly(), 6)

        if __name__ == "__main__":
            for spent, name in enumerate(sorted(guards)):
                spend(guards[name], spent)
            import multiprocessing  # only now, as concurrent.futures does
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                made = pool.map(task, sorted(guards), 1)
                own = pool.map(own_guard, range(4), 1)
            report(made, [spend(guards[name]) for name in sorted(guards)], own)
        """,
        method,
    ) == [[5, 5, 5, 5, 5, 5, 4, 3, 2], [5, 4, 3, 2, 1, 0, 0, 0, 0], [6] * 4]
    assert script.left() == []


@pytest.mark.parametrize("method", METHODS)
def test_a_module_that_is_imported_after_the_workers_have_started_is_shared(script, method):
    script.write("service.py", "guard = hourly()")
    script.write("later.py", "guard = hourly()")
    assert script(
        """
        import multiprocessing

        def task(most):
            import service
            return spend(service.guard, most)

        def other_task():
            import later
            return spend(later.guard, 6)

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                made = pool.map(task, [2, 2], 1), task(3), pool.apply(task, [10])
                before_the_end = pool.apply(other_task)
            report(*made, before_the_end, other_task())
        """,
        method,
    ) == [[2, 2], 3, 3, 6, 4]


@pytest.mark.skipif("forkserver" not in METHODS, reason="needs forkserver")
def test_a_module_that_the_fork_server_preloads_is_shared_with_the_parent(script):
    script.write("service.py", "guard = hourly()")
    script.environment["PYTHONPATH"] += f":{script.folder}"
    assert script("""
        import multiprocessing, service

        def task(_):
            return spend(service.guard)

        if __name__ == "__main__":
            spend(service.guard, 3)
            multiprocessing.set_forkserver_preload(["service"])
            with multiprocessing.get_context("forkserver").Pool(2) as pool:
                report(sum(pool.map(task, range(4), 1)))
    """) == [7]


def test_a_guard_that_a_worker_both_imports_and_unpickles_is_one_guard_there(script):
    assert script("""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        guard = hourly()

        def task(copy):
            return spend(copy, 4), guard.stats().calls

        if __name__ == "__main__":
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                report(*pool.map(task, [guard] * 2), spend(guard))
    """) == [[4, 4], [4, 8], 2]
    assert script.left() == []


def test_two_runs_of_one_script_do_not_share(script):
    text = """
        import multiprocessing
        guard = hourly()

        def task():
            return spend(guard)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                report(pool.apply(task))
                sys.stdin.read()
    """
    with script.start(text) as first:
        assert first.stdout.readline() == "[10]\n"
        assert script(text) == [10]


def test_a_guard_that_is_never_copied_makes_no_file_or_thread_and_loads_no_more(script):
    assert script("""
        guard, limiter = hourly(), letup.RateLimiter(100)
        spend(guard), limiter.wait()
        import copy
        spend(copy.deepcopy(guard))
        loaded = {"sqlite3", "multiprocessing", "tempfile", "hashlib"} & set(sys.modules)
        report(list(loaded), threading.active_count(), os.listdir(os.environ["TMPDIR"]))
    """) == [[], 1, []]


def test_starting_workers_leaves_alone_a_guard_that_they_do_not_make(script):
    assert script("""
        import glob, multiprocessing

        if __name__ == "__main__":
            guard = hourly()
            with multiprocessing.get_context("spawn").Pool(1):
                report(spend(guard), glob.glob(os.environ["TMPDIR"] + "/letup*"))
    """) == [10, []]


@pytest.mark.skipif(sys.platform == "win32", reason="gunicorn needs fork")
@pytest.mark.parametrize("flags", [[], ["--preload"]], ids=["lazy", "preload"])
def test_a_quota_outlives_each_of_gunicorns_workers(script, flags):
    script.write(
        "service.py",
        """
        guard = hourly()

        def app(environ, start_response):
            start_response("200 OK", [])
            return [b"%d" % spend(guard, 6)]
        """,
    )
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "service:app", f"--bind=127.0.0.1:{port}", *flags]
    command += ["--max-requests=1", "--no-control-socket", "--log-level=warning"]
    with subprocess.Popen(command, cwd=script.folder, env=script.environment) as server:
        try:
            await_port(port, server)
            made = [urlopen(f"http://127.0.0.1:{port}", timeout=60).read() for _ in range(2)]
        finally:
            server.terminate()
    assert made == [b"6", b"4"]


def test_guards_that_a_loop_makes_over_a_set_of_records_are_not_mixed_up(script):
    assert (
        script("""
        import dataclasses, multiprocessing
        Account = dataclasses.make_dataclass("Account", ["name"], frozen=True)
        guards = {it.name: hourly() for it in set(map(Account, "abcdefgh"))}
        guards |= {it[0]: hourly() for it in {(name, 1) for name in "stuvwxyz"}}

        def task():
            return [spend(guards[name]) for name in sorted(guards)]

        if __name__ == "__main__":
            for number, name in enumerate(sorted(guards)):
                spend(guards[name], number % 8)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                report(*pool.apply(task))
    """)
        == [10, 9, 8, 7, 6, 5, 4, 3] * 2
    )
