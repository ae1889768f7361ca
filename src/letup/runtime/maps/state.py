"""The state of a map: which items have been read, and how many workers they need."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Generic, TypeVar

from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.calls.options import CallOptions
from letup.runtime.state import GuardState

if TYPE_CHECKING:
    from letup.runtime.maps.journal.calls import JournaledCalls

Item = TypeVar("Item")
Value = TypeVar("Value")

DEFAULT_WIDTH = 16
READ_AHEAD = 4
"""Items per slot that are read but not yet yielded. The spare ones run while others back off."""


@dataclass(slots=True)
class Outcome(Generic[Item, Value]):
    """How one item of `Guard.map` or `Guard.amap` ended.

    Attributes:
        item: The item itself.
        index: Its position in the input, from 0.
        value: What the function returned, or `None` if there is an error.
        error: What the call raised in the end, or `None`.
        attempts: How many attempts were made; 0 if the guard let none start.

    Example:
        >>> with Guard(on=OSError).map(int, ["7"]) as outcomes:
        ...     next(outcomes)
        Outcome(item='7', index=0, value=7, error=None, attempts=1)
    """

    item: Item
    index: int
    value: Value | None
    error: BaseException | None
    attempts: int


class _Returned(Outcome[Item, Value]):
    """To a type checker, an outcome with no error."""

    value: Value
    error: None


class _Raised(Outcome[Item, Value]):
    """To a type checker, an outcome with an error."""

    value: None
    error: BaseException


EitherOutcome = _Returned[Item, Value] | _Raised[Item, Value]
"""The type that a map yields, so that a test of `error` narrows `value`."""


def worker_count(guard: GuardState, options: CallOptions) -> tuple[int, bool]:
    """How many calls a batch makes at once, and whether the guard itself enforces that."""
    concurrency, ceiling = options.policy.concurrency, guard.config.ceiling
    overall = ceiling.concurrency if ceiling else None
    if callable(options.key):  # `concurrency` is then for each of many keys
        return overall or max(concurrency or 0, DEFAULT_WIDTH), overall is not None
    concurrency = min(filter(None, (concurrency, overall)), default=None)
    return concurrency or DEFAULT_WIDTH, concurrency is not None


class MapState(Generic[Item, Value]):
    """The items and outcomes of one map, and the count of its active workers.

    A worker is added when an item waits for one, and stops when none does. There are no more of
    them than slots, so an item's deadline does not run out behind its own batch. A worker that
    backs off is replaced meanwhile, if the guard itself enforces the concurrency.
    """

    def __init__(self, guard: GuardState, options: CallOptions, ordered: bool) -> None:
        self.width, self.replace_sleepers = worker_count(guard, options)
        self.room = self.width * READ_AHEAD
        self.todo: deque[tuple[int, Item]] = deque()
        self.ready: deque[Outcome[Item, Value]] = deque()
        self.active = 0
        self.reading = True
        self.stop_token = CancelToken()
        """Cancelled by an orderly stop."""
        self.unstarted: dict[int, Item] = {}
        self.fatal: BaseException | None = None
        """What a worker raised that is no `Exception`, such as `SystemExit`. It ends the map."""
        self.finish: Callable[[Outcome[Item, Value]], None]
        self.finish = self._finish_in_order if ordered else self.ready.append
        self.journal: JournaledCalls | None = None
        self._input_error: BaseException | None = None
        self._ordered = ordered
        self._early: dict[int, Outcome[Item, Value] | None] = {}
        self._read = 0
        self._due = 0

    @property
    def unfinished(self) -> bool:
        """Whether an item has been read whose outcome has not been taken."""
        return self.room < self.width * READ_AHEAD

    def add(self, item: Item) -> None:
        if self.journal is not None:
            self.journal.add(item)
        self.todo.append((self._read, item))
        self._read += 1
        self.room -= 1

    def read(self, items: Iterator[Item], most: int) -> None:
        entries: list[tuple[int, Item]] = []
        if self.journal is not None:
            items = map(self.journal.add, items)
        try:
            entries.extend(enumerate(islice(items, most), self._read))
            if len(entries) < most:
                self.stop_reading(None)
        except Exception as error:
            self.stop_reading(error)
        self._read += len(entries)
        self.room -= len(entries)
        self.todo.extend(entries)

    def stop_reading(self, error: BaseException | None) -> None:
        """Ends the input. Its error, if any, is raised after the items that came before it."""
        self.reading, self._input_error = False, error

    def stop(self) -> None:
        """Starts no further item. Those that wait for a worker or a first permit are skipped."""
        self.reading = False
        self.stop_token.cancel()
        while self.todo:
            self.skip(*self.todo.popleft())

    def skip(self, index: int, item: Item) -> None:
        """Records an item that was read, but will have no attempt and no outcome."""
        self.unstarted[index] = item
        self.room += 1
        if self._ordered:
            self._early[index] = None
            self._deliver_in_order()

    def try_add_worker(self) -> bool:
        wanted = bool(self.todo) and self.active < self.width
        self.active += wanted
        return wanted

    def next_entry(self) -> tuple[int, Item] | None:
        """The next item with its index, or `None` if the worker is no longer needed."""
        if self.todo and self.active <= self.width and not self.stop_token.cancelled:
            return self.todo.popleft()
        self.active -= 1
        return None

    def take(self) -> EitherOutcome[Item, Value]:
        """The next outcome, once `must_wait` is false. It raises `StopIteration` at the end."""
        if self.fatal is not None:
            raise self.fatal
        if self.ready:
            self.room += 1
            return self.ready.popleft()  # type: ignore[return-value]
        error, self._input_error = self._input_error, None
        raise error or (self.journal and self.journal.file.error) or StopIteration

    def must_wait(self) -> bool:
        """Whether no outcome is ready, but more are to come."""
        if self.ready or self.fatal is not None:
            return False
        return self.reading or self.unfinished

    def _finish_in_order(self, outcome: Outcome[Item, Value]) -> None:
        self._early[outcome.index] = outcome
        self._deliver_in_order()

    def _deliver_in_order(self) -> None:
        while self._due in self._early:
            if (outcome := self._early.pop(self._due)) is not None:
                self.ready.append(outcome)
            self._due += 1
