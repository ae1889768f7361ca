"""Keeps the learned limits in the user's own folder, since the proxy has no output to hold them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from platformdirs import user_state_path

from letup import database
from letup.batch.learned_limits import LEARNED_TABLE, LearnedLimits
from letup.core.adaptive.learned import LearnedLimit
from letup.errors import InputError, StoreError

FORMAT = database.Format("record of learned limits", b"luLL", 1, (LEARNED_TABLE,))

_LOCK_WAIT = 1.0


def state_file(name: str) -> Path:
    """A path in letup's folder, which is made for this user alone. Raises `InputError`."""
    folder = user_state_path("letup", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}") from None
    return folder / name


class LimitMemory:
    """Saves learned limits by the guard's name. After an error it warns, and saves no more."""

    def __init__(self, warn: Callable[[str], object]) -> None:
        self._warn, self._stack = warn, ExitStack()
        self._records: LearnedLimits | None = None
        with self._tolerant():
            self._path = state_file("learned.db")
            db = database.connect(self._path, FORMAT, fsync=False, timeout=_LOCK_WAIT)
            self._db = self._stack.enter_context(closing(db))
            with database.explained(self._path, FORMAT):
                self._records = LearnedLimits(db)

    def recall(self, name: str) -> LearnedLimit | None:
        if self._records is not None:
            with self._tolerant(), database.explained(self._path, FORMAT):
                return self._records.recall(name)
        return None

    def save(self, limits: Mapping[str, LearnedLimit | None]) -> None:
        if self._records is not None:
            with self._tolerant(), database.explained(self._path, FORMAT):
                for name, limit in limits.items():
                    self._records.keep(name, limit)
                if self._records.unsaved:
                    with database.transaction(self._db):
                        self._records.save()

    def close(self) -> None:
        self._records = None
        self._stack.close()

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except (InputError, StoreError) as error:
            self._warn(f"{error}. The next run will have to find the limit again")
            self.close()
