"""The public job queue."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from letup.database import SharedConnection
from letup.errors import InputError, quoted
from letup.jobs import table
from letup.jobs.job import STATES, Job, State
from letup.jobs.schema import FORMAT
from letup.policy.units import Duration, duration
from letup.runtime.backends import clocks

if TYPE_CHECKING:
    from letup.guard import Guard

MAX_KEY_LENGTH = 255

_to_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class Queue:
    """Keeps jobs in a SQLite file until a worker has run them. Each runs at least once.

    Any number of threads and processes on one machine may put and run jobs at once. A queue can
    be pickled, and survives a fork. Every method raises `StoreError` if the disk is full, if
    another program keeps the file locked for 30 seconds, or if the file was deleted, moved or
    replaced while the queue had it open.

    Example:
        >>> with Queue("jobs.db") as queue:
        ...     queue.put({"to": "ada@example.com"}, key="welcome-17")
        ...     queue.work(lambda job: print(job.payload), Guard(on=OSError), until_empty=True)
        True
        {'to': 'ada@example.com'}

    Args:
        path: The file, on a local disk. It is created if it is missing, closed to other users.
        fsync: Whether each change waits for the disk. False is faster and still survives a crash
            of the process, but a power cut may undo the latest changes.

    Raises:
        ValueError: The file cannot be opened, is not a job queue, or is from a newer release.
    """

    def __init__(self, path: str | os.PathLike[str], *, fsync: bool = True) -> None:
        self._file = SharedConnection(path, FORMAT, fsync=fsync)
        self._path, self._fsync = Path(path).absolute(), fsync

    def put(self, payload: Any, *, key: str | None = None) -> bool:
        """Adds a job, and returns once it is on disk.

        Args:
            payload: Anything that `json.dumps` takes, except NaN and infinity.
            key: Guards against duplicates: up to 255 printable characters that name the job.

        Returns:
            False if the queue has a job with this key, in any state. That job is left as it is.

        Raises:
            TypeError, ValueError: The payload is not JSON, or the key is not as described.
        """
        name = str(uuid4()) if key is None else _checked_key(key)
        text = _to_json(payload)
        with self._file.use() as db:
            return table.insert(db, name, text, clocks.current.unix_time())

    def work(
        self,
        fn: Callable[[Job], object],
        guard: "Guard",
        *,
        until_empty: bool = False,
        stop: threading.Event | None = None,
        lease: Duration = 30,
    ) -> None:
        """Runs jobs as they become due, on as many threads as `concurrency`, or else 16.

        A job is done when `fn` returns anything but an HTTP response that is no success. After a
        temporary failure it waits in the file for its retry, as long as the server asks. After any
        other error or an exit, or when the guard gives up, it is kept as failed.

        Ctrl-C and SIGTERM let the running jobs finish. A second Ctrl-C leaves at once.

        Args:
            fn: A plain function of one `Job`.
            guard: Gives the retries and the limits. Its `key`, `cost` and `before_retry`
                functions get the job.
            until_empty: Return once every job is done or has failed, and do not wait for more.
            stop: Once this event is set, start no job, and return when the running ones end.
            lease: How long the jobs of a worker that died stay taken. A live worker renews it.

        Raises:
            Exception: The error of an attempt whose verdict is `Fatal`. Its job stays waiting.
            SystemExit: SIGTERM arrived, and the program has no handler of its own for it.
            TypeError: `fn` is an async function or a generator function, or the guard has a
                `fallback`.
        """
        from letup.jobs.worker import Worker

        Worker(self._file, fn, guard, duration("lease", lease, zero=False), until_empty, stop).run()

    def counts(self) -> dict[State, int]:
        """Counts the jobs in each state. A job whose worker died counts as waiting again.

        Example:
            >>> with Queue("empty.db") as queue:
            ...     queue.counts()
            {'waiting': 0, 'running': 0, 'done': 0, 'failed': 0}
        """
        with self._file.use() as db:
            return table.count(db, table.Moment.of(clocks.current))

    def jobs(self, state: State | None = None, *, key: str | None = None) -> Iterator[Job]:
        """Lists jobs in the order in which they were put, reading a few at a time.

        Args:
            state: Only those that are "waiting", "running", "done" or "failed".
            key: Only the job with this key.

        Raises:
            ValueError: The state is not one of those.
        """
        return self._read(_selection("list", state, (*STATES, None), key))

    def retry(self, state: State = "failed", *, key: str | None = None) -> int:
        """Makes jobs due now. A failed job keeps its key, and has all its retries again.

        Args:
            state: "failed", or "waiting" to cut the backoffs short.
            key: Only the job with this key.

        Returns:
            The number of jobs.

        Raises:
            ValueError: The state is not one of those.
        """
        selection = _selection("retry", state, ("failed", "waiting"), key)
        with self._file.use() as db:
            return table.retry(db, selection)

    def purge(
        self,
        state: State = "failed",
        *,
        key: str | None = None,
        older_than: Duration | None = None,
    ) -> int:
        """Deletes jobs. Their keys can then be put again.

        Args:
            state: "failed", "done" or "waiting".
            key: Only the job with this key.
            older_than: Only the jobs that were last updated at least this long ago.

        Returns:
            The number of jobs.

        Raises:
            ValueError: The state is not one of those, or `older_than` is not a duration.
        """
        age = -inf if older_than is None else duration("older_than", older_than)
        selection = _selection("purge", state, ("failed", "done", "waiting"), key)
        with self._file.use() as db:
            return table.delete(db, selection._replace(before=selection.at.now - age))

    def close(self) -> None:
        """Closes the file, as leaving a `with` block does. Any later use opens it again."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), fsync=self._fsync), (self._path,)

    def __repr__(self) -> str:
        return f"<Queue {str(self._path)!r}>"

    def _read(self, selection: table.Selection) -> Iterator[Job]:
        after = 0
        while True:
            with self._file.use() as db:
                page = table.page(db, selection, after)
            if not page:
                return
            yield from page.values()
            after = max(page)


def _selection(
    action: str, state: State | None, allowed: tuple[State | None, ...], key: str | None
) -> table.Selection:
    if state not in allowed:
        choices = ", ".join(filter(None, allowed))
        raise InputError(f"cannot {action} jobs in state {quoted(state)}: choose from {choices}")
    key = None if key is None else _checked_key(key)
    return table.Selection(table.Moment.of(clocks.current), state, key)


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"key is {quoted(key)}: give text, such as 'order-17'")
    if not (0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        raise InputError(f"key is {quoted(key)}: give 1 to {MAX_KEY_LENGTH} printable characters")
    return key
