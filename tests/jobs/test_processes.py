import signal
import subprocess
import sys
from contextlib import contextmanager
from textwrap import dedent

import pytest

from letup import Guard
from letup.testing import virtual_time
from tests.jobs.test_queue import one_attempt
from tests.store.scenes import eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or limits")
START = """
import os, sys, time, letup
from letup.jobs import Queue
queue, guard = Queue("jobs.db"), letup.Guard(on=OSError, retries=0, concurrency=4)
def say(value): os.write(1, f"{value}\\n".encode())
"""


@contextmanager
def program(path, code):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", START + dedent(code)]
    with subprocess.Popen(command, cwd=path.parent, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_several_processes_run_each_job_once(queue, path):
    code = """
        def handler(job):
            say(job.payload)
            os.read(0, 1)
        queue.work(handler, guard, until_empty=True)
    """
    for number in range(300):
        queue.put(number)
    with program(path, code) as first, program(path, code) as second:
        eventually(lambda: queue.counts()["running"] == 8)
        first.stdin.close()
        second.stdin.close()
        ran = first.stdout.read().split() + second.stdout.read().split()
    assert sorted(map(int, ran)) == list(range(300))


def test_a_killed_workers_jobs_come_back_with_their_keys_even_with_no_retries(queue, path):
    code = """
        for number in range(6): queue.put(number)
        queue.work(lambda job: (say(job.key), os.read(0, 1)), guard, lease="1h")
    """
    with program(path, code) as worker:
        cut_off = {worker.stdout.readline().strip() for _ in range(4)}
    assert queue.counts()["running"] == 4
    ran = []
    with virtual_time() as clock:
        guard = Guard(on=OSError, retries=0)
        queue.work(lambda job: ran.append((job, clock.now)), guard, until_empty=True)
    assert {job.key for job, at in ran if job.attempts == 2 and at > 3000} == cut_off
    assert queue.counts()["done"] == len(ran) == 6


@posix
def test_a_job_that_kills_every_worker_fails_and_the_jobs_beside_it_do_not(queue, path):
    code = """
        import letup.jobs.worker, letup.testing
        def handler(job):
            if job.payload == "poison": os._exit(9)
            time.sleep(0.1)
        for hour in range(51):
            if os.fork() == 0:
                with letup.testing.virtual_time() as clock:
                    clock.advance(f"{hour}h")
                    queue.work(handler, guard, until_empty=True)
                os._exit(0)
            say(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    for payload in ("a", "poison", "b", "c"):
        queue.put(payload)
    with program(path, code) as supervisor:
        assert supervisor.stdout.read().split() == ["9"] * 50 + ["0"]
    (job,) = queue.jobs("failed")
    assert (job.payload, job.reason) == ("poison", "its worker died 50 times in a row")
    assert queue.counts()["done"] == 3


@posix
def test_ctrl_c_lets_running_jobs_finish_and_a_second_leaves_at_once(queue, path):
    code = """
        import signal
        def interrupt(*_):
            say("interrupted")
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt)
        queue.work(lambda job: (say(job.key), os.read(0, 1)), guard)
    """
    for number in range(4):
        queue.put(number)
    with program(path, code) as worker:
        for _ in range(4):
            worker.stdout.readline()
        worker.send_signal(signal.SIGINT)
        worker.stdout.readline()
        worker.stdin.write("ab")
        worker.stdin.flush()
        eventually(lambda: queue.counts()["done"] == 2)
        assert worker.poll() is None
        worker.send_signal(signal.SIGINT)
        assert worker.wait(30) == -signal.SIGINT
    assert queue.counts() == {"waiting": 0, "running": 2, "done": 2, "failed": 0}


@posix
def test_sigterm_lets_running_jobs_finish_and_still_ends_a_jobs_own_child(queue, path):
    code = """
        import multiprocessing, signal
        def handler(job):
            if job.payload == 0:
                forking = multiprocessing.get_context("fork")
                ready = forking.Event()
                def idle():
                    ready.set()
                    while True: time.sleep(0.01)
                (child := forking.Process(target=idle)).start()
                ready.wait()
                child.terminate()
                child.join()
                assert child.exitcode == -signal.SIGTERM
            say(job.key)
            os.read(0, 1)
            time.sleep(0.3)
        try: queue.work(handler, guard)
        finally: say(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
    """
    for number in range(6):
        queue.put(number)
    with program(path, code) as worker:
        for _ in range(4):
            worker.stdout.readline()
        worker.terminate()
        assert worker.communicate(timeout=30) == ("True\n", "")
        assert worker.returncode == 128 + signal.SIGTERM
    assert queue.counts() == {"waiting": 2, "running": 0, "done": 4, "failed": 0}


def test_a_programs_own_handler_of_sigterm_is_left_in_place(queue):
    before, during = signal.signal(signal.SIGTERM, print), []
    queue.put(1)
    try:
        one_attempt(queue, lambda _: during.append(signal.getsignal(signal.SIGTERM)), Guard(on=()))
    finally:
        after = signal.signal(signal.SIGTERM, before)
    assert during == [after] == [print]


@posix
def test_a_file_that_cannot_grow_gives_a_clear_error_and_loses_no_job(queue, path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        def until_full(action):
            try: action()
            except letup.StoreError as error: print(error, file=sys.stderr)
        until_full(lambda: [(queue.put(number), say(number)) for number in range(200, 10**4)])
        one_by_one = letup.Guard(on=OSError, concurrency=1)
        until_full(lambda: queue.work(id, one_by_one, until_empty=True))
    """
    for number in range(200):
        queue.put(number)
    queue.close()
    with program(path, code) as process:
        put, errors = process.communicate()
    assert errors.count("jobs.db: the disk is full") == 2
    assert queue.counts()["running"] == 0  # the last result was saved after all
    queue.work(id, Guard(on=OSError), until_empty=True)
    assert [job.payload for job in queue.jobs("done")] == list(range(int(put.split()[-1]) + 1))
