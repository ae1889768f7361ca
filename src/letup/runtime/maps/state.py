"""What `map` and `amap` share: which items have been read, and how many workers they need."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from letup.core.verdict import Fatal, Verdict
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.options import CallOptions
from letup.runtime.classify import OutcomeClassifier
from letup.runtime.state import GuardState

if TYPE_CHECKING:
    from letup.runtime.maps.journal.calls import JournaledCalls

Item = TypeVar("Item")
Value = TypeVar("Value")

DEFAULT_WIDTH = 16
READ_AHEAD = 4
"""Items per slot that are read but not yet yielded. The spare ones run while others back off."""


class JournalOptions(NamedTuple):
    """The arguments `journal`, `idempotent` and `adopt` of `Guard.map`."""

    path: str | os.PathLike[str] | None
    idempotent: bool
    adopt: bool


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

    def open_journal(self, options: JournalOptions, fn: Callable[..., Any]) -> None:
        path, idempotent, adopt = options
        if path is not None:
            from letup.runtime.maps.journal.calls import JournaledCalls

            self.journal = JournaledCalls(path, idempotent, adopt, fn, self.stop_token)

    def close_journal(self) -> None:
        if self.journal is not None:
            self.journal.file.close()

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


class StoppableMap(ABC, Generic[Item, Value]):
    """What both kinds of map have in common: the orderly stop."""

    _map: MapState[Item, Value]

    @abstractmethod
    def stop(self) -> None: ...

    @property
    def stopped(self) -> bool:
        """Whether `stop` or a `Fatal` verdict has ended the map early."""
        return self._map.stop_token.cancelled

    @property
    def unstarted(self) -> list[Item]:
        """The items that were read from the input, but never started because the map stopped."""
        return [item for _, item in sorted(self._map.unstarted.items())]


class WorkerHooks(Hooks):
    """Reports a `Fatal` verdict, and when a worker backs off (-1) and is active again (+1)."""

    sheddable = False

    def __init__(
        self, adjust_active: Callable[[int], object], stop: Callable[[], object], token: CancelToken
    ) -> None:
        self._adjust_active, self._stop, self.stop_token = adjust_active, stop, token

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        verdict = super().classify(classifier, outcome, raised)
        if isinstance(verdict, Fatal):
            self._stop()  # before the permit is released, which would let the next item start
        return verdict

    async def before_backoff(self) -> None:
        self._adjust_active(-1)

    def after_backoff(self) -> None:
        self._adjust_active(+1)
