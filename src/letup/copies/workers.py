"""Finds out whether this process is a worker or has any, without importing multiprocessing."""

import os
import sys
from collections.abc import Callable
from typing import Any

from letup.copies.call_site import module_of, stack

Reduce = Callable[[], tuple[Any, ...]]


def is_worker() -> bool:
    """Whether multiprocessing or gunicorn started this process."""
    current = getattr(sys.modules.get("multiprocessing"), "current_process", None)
    # A spawned worker has its name, but no `parent_process` yet, while it imports the script.
    return (current is not None and current().name != "MainProcess") or _is_gunicorn_worker()


def has_workers() -> bool:
    """Whether processes that this one started through multiprocessing are running."""
    children = getattr(sys.modules.get("multiprocessing"), "active_children", None)
    return children is not None and bool(children())


def has_had_workers() -> bool:
    """Whether this process has ever started a worker. multiprocessing loads these for its first."""
    starters = ("multiprocessing.popen_fork", "multiprocessing.popen_spawn_win32")
    return any(name in sys.modules for name in starters) or has_workers()


def family_secret() -> bytes:
    """What this process has in common with its parent's other workers, and no other program."""
    if _is_gunicorn_worker():  # its master may never run letup, but they all have its hash seed
        return f"{os.getppid()} {hash('letup')}".encode()
    import multiprocessing

    return bytes(multiprocessing.current_process().authkey)


def _is_gunicorn_worker() -> bool:
    return "gunicorn" in sys.modules and any(
        module_of(frame).startswith("gunicorn.workers.") for frame in stack()
    )


class SpawnHook:
    """Calls `reduce` before each worker is spawned, and has the worker run what that returns.

    multiprocessing has no public hook for this. But it pickles the `_config` of the current process
    for each worker, so this object is put there. If multiprocessing is not loaded yet, it waits for
    that on `sys.meta_path`, as a finder that finds nothing.
    """

    def __init__(self, reduce: Reduce) -> None:
        self._reduce, self._installed = reduce, False

    def install(self) -> None:
        """Starts to watch. It may be repeated."""
        self.find_spec()
        if not self._installed and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, *_: object) -> None:
        if not self._installed:
            module = sys.modules.get("multiprocessing.process")
            if (process := getattr(module, "_current_process", None)) is not None:
                process._config["letup"], self._installed = self, True

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce()
