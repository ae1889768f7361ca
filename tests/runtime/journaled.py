"""What the tests of a map's journal share."""

import shutil

from letup import Guard
from tests.runtime.test_maps import on_tasks, on_tasks_from_a_stream, on_threads

MAPS = [on_threads, on_tasks, on_tasks_from_a_stream]


class Recorded:
    """Stands for any function under one identity, and keeps the items that it is called with."""

    def __init__(self, fn):
        self.behaviour, self.calls = fn, []

    def __call__(self, item):
        self.calls.append(item)
        return self.behaviour(item)


def rerun(path, fn, items, way=on_threads, guard=None, **options):
    """Maps in order. Gives each item's error or value, and the items that were called."""
    guard, recorded = guard or Guard(on=OSError, initial=0, concurrency=1), Recorded(fn)
    outcomes = way(guard, recorded, items, ordered=True, journal=path, **options)
    return [outcome.error or outcome.value for outcome in outcomes], recorded.calls


def as_after_a_kill(path, folder):
    """Copies an open journal's files as they are now, and gives the copy's path."""
    folder.mkdir()
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy(file, folder)
    return folder / path.name
