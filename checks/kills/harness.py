"""Kills a program at random moments of its work, and gives it a disk that fills up. For Linux."""

import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

PATIENCE = 120


def kill_repeatedly(command, progress, kills, *, at_once=1, longest=0.05, seed=0, **options):
    """Starts `command` and ends it with SIGKILL, `kills` times, in `at_once` processes at a time.

    Each kill comes up to `longest` seconds after the value of `progress(pid)` first changes, so
    that it hits the work and not Python's start. `options` are for `subprocess.Popen`.
    """

    def kill_once(delay):
        with subprocess.Popen(command, **options) as process:
            try:
                before, give_up = progress(process.pid), time.monotonic() + PATIENCE
                while progress(process.pid) == before and process.poll() is None:
                    assert time.monotonic() < give_up, "the program makes no progress"
                    time.sleep(0.002)
                time.sleep(delay)
                assert process.poll() is None, f"it ended by itself, with {process.returncode}"
            finally:
                process.kill()

    draw = random.Random(seed)
    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(kill_once, [draw.uniform(0, longest) for _ in range(kills)]))


@contextmanager
def small_disk(size):
    """Mounts a file system of `size` bytes. Gives its folder, and a function that resizes it."""

    def resize(size):
        subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
        try:
            yield Path(folder), resize
        finally:
            subprocess.run(["umount", folder], check=True)
