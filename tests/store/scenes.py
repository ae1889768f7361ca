"""Waiting, holding slots and counting overlaps, for the tests of a fleet."""

import threading
import time
from collections import Counter
from contextlib import contextmanager

from letup.store import Store


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.005)
    return result


def read_status(url):
    return Store(url).read_status()


def status_of(server, name):
    """The guard's row of `letup status`, or zeros if it has none."""
    return next((guard for guard in read_status(server.url) if guard["name"] == name), Counter())


def fail():
    raise ConnectionError


@contextmanager
def holding(guard, slots=1):
    """Keeps attempts running for the length of the block."""
    started, done = threading.Semaphore(0), threading.Event()

    def attempt():
        started.release()
        done.wait()

    threads = [threading.Thread(target=guard.call, args=[attempt]) for _ in range(slots)]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            assert started.acquire(timeout=30)
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def most_at_once(spans):
    steps = sorted(step for began, ended in spans for step in ((began, 1), (ended, -1)))
    level = peak = 0
    for _, change in steps:
        level += change
        peak = max(peak, level)
    return peak
