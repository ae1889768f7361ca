"""Syncs files to disk, and does such work on another thread so that no transfer waits for it."""

import errno
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from threading import Thread

LARGE_GROUP = 32
"""On Linux, this many files take one `syncfs`. It waits for the data of other programs too."""

_THREADS = 8  # a file system can serve the syncs that wait together with one flush
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF)


class Syncer:
    """Runs one task at a time, which may `sync` files on the file system of `folder`.

    After one task has failed, every `wait` raises its error. The system drops the data that it
    could not write, so a second sync would succeed and mean nothing.
    """

    def __init__(self, folder: str) -> None:
        # `syncfs` reports only the errors that came after its descriptor was opened.
        self._folder = os.open(folder, os.O_RDONLY) if os.name == "posix" else -1
        self._thread: Thread | None = None
        self._error: BaseException | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, task: Callable[[], object]) -> None:
        self.wait()
        self._thread = Thread(target=self._run, args=(task,), name="letup-disk", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Returns once the latest task has ended."""
        if self._thread is not None:
            self._thread.join()
        if self._error is not None:
            raise self._error

    def sync(self, paths: Collection[str]) -> None:
        """Returns once the files and folders are on disk. Only a task may call it."""
        if len(paths) >= LARGE_GROUP and _sync_file_system(self._folder):
            return
        sync_each = partial(_sync_each, iter(list(paths)))
        count = min(len(paths), _THREADS)
        threads = [Thread(target=self._run, args=(sync_each,)) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self._error is not None:
            raise self._error
        _flush_drive(self._folder)

    def _run(self, task: Callable[[], object]) -> None:
        try:
            task()
        except BaseException as error:
            self._error = error

    def close(self) -> None:
        if self._thread is not None:
            self._thread.join()
        if self._folder >= 0:
            os.close(self._folder)


def _sync_each(paths: Iterator[str]) -> None:
    for path in paths:
        _fsync(path)


def _fsync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    except (FileNotFoundError, PermissionError):  # Windows opens no folder, and needs no sync of it
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def _sync_file_system(descriptor: int) -> bool:
    """Syncs the whole file system, or returns False if the system has no such call."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes

        syncfs = ctypes.CDLL(None, use_errno=True).syncfs
    except (ImportError, OSError, AttributeError):
        return False
    if syncfs(descriptor) == 0:
        return True
    if (code := ctypes.get_errno()) in (*_UNSUPPORTED, errno.EPERM):
        return False
    raise OSError(code, os.strerror(code))


def _flush_drive(descriptor: int) -> None:
    """Empties the drive's cache on macOS, where `fsync` leaves the data in it."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # a network volume has no such cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
