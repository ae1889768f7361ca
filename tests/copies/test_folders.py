"""The folder in which copies keep their file: private, and there for as long as it is needed."""

import os
import shutil
import stat
import time

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

LATER_RUN = """
    guard = hourly()
    report(forked(spend, guard)())
"""
WAITS = """
    guard = hourly()
    report(forked(spend, guard, 2)(), spend(guard, 2))
    sys.stdin.readline()
    report(spend(guard))
"""
LOADS = """
    guard = pickle.load(open("saved", "rb"))
    report(failure(guard.call, int), spend(guard, 4))
"""


def save(script, settings):
    script(f"""
        guard = letup.Guard(on=OSError, deadline=60, {settings})
        spend(guard, 1)
        with open("saved", "wb") as file:
            pickle.dump(guard, file)
        report(spend(guard, 1))
    """)


def test_a_later_run_leaves_a_running_program_its_folder_and_removes_a_killed_ones(script):
    with script.start(WAITS) as running:
        running.stdout.readline()
        (folder,) = script.left()
        assert stat.S_IMODE((script.temp / folder).stat().st_mode) == 0o700
        assert script(LATER_RUN) == [10]
        assert script.left() == [folder]
        running.kill()
    script(LATER_RUN)
    assert script.left() == []


def test_a_daemon_counts_what_its_parent_spent_before_it_exited(script):
    assert script("""
        guard = hourly()
        spend(guard, 1)
        parent = os.getpid()
        if os.fork():
            spend(guard, 2)
            sys.exit()
        while os.getppid() == parent:
            time.sleep(0.01)
        report(spend(guard))
    """) == [7]
    assert script.left() == []


def test_a_daemon_that_closes_every_file_goes_on_sharing_and_keeps_its_own_files(script):
    assert script("""
        guard = hourly()
        def daemon():
            os.closerange(3, 100)
            files = [open(os.devnull) for _ in range(5)]
            report(spend(guard, 4), [it.read() for it in files])
            os._exit(0)
        spend(guard, 8)
        if not os.fork():
            daemon()
        os.wait()
        assert spend(guard) == 0
    """) == [2, [""] * 5]


def test_a_pickle_counts_what_its_maker_and_earlier_copies_spent_after_they_have_ended(script):
    save(script, 'quotas={"requests": "10/h"}')
    script(LATER_RUN)
    assert [script(LOADS) for _ in range(2)] == [[None, 4], [None, 2]]


def test_a_pickles_folder_goes_once_nothing_in_it_counts_and_the_pickle_still_works(script):
    save(script, 'quotas={"requests": "10/0.1s"}')
    time.sleep(0.2)
    script(LATER_RUN)
    assert script.left() == []
    assert script(LOADS) == [None, 4]


def test_a_folder_from_before_a_reboot_holds_nobody_up(script):
    script("""
        uptime = 0
        time.perf_counter = lambda clock=time.perf_counter: clock() + uptime
        spend(early := hourly()), pickle.dumps(early)
        uptime = 1e6
        with open("saved", "wb") as file:
            pickle.dump(guard := hourly(), file)
        report(spend(guard))
    """)
    assert script(LOADS) == [None, 4]


def test_a_folder_that_a_cleaner_deletes_is_made_again_with_what_was_spent(script):
    with script.start(WAITS) as running:
        running.stdout.readline()
        shutil.rmtree(script.temp / script.left()[0])
        assert running.communicate("\n", timeout=60) == ("[6]\n", "")


@pytest.mark.parametrize("kind", ["link", "open to all"])
def test_a_folder_that_is_not_private_is_neither_used_nor_removed(script, kind):
    save(script, 'rate="10/s"')
    shutil.rmtree(folder := script.temp / script.left()[0])
    if kind == "link":
        (script.folder / "target").mkdir(0o700)
        folder.symlink_to(script.folder / "target")
    else:
        folder.mkdir()
        folder.chmod(0o777)
    (message,) = script('report(failure(pickle.load(open("saved", "rb")).call, int))')
    assert "is not a private folder of this user" in message
    script(LATER_RUN)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(("settings", "fails"), [('rate="9/s"', True), ("concurrency=1", False)])
def test_a_copy_on_another_machine_needs_a_store_only_for_a_rate_or_quota(script, settings, fails):
    save(script, settings)
    (message,) = script("""
        import socket
        socket.gethostname = lambda: "another"
        report(failure(pickle.load(open("saved", "rb")).call, int))
    """)
    assert bool(message) == fails
    assert not fails or (message.startswith("StoreError") and "needs a store" in message)


@pytest.mark.parametrize("first", ["", "import multiprocessing.util"], ids=["letup", "workers"])
def test_workers_that_run_at_exit_count_what_was_spent_and_leave_nothing(script, first):
    assert script(f"""
        {first}
        import multiprocessing
        guard = hourly()

        def task():
            report(spend(guard))

        if __name__ == "__main__":
            spend(guard, 3)
            never_closed = multiprocessing.get_context("fork").Pool(1)
            multiprocessing.get_context("spawn").Process(target=task).start()
    """) == [7]
    assert script.left() == []


def test_an_exit_handler_counts_what_was_spent(script):
    assert script("""
        import atexit
        guard = hourly()
        atexit.register(lambda: report(spend(guard)))
        forked(spend, guard, 2)()
    """) == [8]
    assert script.left() == []


def test_guards_outlive_a_temporary_folder_that_a_test_has_set_and_removed(script):
    assert script("""
        import tempfile
        guard = hourly()
        with tempfile.TemporaryDirectory() as tempfile.tempdir:
            forked(int)()
            spend(guard, 2)
        report(spend(guard, 2), forked(spend, guard)())
    """) == [2, 6]


def test_a_pickle_works_after_a_reboot(script):
    save(script, 'quotas={"requests": "10/h"}')
    shutil.rmtree(script.temp / script.left()[0])
    assert script("""
        from pathlib import Path
        read = Path.read_bytes
        Path.read_bytes = lambda it: b"another" if it.name == "boot_id" else read(it)
        report(spend(pickle.load(open("saved", "rb")), 4))
    """) == [4]
